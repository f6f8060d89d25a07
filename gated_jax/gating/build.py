"""Gates with fresh weights.

All take:
    sizes: The number of units in x, y and h.
    units: One unit type for all layers, or one for each. By default the last is Bernoulli and the others Gaussian.
    tied: Whether a layer is driven through the weights that read it: one answer for all layers, or one for each.
    scale: The standard deviation of the weights. By default, factors of standardised inputs start near 0.3.
    dtype: The parameters' type, by default JAX's default float.

Biases start at zero.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gated_jax._precision import DType, builder
from gated_jax._types import Key, Scalar
from gated_jax.gating.cores import Convolutional, Core, Dense, Factored, Rotational, Tucker, X, Y
from gated_jax.gating.gate import Gate
from gated_jax.units import Bernoulli, Gaussian, Units

Banks = tuple[Array | None, ...]

_GAIN = 0.3


@builder
def dense(
    key: Key,
    sizes: Sequence[int],
    *,
    units: Units | Sequence[Units] | None = None,
    tied: bool | Sequence[bool] = True,
    scale: Scalar | None = None,
    dtype: DType = None,
) -> Gate:
    """A gate with a weight for every triple of units (eq. 1)."""
    _check_sizes(sizes, layers=3)
    ties = _per_layer("tied", tied, sizes)
    deviation = _GAIN / math.sqrt(math.prod(sizes) / min(sizes)) if scale is None else scale
    weights, *own = deviation * jax.random.normal(key, (4, *sizes))
    owner = ties.index(True) if any(ties) else X  # `weights` must drive some layer
    outward = tuple(None if ties[layer] or layer == owner else own[layer] for layer in range(3))
    return _gate(Dense(weights, outward), sizes, units)


@builder
def tucker(
    key: Key,
    sizes: Sequence[int],
    *,
    factors: int | Sequence[int],
    units: Units | Sequence[Units] | None = None,
    tied: bool | Sequence[bool] = True,
    shared: bool = False,
    scale: Scalar | None = None,
    dtype: DType = None,
) -> Gate:
    """A gate with filters around a small dense tensor (section 2.2.1).

    `factors` is one count for all layers, or one for each. With `shared`, x and y have the same filters.
    """
    _check_sizes(sizes, layers=3)
    counts = _per_layer("factors", factors, sizes)
    filter_key, centre_key = jax.random.split(key)
    banks = _banks(filter_key, sizes, counts, tied, shared, scale)
    centre = jax.random.normal(centre_key, counts) / math.sqrt(math.prod(counts) / min(counts))
    return _gate(Tucker(*banks, centre), sizes, units)


@builder
def factored(
    key: Key,
    sizes: Sequence[int],
    *,
    factors: int,
    units: Units | Sequence[Units] | None = None,
    tied: bool | Sequence[bool] = True,
    shared: bool = False,
    scale: Scalar | None = None,
    dtype: DType = None,
) -> Gate:
    """The standard gate, whose filter responses multiply one to one (eq. 2), over any number of layers (5.1).

    With `shared`, x and y have the same filters.
    """
    _check_sizes(sizes, layers=max(len(sizes), 2))
    return _gate(Factored(*_banks(key, sizes, [factors] * len(sizes), tied, shared, scale)), sizes, units)


@builder
def rotational(
    key: Key,
    sizes: Sequence[int],
    *,
    factors: int,
    units: Units | Sequence[Units] | None = None,
    tied: bool | Sequence[bool] = (True, True, False),
    shared: bool = True,
    scale: Scalar | None = None,
    dtype: DType = None,
) -> Gate:
    """A gate with `factors / 2` complex filters (Droniou and Sigaud 2013).

    As in the paper, x and y share their filters and h is untied. Layers of different sizes need `shared=False`.
    """
    _check_sizes(sizes, layers=3)
    if factors % 2:
        raise ValueError(f"`factors` must be even, as they pair up into complex numbers, not {factors}")
    return _gate(Rotational(*_banks(key, sizes, [factors] * 3, tied, shared, scale)), sizes, units)


@builder
def convolutional(
    key: Key,
    sizes: Sequence[int],
    *,
    factors: int,
    window: tuple[int, int],
    units: Units | Sequence[Units] | None = None,
    tied: bool | Sequence[bool] = True,
    shared: bool = False,
    scale: Scalar | None = None,
    dtype: DType = None,
) -> Gate:
    """A factored gate that slides over images. `sizes` count channels, and `window` is an odd height and width."""
    _check_sizes(sizes, layers=3)
    if min(window) < 1 or not window[0] % 2 == window[1] % 2 == 1:
        raise ValueError(f"`window` must be two odd numbers, so that it has a centre, not {window}")
    widths = math.prod(window) * sizes[X], math.prod(window) * sizes[Y], sizes[-1]
    return _gate(Convolutional(*_banks(key, widths, [factors] * 3, tied, shared, scale), window), sizes, units)


def with_label_layer(gate: Gate, layer: int) -> Gate:
    """A fresh factored gate in which the factors of a one-hot layer start near 1, so that all labels start alike."""
    if not isinstance(gate.core, Factored):
        raise ValueError("only a factored core has factors that a label scales")
    inward = tuple(1 + gate.core.filters(each) if each == layer else bank for each, bank in enumerate(gate.core.inward))
    return gate.replace(core=gate.core.replace(inward=inward))


def _banks(
    key: Key,
    sizes: Sequence[int],
    factors: Sequence[int],
    tied: bool | Sequence[bool],
    shared: bool,
    scale: Scalar | None,
) -> tuple[Banks, Banks]:
    if min(factors) < 1:
        raise ValueError(f"`factors` must be at least 1, not {min(factors)}")
    if shared and (sizes[X], factors[X]) != (sizes[Y], factors[Y]):
        raise ValueError("x and y can share filters only if their sizes and factor counts agree: pass shared=False")
    inward, outward = [], []
    for layer, is_tied in enumerate(_per_layer("tied", tied, sizes)):
        deviation = _GAIN / math.sqrt(sizes[layer]) if scale is None else scale
        pair = deviation * jax.random.normal(jax.random.fold_in(key, layer), (2, sizes[layer], factors[layer]))
        inward.append(None if shared and layer == Y else pair[0])
        outward.append(None if is_tied else pair[1])
    return tuple(inward), tuple(outward)


def _gate(core: Core, sizes: Sequence[int], units: Units | Sequence[Units] | None) -> Gate:
    units = [*[Gaussian()] * (len(sizes) - 1), Bernoulli()] if units is None else units
    return Gate(core, tuple(jnp.zeros(size) for size in sizes), _per_layer("units", units, sizes))


def _per_layer(name: str, value: object, sizes: Sequence[int]) -> tuple:
    values = tuple(value) if isinstance(value, Sequence) else (value,) * len(sizes)
    if len(values) != len(sizes):
        raise ValueError(f"`{name}` must have an entry for each of the {len(sizes)} layers, not {len(values)}")
    return values


def _check_sizes(sizes: Sequence[int], *, layers: int) -> None:
    if len(sizes) != layers or min(sizes) < 1:
        raise ValueError(f"`sizes` must be {layers} positive numbers, one for each layer, not {tuple(sizes)}")
