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
from gated_jax.recipes.clips import Clips, ClipsRecipe, network_of
from gated_jax.recipes.recipe import Phase, Plan, adamw
from gated_jax.recipes.settings import Pyramid
from gated_jax.relational import pyramid

_REACH = 6  # a noisy series needs more frames than acceleration does


class PyramidRecipe(ClipsRecipe):
    settings: Pyramid

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """Chirps."""
        return cls.split(table(chirps(np.random.default_rng(2014), 5000)))

    @classmethod
    def prepare(cls, settings: Pyramid, data: Arrays) -> Self:
        settings = settings.with_defaults(factors=int(np.clip(2 * data["x"][0].size, 64, 400)))
        is_long = np.unique(data["clip"], return_counts=True)[1].max() >= 10 * _REACH
        reach = _REACH if is_long and len(settings.mappings) + 1 < _REACH else None
        return cls(settings, Coding.fit(data["x"]), reach=reach)

    @property
    def order(self) -> int:
        return len(self.settings.mappings) + 1

    def network_plan(self, train: Clips) -> Plan:
        settings, runs = self.settings, np.concatenate(self.examples(train, self.settings.ahead)[:2], 1)
        runs = runs[:, self.span - self.order :]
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

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        _, *levels = pyramid.levels(network_of(model), self.endings(inputs)[0][:, -self.order :])
        mappings = {f"h{depth}": np.asarray(level[:, -1]) for depth, level in enumerate(levels, 1)}
        return super().predict(model, inputs) | mappings
