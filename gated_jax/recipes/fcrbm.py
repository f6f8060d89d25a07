"""The recipe of the style-gated conditional RBM."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax._types import Json, Key, Self, Tree
from gated_jax.data import Coding, clips, read_bvh
from gated_jax.data.rows import Arrays
from gated_jax.errors import InputError
from gated_jax.recipes.clips import Clips, ClipsRecipe, network_of
from gated_jax.recipes.recipe import Plan, adamw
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

    def network_plan(self, train: Clips) -> Plan:
        settings, (past, future, style) = self.settings, self.examples(train)
        form: Json = {"order": settings.order, "styles": len(self.styles), "factors": settings.factors}
        init = functools.partial(motion.fcrbm, sizes=(past.shape[2], settings.hidden), **form)
        learner = motion.learner(adamw(settings.learning_rate), sweeps=settings.sweeps, past_noise=settings.noise_level)
        return Plan(init, learner, (past, self._one_hot(style), future[:, 0]), settings.batch_size)

    def conditions(self, style: np.ndarray) -> tuple[np.ndarray, ...]:
        return (self._one_hot(style),)

    def continued(self, network: motion.FCRBM, frames: int, past: Any, *conditions: Any) -> jax.Array:
        return motion.predict(network, past, frames, style=conditions[0])

    def evaluate(self, model: Tree, data: Arrays) -> Json:
        return super().evaluate(model, data) | ({"styles": ", ".join(self.styles)} if any(self.styles) else {})

    def plots(self, model: Tree, data: Arrays) -> Json:
        from gated_jax import plots

        generated = {style: self.sample(model, jax.random.key(0), 300, style) for style in self.styles[:6]}
        return super().plots(model, data) | {
            f"Generated frames{f', in the style {style}' * bool(style)}.": plots.generated(each)
            for style, each in generated.items()
        }

    def sample(self, model: Tree, key: Key, count: int = 300, style: str | None = None) -> Arrays:
        """`count` frames that follow the opening of a training clip, by default in the first style."""
        index = 0 if style is None else self._index(str(style))
        chosen = np.eye(len(self.styles), dtype=np.float32)[index]
        frames = motion.generate(key, network_of(model), self.openings[index], count, style=chosen)
        return {"samples": self.in_units(frames), "frame": np.arange(count)} | (self.skeleton or {})

    def _one_hot(self, style: np.ndarray) -> np.ndarray:
        """A model of one style takes any clip."""
        names, rows = np.unique(style.astype(str), return_inverse=True)
        found = [self._index(clips.style_named(str(name), self.styles)) if self.styles[1:] else 0 for name in names]
        return np.eye(len(self.styles), dtype=np.float32)[found][rows]

    def _index(self, style: str) -> int:
        if style not in self.styles:
            known = f"one of {', '.join(map(repr, self.styles))}" if any(self.styles) else "left out, as in training"
            raise InputError(f"the style must be {known}, not {style!r}")
        return self.styles.index(style)
