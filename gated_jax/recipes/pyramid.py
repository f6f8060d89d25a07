"""The predictive gating pyramid's recipe."""

import functools
from typing import Any

import numpy as np
import optax

from gated_jax import training
from gated_jax.data import Scaling, chirps
from gated_jax.recipes import clips
from gated_jax.recipes.clips import read, read_inputs
from gated_jax.recipes.recipe import Arrays, Json, Phase, Plan, Trained, adamw, given_or_builtin, with_defaults
from gated_jax.recipes.settings import Pyramid
from gated_jax.relational import pyramid

__all__ = ["read", "read_inputs"]

SELECT_BY = "loss"


def datasets(settings: Pyramid) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, clips.split)


def builtin() -> tuple[Arrays, Arrays]:
    """Chirps."""
    return clips.split(clips.table(chirps(np.random.default_rng(2014), 5000)))


def prepare(settings: Pyramid, train: Arrays) -> tuple[Pyramid, Json]:
    factors = int(np.clip(2 * train["x"][0].size, 64, 400))
    return with_defaults(settings, factors=factors), {"x": Scaling.fit(train["x"]).to_json()}


def plan(settings: Pyramid, facts: Json, train: Arrays, test: Arrays) -> Plan:
    assert settings.factors
    order = len(settings.mappings) + 1
    runs = np.concatenate(clips.examples(facts, train, order, settings.ahead)[:2], 1)
    clips.examples(facts, test, order)  # refused now, not after the work
    init = functools.partial(pyramid.init, sizes=(runs.shape[2], *settings.mappings), factors=settings.factors)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), adamw(settings.learning_rate, 2000, 0.01))

    before = [
        Phase(
            "reconstruction", training.gradient(pyramid.reconstruction_loss, optimizer), settings.reconstruction_steps
        )
    ]
    return Plan(init, training.gradient(pyramid.prediction_loss, optimizer), runs, settings.batch_size, None, before)


def evaluate(trained: Trained, data: Arrays) -> Json:
    return clips.figures(
        trained.facts, data, len(trained.model) + 1, lambda past, _: pyramid.rollout(trained.model, past, 1)
    )


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    order = len(trained.model) + 1
    ahead = min(np.bincount(data["clip"]).max() - order, clips.HORIZON)
    past, future, _ = clips.examples(trained.facts, data, order, int(ahead))
    rows = {"true": future[0], "predicted": pyramid.rollout(trained.model, past[0], int(ahead))}
    shape = plots.image_shape(data["x"].shape[1:])
    images = {name: clips.restored(trained.facts, row).reshape(-1, *shape) for name, row in rows.items()}
    return {f"What follows {order} held-out frames.": plots.image_rows(images, scale_of={"predicted": "true"})}


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    past, _ = clips.endings(trained.facts, clips.given(inputs), len(trained.model) + 1)
    mappings = {
        f"h{depth}": np.asarray(level[:, -1])
        for depth, level in enumerate(pyramid.levels(trained.model, past))
        if depth
    }
    return {"next": clips.restored(trained.facts, pyramid.rollout(trained.model, past, clips.HORIZON))} | mappings
