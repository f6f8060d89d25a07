"""The gated autoencoder: any gate, trained to reconstruct one input from the other and their relation.

See section 3 of Sigaud et al. (2016). The losses have the form that `training.gradient` takes. Bind their options with
`functools.partial`.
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
from gated_jax.gating import Factored, Filtered, Gate, H, X, Y
from gated_jax.noise import Noise, clean

__all__ = ["analogy", "loss", "normalise_filters", "pooling_start", "reconstruct", "score", "supervised_loss"]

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
    """Computes the gated autoencoder's loss: the cost of reconstructing each input from the other and their relation.

    With the mapping units `h = o(x, y)`, it is the cost of `x = p(y, h)`, of `y = q(x, h)`, or their sum: eqs. 15, 16
    and 19 of Sigaud et al. (2016). `o`, `p` and `q` are in `gating`. Each layer's unit type sets its cost: half the
    squared error for Gaussian units, the cross-entropy for binary ones.

    Args:
        key: For the noise.
        gate: Any gate of three layers.
        batch: `(x, y)`, one pair a row.
        reconstruct: Which inputs to reconstruct.
        x_noise: Corrupts x. The encoder and the decoder see the same corrupted copy, and the target stays clean.
        y_noise: Corrupts y, independently.
        factor_noise: Corrupts the factors of each layer, as `noise.dropout(rate)` does. A dense core's factors are its
            layers themselves.

    Returns:
        The cost, summed over features and averaged over rows.

    Raises:
        ValueError: If x and y differ in their leading axes. A batch's parts never broadcast.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gated_jax import gating
        >>> from gated_jax.relational import gae
        >>> key, batch = jax.random.key(0), (jnp.ones((2, 5)), jnp.ones((2, 4)))
        >>> gate = gating.factored(key, (5, 4, 3), factors=6, scale=0.01)
        >>> round(float(gae.loss(key, gate, batch)), 2)  # untrained, it predicts nearly 0 for all nine features
        4.5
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
    """Computes the cost of predicting one layer of a gate from all the others, where the data give every layer.

    The target's unit type sets the cost: half the squared error for Gaussian units, the cross-entropy for binary ones.

    Args:
        key: For the noise.
        gate: Any gate.
        batch: Every layer's state in order, such as `(x, y, h)`, one example a row. Labels must be one-hot.
        target: The index of the layer to predict.
        noise: Corrupts each of the other layers, independently.
        factor_noise: Corrupts their factors, as `noise.dropout(rate)` does.

    Returns:
        The cost, summed over the target's features and averaged over rows.

    Raises:
        ValueError: If the layers differ in their leading axes.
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
    """Reconstructs y from x and the relation that the gate infers between them: `q(x, o(x, y))`.

    It is eq. 16 of Sigaud et al. (2016).

    Args:
        gate: Any gate of three layers.
        x: The input to transform.
        y: The input to reconstruct.

    Returns:
        The mean of y.
    """
    return analogy(gate, x, y, x)


def analogy(
    gate: Gate, x: Shaped[ArrayLike, "... x"], y: Shaped[ArrayLike, "... y"], new_x: Shaped[ArrayLike, "... x"]
) -> Float[Array, "... y"]:
    """Applies to `new_x` the transformation that takes x to y: `q(new_x, o(x, y))`.

    Args:
        gate: Any gate of three layers.
        x: An example, before the transformation.
        y: That example, after it.
        new_x: The input to transform. Leading axes broadcast, so one pair can serve many inputs.

    Returns:
        What is to `new_x` as y is to x, as a mean of the layer y.
    """
    return gating.q(gate, new_x, gating.o(gate, x, y))


@precise
def score(gate: Gate, x: Shaped[ArrayLike, "... x"], y: Shaped[ArrayLike, "... y"]) -> Float[Array, "..."]:
    """Scores how well y goes with x, as an unnormalised log-probability, after Im and Taylor (2014).

    `S(y | x) = potential_h(a) + b_y.y - self_energy(y)`, where `a` is the pre-activation of h. With sigmoid mappings
    and linear outputs that is `sum_k softplus(a_k) + b_y.y - y.y / 2`, and its gradient in y is
    `reconstruct(gate, x, y) - y`.

    Args:
        gate: A tied gate of three layers. An untied one raises `ValueError`.
        x: The input to condition on.
        y: The input to score.

    Returns:
        The score of each pair, higher for a better match. The normaliser that it lacks depends on x.
    """
    if not gate.core.tied:
        raise ValueError("an untied gate has no score: build it with tied=True")
    hidden, y = gate.units[H].potential(gating.drive(gate, x, y, None)), gate.checked(Y, y)
    return hidden + y @ gate.biases[Y] - gate.units[Y].self_energy(y)


def pooling_start(gate: Gate) -> Gate:
    """Turns a fresh factored gate into a simple energy model, from which `loss` finds relations sooner.

    From independent random filters, h first learns to copy part of y, and leaves that plateau slowly. Here y starts
    with the filters of x if it is as wide, each decoder starts as its encoder, and each unit of h pools its own few
    factors. The filters of x and y are doubled. Nothing is tied by this: the copies part as they train.

    Args:
        gate: A gate of three layers, as `gating.factored` builds it. Another core raises `ValueError`.

    Returns:
        The gate with those filters.
    """
    if type(core := gate.core) is not Factored or len(gate.sizes) != 3:
        raise ValueError("`pooling_start` needs a gate of three layers from `gating.factored`")
    x, y, h = map(core.filters, (X, Y, H))
    unit, factor = jnp.indices(h.shape)
    start = 2 * x, 2 * (x if x.shape == y.shape else y), 0.3 * ((factor - unit) % min(h.shape) == 0) + 0.1 * h

    def stored(banks: tuple) -> tuple:
        return tuple(
            None if bank is None else jnp.array(new, bank.dtype) for bank, new in zip(banks, start, strict=True)
        )

    return gate.replace(core=core.replace(inward=stored(core.inward), outward=stored(core.outward)))


def normalise_filters(gate: Gate) -> Gate:
    """Centres each filter of x and y, and scales it to its bank's mean standard deviation, as Memisevic's code does.

    Pass it to `training.gradient` as `project`, to apply it after every update.

    Args:
        gate: A gate whose core has filters. A dense one raises `ValueError`.

    Returns:
        The gate with those filters normalised, in both the encoder and the decoder. Those of h are unchanged.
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
