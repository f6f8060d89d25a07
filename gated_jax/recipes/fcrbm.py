"""The recipe of the style-gated conditional RBM."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax._types import Key, Self
from gated_jax.data import Coding, clips, read_bvh
from gated_jax.data.rows import Arrays
from gated_jax.errors import InputError
from gated_jax.recipes.clips import Clips, ClipsRecipe
from gated_jax.recipes.recipe import Json, Plan, adamw
from gated_jax.recipes.settings import Fcrbm
from gated_jax.relational import motion

_MOST_STYLES = 1000


class FcrbmRecipe(ClipsRecipe):
    """`openings` are the first frames of a training clip in each of the `styles`."""

    settings: Fcrbm
    styles: tuple[str, ...]
    openings: np.ndarray
    skeleton: dict[str, np.ndarray] | None = None

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """Eight joints that swing in two gaits."""
        t, joints = np.ogrid[:1500, :8]
        gaits = np.sin(0.15 * t + joints), np.sin(0.3 * t - 2 * joints) ** 3
        noise = 0.02 * np.random.default_rng(2009).normal(size=(2, 1500, 8))
        return cls.split(clips.table(gaits + noise, ["slow", "fast"]))

    @classmethod
    def prepare(cls, settings: Fcrbm, data: Arrays) -> Self:
        recipe, skeleton = cls(settings, Coding.fit(data["x"]), ("",), np.zeros(0)), None
        past, _, style = recipe.examples(recipe.encode(data))
        names, first = np.unique(style, return_index=True)
        if len(names) > _MOST_STYLES:
            raise InputError(f"there may be up to {_MOST_STYLES} styles, not {len(names)}")
        if files := settings.data and clips.bvh_files(Path(settings.data)):
            body = read_bvh(files[0])
            skeleton = {"parents": np.array(body.parents), "frame_seconds": np.array(body.frame_seconds)}
        return dataclasses.replace(recipe, styles=tuple(map(str, names)), openings=past[first], skeleton=skeleton)

    @property
    def order(self) -> int:
        return self.settings.order

    def encode(self, data: Arrays) -> Clips:
        self._one_hot(self.examples(rows := super().encode(data))[2])  # which refuses an unknown style
        return rows

    def plan(self, train: Clips) -> Plan:
        settings, (past, future, style) = self.settings, self.examples(train)
        form: Json = {"order": settings.order, "styles": len(self.styles), "factors": settings.factors}
        init = functools.partial(motion.fcrbm, sizes=(past.shape[2], settings.hidden), **form)
        learner = motion.learner(adamw(settings.learning_rate), sweeps=settings.sweeps, past_noise=settings.noise_level)
        return Plan(init, learner, (past, self._one_hot(style), future[:, 0]), settings.batch_size)

    def continued(self, model: motion.FCRBM, past: np.ndarray, style: np.ndarray, frames: int) -> jax.Array:
        return motion.predict(model, past, frames, style=self._one_hot(style))

    def plots(self, model: motion.FCRBM, data: Arrays) -> Json:
        from gated_jax import plots

        generated = {style: self.sample(model, jax.random.key(0), 300, style) for style in self.styles[:6]}
        return {
            f"Generated frames{f', in the style {style}' * bool(style)}.": plots.generated(each)
            for style, each in generated.items()
        }

    def sample(self, model: motion.FCRBM, key: Key, count: int = 300, style: str | None = None) -> Arrays:
        """`count` frames that follow the opening of a training clip, by default in the first style."""
        (chosen,) = self._one_hot(np.array([self.styles[0] if style is None else style]))
        frames = motion.generate(key, model, self.openings[chosen.argmax()], count, style=chosen)
        return {"samples": self.in_units(frames), "frame": np.arange(count)} | (self.skeleton or {})

    def _one_hot(self, style: np.ndarray) -> np.ndarray:
        hot = (style.astype(str)[:, None] == np.array(self.styles)) | (len(self.styles) == 1)
        if not hot.any(1).all():
            known, unknown = ", ".join(map(repr, self.styles)), str(style[hot.any(1).argmin()])
            raise InputError(f"the style must be one of {known}, not {unknown!r}")
        return hot.astype(np.float32)
