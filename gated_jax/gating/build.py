"""Builders of gates with random weights and zero biases, one for each kind of core."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gated_jax._kernels import normal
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
    """Builds a gate with a full three-way tensor: a weight for every triple of units.

    The pre-activation of h is `a_k = sum_ij W_ijk x_i y_j + b_k`, and likewise for x and y: eq. 1 of Sigaud et al.
    (2016).

    Args:
        key: For the initial weights.
        sizes: The number of units in x, y and h.
        units: One unit type for all layers, or one for each. By default the last is Bernoulli and the others Gaussian.
        tied: Whether a layer is decoded through the weights that encode it: one answer for all layers, or one for each.
            Only a fully tied gate has an energy.
        scale: The standard deviation of the weights. By default `0.3 / sqrt(product of the two largest sizes)`.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A gate with a `Dense` core and zero biases.
    """
    _check_sizes(sizes, layers=3)
    ties = _per_layer("tied", tied, sizes)
    deviation = _GAIN / math.sqrt(math.prod(sizes) / min(sizes)) if scale is None else scale
    weights, *own = deviation * normal(key, (4, *sizes))
    owner = ties.index(True) if any(ties) else X  # or `weights` would go unused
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
    """Builds a gate whose tensor is a Tucker decomposition: filters around a small dense tensor.

    `W_ijk = sum_abc centre_abc Wx_ia Wy_jb Wh_kc`: section 2.2.1 of Sigaud et al. (2016).

    Args:
        key: For the initial weights.
        sizes: The number of units in x, y and h.
        factors: The number of filters: one count for all layers, or one for each.
        units: One unit type for all layers, or one for each. By default the last is Bernoulli and the others Gaussian.
        tied: Whether a layer is decoded through the weights that encode it: one answer for all layers, or one for each.
            Only a fully tied gate has an energy.
        shared: Whether x and y have the same filters, which needs their sizes and factor counts to agree.
        scale: The standard deviation of the filters. By default `0.3 / sqrt(layer size)`, so that the factors of
            standardised inputs start near 0.3.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A gate with a `Tucker` core and zero biases.
    """
    _check_sizes(sizes, layers=3)
    counts = _per_layer("factors", factors, sizes)
    filter_key, centre_key = jax.random.split(key)
    banks = _banks(filter_key, sizes, counts, tied, shared, scale)
    centre = normal(centre_key, tuple(counts)) / math.sqrt(math.prod(counts) / min(counts))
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
    """Builds the standard factored gate, in which the layers' filter responses are multiplied element-wise.

    `W_ijk = sum_f Wx_if Wy_jf Wh_kf`: eq. 2 of Sigaud et al. (2016). As in their section 5.1, it extends to any number
    of layers.

    Args:
        key: For the initial weights.
        sizes: The number of units in each of two or more layers, usually x, y and h.
        factors: The number of filters of each layer.
        units: One unit type for all layers, or one for each. By default the last is Bernoulli and the others Gaussian.
        tied: Whether a layer is decoded through the weights that encode it: one answer for all layers, or one for each.
            Only a fully tied gate has an energy.
        shared: Whether x and y have the same filters, which needs their sizes to agree.
        scale: The standard deviation of the filters. By default `0.3 / sqrt(layer size)`, so that the factors of
            standardised inputs start near 0.3.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A gate with a `Factored` core and zero biases.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gated_jax import gating
        >>> gate = gating.factored(jax.random.key(0), (5, 4, 3), factors=6)
        >>> gate.core.filters(gating.X).shape
        (5, 6)
        >>> gating.o(gate, jnp.ones((2, 5)), jnp.ones((2, 4))).shape
        (2, 3)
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
    """Builds a gate with complex filters, which codes a transformation as rotations of their phases.

    `W_ijk = Re sum_f Wx_if conj(Wy_jf) Wh_kf`, from Droniou and Sigaud (2013). By default, as in the paper, x and y
    share their filters and h is untied.

    Args:
        key: For the initial weights.
        sizes: The number of units in x, y and h.
        factors: An even number of real filters, which pair up into `factors / 2` complex ones.
        units: One unit type for all layers, or one for each. By default the last is Bernoulli and the others Gaussian.
        tied: Whether a layer is decoded through the weights that encode it: one answer for all layers, or one for each.
            Only a fully tied gate has an energy.
        shared: Whether x and y have the same filters. Layers of different sizes need `shared=False`.
        scale: The standard deviation of the filters. By default `0.3 / sqrt(layer size)`, so that the factors of
            standardised inputs start near 0.3.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A gate with a `Rotational` core and zero biases.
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
    """Builds a factored gate that slides over two images, with the same weights at every position.

    Each layer is `(..., height, width, channels)`, of any height and width, and the images are padded with zeros. See
    section 5.4 of Sigaud et al. (2016).

    Args:
        key: For the initial weights.
        sizes: The number of channels in x and y, and of feature maps in h.
        factors: The number of filters of each layer.
        window: The height and width, in pixels, of the filters of x and y. Both must be odd.
        units: One unit type for all layers, or one for each. By default the last is Bernoulli and the others Gaussian.
        tied: Whether a layer is decoded through the weights that encode it: one answer for all layers, or one for each.
            Only a fully tied gate has an energy.
        shared: Whether x and y have the same filters, which needs their numbers of channels to agree.
        scale: The standard deviation of the filters. By default `0.3 / sqrt(entries in a filter)`, so that the factors
            of standardised inputs start near 0.3.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A gate with a `Convolutional` core and zero biases.
    """
    _check_sizes(sizes, layers=3)
    if min(window) < 1 or not window[0] % 2 == window[1] % 2 == 1:
        raise ValueError(f"`window` must be two odd numbers, so that it has a centre, not {window}")
    widths = math.prod(window) * sizes[X], math.prod(window) * sizes[Y], sizes[-1]
    return _gate(Convolutional(*_banks(key, widths, [factors] * 3, tied, shared, scale), window), sizes, units)


def with_label_layer(gate: Gate, layer: int) -> Gate:
    """Initialises a one-hot layer of a factored gate so that all labels start alike, with factors near 1.

    Args:
        gate: A newly built gate with a factored core. Any other core raises `ValueError`.
        layer: The index of the one-hot layer, from 0, such as `gating.Y`.

    Returns:
        The gate, with 1 added to every entry of the filters that encode that layer.
    """
    if not isinstance(gate.core, Factored):
        raise ValueError("only a factored core has factors that a label scales")
    if layer not in range(len(gate.sizes)):
        raise ValueError(f"`layer` must be from 0 to {len(gate.sizes) - 1}, not {layer}")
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
        pair = deviation * normal(jax.random.fold_in(key, layer), (2, sizes[layer], factors[layer]))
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
