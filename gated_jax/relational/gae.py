"""The gated autoencoder: any gate, trained to reconstruct one input from the other and their relation (section 3).

The losses have the form that `training.gradient` takes. Bind their options with `functools.partial`.
"""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax import gating
from gated_jax._checks import check_batch
from gated_jax._precision import precise
from gated_jax._types import Key
from gated_jax.gating import Filtered, Gate, H, X, Y
from gated_jax.noise import Noise, clean

__all__ = ["analogy", "loss", "normalise_filters", "reconstruct", "score", "supervised_loss"]

_RECONSTRUCTED = {"x": (X,), "y": (Y,), "both": (X, Y)}


def loss(
    key: Key,
    gate: Gate,
    batch: Sequence[ArrayLike],
    *,
    reconstruct: Literal["x", "y", "both"] = "both",
    x_noise: Noise = clean,
    y_noise: Noise = clean,
    factor_noise: Noise = clean,
) -> Float[Array, ""]:
    """The mean cost of `x = p(y, o(x, y))` (eq. 15), of `y = q(x, o(x, y))` (eq. 16), or their sum (eq. 19).

    Each layer's unit type sets its cost: half the squared error for Gaussian units, the cross-entropy for binary ones.

    Args:
        key: For the noise.
        gate: Any gate of three layers.
        batch: `(x, y)`, one pair a row.
        reconstruct: Which inputs to reconstruct.
        x_noise: Corrupts x. The encoder and the decoder see the same corrupted copy, and the target stays clean.
        y_noise: Corrupts y, independently.
        factor_noise: Corrupts the factors of each layer, as `noise.dropout(rate)` does. A dense core's factors are
            its layers themselves.

    Raises:
        ValueError: If x and y differ in their leading axes. A batch's parts never broadcast.
    """
    if reconstruct not in _RECONSTRUCTED:
        raise ValueError(f"`reconstruct` must be 'x', 'y' or 'both', not {reconstruct!r}")
    x, y = inputs = [jnp.asarray(state) for state in batch]
    check_batch({"x": x, "y": y})
    x_key, y_key, h_key = jax.random.split(key, 3)
    factors = {
        X: _noisy_factors(x_key, gate, X, x, x_noise, factor_noise),
        Y: _noisy_factors(y_key, gate, Y, y, y_noise, factor_noise),
    }
    h = gate.units[H].mean(gate.drive_from_factors(H, factors))
    factors[H] = _noisy_factors(h_key, gate, H, h, clean, factor_noise)
    return jnp.sum(jnp.array([_cost(gate, layer, factors, inputs[layer]) for layer in _RECONSTRUCTED[reconstruct]]))


def supervised_loss(
    key: Key,
    gate: Gate,
    batch: Sequence[ArrayLike],
    *,
    target: int = H,
    noise: Noise = clean,
    factor_noise: Noise = clean,
) -> Float[Array, ""]:
    """The mean cost of inferring the layer `target` from all the others. `batch` holds every layer: `(x, y, h)`.

    Layers that differ in their leading axes raise `ValueError`.
    """
    if len(batch) != len(gate.sizes) or target not in range(len(batch)):
        raise ValueError(f"`batch` must hold all {len(gate.sizes)} layers, and `target` must be the index of one")
    check_batch({gate.name(layer): state for layer, state in enumerate(batch)})
    factors = {
        layer: _noisy_factors(jax.random.fold_in(key, layer), gate, layer, state, noise, factor_noise)
        for layer, state in enumerate(map(jnp.asarray, batch))
        if layer != target
    }
    return _cost(gate, target, factors, batch[target])


def reconstruct(gate: Gate, x: Shaped[ArrayLike, "... x"], y: Shaped[ArrayLike, "... y"]) -> Float[Array, "... y"]:
    """`q(x, o(x, y))` (eq. 16)."""
    return analogy(gate, x, y, x)


def analogy(
    gate: Gate, x: Shaped[ArrayLike, "... x"], y: Shaped[ArrayLike, "... y"], new_x: Shaped[ArrayLike, "... x"]
) -> Float[Array, "... y"]:
    """What is to `new_x` as y is to x: `q(new_x, o(x, y))`."""
    return gating.q(gate, new_x, gating.o(gate, x, y))


@precise
def score(gate: Gate, x: Shaped[ArrayLike, "... x"], y: Shaped[ArrayLike, "... y"]) -> Float[Array, "..."]:
    """How well y goes with x, as an unnormalised log-probability (Im and Taylor 2014). The gate must be tied.

    `S(y | x) = potential_h(drive on h) + b_y.y - self_energy(y)`. With sigmoid mappings and linear outputs that is
    `sum_k softplus(drive_k) + b_y.y - y.y / 2`, and its gradient in y is `reconstruct(gate, x, y) - y`.
    """
    if not gate.core.tied:
        raise ValueError("an untied gate has no score: build it with tied=True")
    hidden, y = gate.units[H].potential(gating.drive(gate, x, y, None)), gate.checked(Y, y)
    return hidden + y @ gate.biases[Y] - gate.units[Y].self_energy(y)


def normalise_filters(gate: Gate) -> Gate:
    """Centres each filter of x and y, and scales it to the mean deviation of its bank, as Memisevic's code does.

    Pass it to `training.gradient` as `project`.
    """
    if not isinstance(gate.core, Filtered):
        raise ValueError(f"a {type(gate.core).__name__} core has no filters to normalise")

    def normalised(bank: Array) -> Array:
        deviations = bank.std(0) + 1e-12
        return (bank - bank.mean(0)) * (deviations.mean() / deviations)

    inward, outward = (jax.tree.map(normalised, b[:H]) + b[H:] for b in (gate.core.inward, gate.core.outward))
    return gate.replace(core=gate.core.replace(inward=inward, outward=outward))


def _noisy_factors(key: Key, gate: Gate, layer: int, state: Array, noise: Noise, factor_noise: Noise) -> Array:
    state_key, factor_key = jax.random.split(key)
    return factor_noise(factor_key, gate.factors(layer, noise(state_key, state)))


def _cost(gate: Gate, layer: int, factors: dict[int, Array], target: ArrayLike) -> Array:
    return gate.units[layer].loss(gate.drive_from_factors(layer, factors), gate.checked(layer, target)).mean()
