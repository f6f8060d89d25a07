"""The six models in table 1 of Sigaud et al. (2016), by name.

    preset = PRESETS["droniou-2013"]
    model, learner = preset.init(key, (169, 169, 50), factors=200), preset.learner(optax.adam(1e-3))

`sizes` are always those of x, y and h.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from gated_jax import gating, noise
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Tree
from gated_jax.energy import contrastive
from gated_jax.relational import conditional, gae, gated_softmax, grbm, hybrid
from gated_jax.training.learner import Learner, gradient
from gated_jax.units import Bernoulli, Gaussian, Softplus

__all__ = ["PRESETS", "Preset"]

_DROPOUT: dict[str, Any] = {"x_noise": noise.dropout(0.3), "y_noise": noise.dropout(0.3)}


class Preset(NamedTuple):
    """A published gated model and its training rule. `PRESETS` holds those in table 1 of Sigaud et al. (2016).

    Attributes:
        init: `init(key, sizes, factors=..., dtype=...)` builds the model, with `sizes` units in x, y and h.
        learner: `learner(optimizer)` gives its `Learner`, from any Optax optimizer.
        batch: What the learner's batches hold, in words.
    """

    init: Callable[..., Tree]
    learner: Callable[[optax.GradientTransformation], Learner]
    batch: str


@builder
def _gated_rbm(key: Key, sizes: tuple[int, int, int], *, factors: int, dtype: DType = None) -> grbm.GatedRBM:
    return grbm.gated_rbm(gating.factored(key, sizes, factors=factors, units=Bernoulli(), scale=0.05))


def _covariance_loss(key: Key, gate: gating.Gate, x: Array) -> Array:
    return gae.loss(key, gate, (x, x), **_DROPOUT)


@builder
def _hybrid(key: Key, sizes: tuple[int, int, int], *, factors: int, dtype: DType = None) -> hybrid.Hybrid:
    gate_key, key = jax.random.split(key)
    return hybrid.init(key, gating.factored(gate_key, sizes, factors=factors))


PRESETS = {
    "memisevic-hinton-2010": Preset(
        _gated_rbm, functools.partial(contrastive.learner, chains=contrastive.cd(1)), "binary (x, y)"
    ),
    "memisevic-2010": Preset(gated_softmax.init, functools.partial(gradient, gated_softmax.loss), "(x, label)"),
    "memisevic-2011": Preset(
        functools.partial(gating.factored, shared=True), functools.partial(gradient, _covariance_loss), "x"
    ),
    "droniou-2013": Preset(
        functools.partial(gating.rotational, units=(Gaussian(), Gaussian(), Softplus())),
        functools.partial(gradient, functools.partial(gae.loss, reconstruct="y", **_DROPOUT)),
        "(x, y)",
    ),
    "rudy-taylor-2014": Preset(
        conditional.init, functools.partial(gradient, conditional.walkback_loss), "(x from 0 to 1, label)"
    ),
    "dehghan-2014": Preset(_hybrid, functools.partial(gradient, hybrid.loss), "(x, y, label of 0 or 1)"),
}
"""The models of the survey's table 1, by paper."""
