"""The predictive gating pyramid's recipe."""

import functools
from typing import Any

import numpy as np
import optax

from gated_jax import training
from gated_jax._types import Self, Tree
from gated_jax.data import Coding, chirps
from gated_jax.data.clips import table
from gated_jax.data.rows import Arrays
from gated_jax.recipes.clips import HORIZON, Clips, ClipsRecipe, network_of
from gated_jax.recipes.recipe import Json, Phase, Plan, adamw
from gated_jax.recipes.settings import Pyramid
from gated_jax.relational import pyramid


class PyramidRecipe(ClipsRecipe):
    settings: Pyramid

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """Chirps."""
        return cls.split(table(chirps(np.random.default_rng(2014), 5000)))

    @classmethod
    def prepare(cls, settings: Pyramid, data: Arrays) -> Self:
        return cls(settings.with_defaults(factors=int(np.clip(2 * data["x"][0].size, 64, 400))), Coding.fit(data["x"]))

    @property
    def order(self) -> int:
        return len(self.settings.mappings) + 1

    def network_plan(self, train: Clips) -> Plan:
        settings, runs = self.settings, np.concatenate(self.examples(train, self.settings.ahead)[:2], 1)
        assert settings.factors
        init = functools.partial(pyramid.init, sizes=(runs.shape[2], *settings.mappings), factors=settings.factors)
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), adamw(settings.learning_rate))
        first, learner = (
            training.gradient(loss, optimizer) for loss in (pyramid.reconstruction_loss, pyramid.prediction_loss)
        )
        before = [Phase("reconstruction", first, settings.reconstruction_steps)]
        return Plan(init, learner, runs, settings.batch_size, before)

    def continued(self, network: Tree, frames: int, past: Any, *conditions: Any) -> Any:
        return pyramid.rollout(network, past, frames)

    def plots(self, model: Tree, data: Arrays) -> Json:
        from gated_jax import plots

        clips, shape = self.encode(data), plots.image_shape(self.x.mean.shape)
        past, future, style = self.examples(clips, ahead := min(max(map(len, clips.frames)) - self.order, HORIZON))
        rows = {"true": future[0], "predicted": self.forecast(model, past[:1], style[:1], ahead)[0]}
        images = {name: self.in_units(row).reshape(-1, *shape) for name, row in rows.items()}
        return {f"What follows {self.order} held-out frames.": plots.image_rows(images, scale_of={"predicted": "true"})}

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        _, *levels = pyramid.levels(network_of(model), self.endings(inputs)[0])
        mappings = {f"h{depth}": np.asarray(level[:, -1]) for depth, level in enumerate(levels, 1)}
        return super().predict(model, inputs) | mappings
