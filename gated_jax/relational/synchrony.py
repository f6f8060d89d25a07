"""The synchrony autoencoder (Konda and Memisevic): a gate whose mapping units are its factors, with no pooling.

`h = sigmoid((Wx'x) * (Wy'y))`, and `x = Wx (h * (Wy'y))`. A unit responds when its two filters do so together.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gated_jax import gating
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Scalar
from gated_jax.gating import Factored, Gate, H, X, Y
from gated_jax.relational import gae
from gated_jax.units import Bernoulli

__all__ = ["Unpooled", "contraction", "init", "loss"]


class Unpooled(Factored):
    """A factored core whose filters on h are the identity, and are not stored."""

    def filters(self, layer: int, *, outward: bool = False) -> Array:
        bank = super().filters(layer, outward=outward)  # for h, that of x
        return jnp.eye(bank.shape[-1], dtype=bank.dtype) if layer == H else bank

    def project(self, layer: int, state: Array) -> Array:
        return state if layer == H else super().project(layer, state)

    def expand(self, layer: int, factors: Array) -> Array:
        return factors if layer == H else super().expand(layer, factors)


@builder
def init(key: Key, sizes: tuple[int, int, int], *, dtype: DType = None) -> Gate:
    """A model with `sizes` units in x, y and h."""
    gate = gating.factored(key, sizes, factors=sizes[H])
    assert isinstance(gate.core, Factored)
    return gate.replace(core=Unpooled((*gate.core.inward[:H], None), gate.core.outward))


def contraction(gate: Gate, x: ArrayLike, y: ArrayLike) -> Array:
    """The squared Frobenius norm of the Jacobian of h by x and y. Any other core or type of h raises `ValueError`."""
    if not isinstance(gate.core, Unpooled) or not isinstance(gate.units[H], Bernoulli):
        raise ValueError("this closed form is for a gate from `synchrony.init`, with Bernoulli units in h")
    factors = {X: gate.factors(X, x), Y: gate.factors(Y, y)}
    h = gate.units[H].mean(gate.drive_from_factors(H, factors))
    x_norms, y_norms = (jnp.square(gate.core.filters(layer)).sum(0) for layer in (X, Y))
    return (jnp.square(h * (1 - h)) * (factors[Y] ** 2 * x_norms + factors[X] ** 2 * y_norms)).sum(-1)


def loss(key: Key, gate: Gate, batch: Sequence[ArrayLike], *, contractive: Scalar = 0.5) -> Array:
    """`gae.loss` on `(x, y)`, plus this weight of the mean `contraction`."""
    return gae.loss(key, gate, batch) + contractive * contraction(gate, *batch).mean()
