"""Cores: parameterisations of the tensor that joins a gate's layers.

Every core computes a layer's pre-activation (its "drive") in the three moves of figure 3b of Sigaud et al. (2016):
`project` each other layer onto its factors, `contract` these into the missing layer's factors, and `expand` those.
Layers are numbered x = 0, y = 1, h = 2.

A tied matrix is stored once, and its partner is `None`.
"""

import functools
import math
import operator
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gated_jax._kernels import windows_are_copied
from gated_jax._types import Leaf, Node

X, Y, H = 0, 1, 2
"""The indices of a gate's three layers."""


class Core(Node):
    """The base class of cores, which parameterise the tensor that joins a gate's layers.

    Less its bias, the pre-activation of h is `expand(H, contract(H, {X: project(X, x), Y: project(Y, y)}))`, and
    likewise for any other layer. A subclass defines `tied`, `contract` and `tensor`. `project` and `expand` are the
    identity by default.
    """

    @property
    def tied(self) -> bool:
        """Whether one tensor gives every layer's pre-activation, so that the gate has an energy."""
        raise NotImplementedError

    def project(self, layer: int, state: Array) -> Array:
        """The factors (filter responses) of `layer` in this state: `(..., units) -> (..., factors)`."""
        return state

    def contract(self, layer: int, factors: Mapping[int, Array]) -> Array:
        """The factors of `layer`, from those of all the other layers, keyed by their indices."""
        raise NotImplementedError

    def expand(self, layer: int, factors: Array) -> Array:
        """The pre-activation of `layer`, less its bias, from its factors: `(..., factors) -> (..., units)`."""
        return factors

    def tensor(self, layer: int = H) -> Array:
        """The equivalent dense tensor, with an axis for each layer, through which this core infers `layer`."""
        raise NotImplementedError


class Dense(Core):
    """A core with a full tensor `W_ijk`: a weight for every triple of units.

    It is eq. 1 of Sigaud et al. (2016). Build a gate with one by `gating.dense`.

    Attributes:
        weights: The tensor, `(x, y, h)`.
        outward: For each layer, the tensor of its own through which an untied layer is inferred. `None` where that is
            `weights`.
    """

    weights: Leaf
    outward: tuple[Leaf | None, ...]

    @property
    def tied(self) -> bool:
        return all(own is None for own in self.outward)

    def contract(self, layer: int, factors: Mapping[int, Array]) -> Array:
        return _contract_tensor(self.tensor(layer), layer, factors)

    def tensor(self, layer: int = H) -> Array:
        own = self.outward[layer]
        return self.weights if own is None else own


class Filtered(Core):
    """The base class of cores with a bank of filters, `(units, factors)`, between each layer and the centre.

    Attributes:
        inward: For each layer, the filters that encode it. `None` where y shares those of x.
        outward: For each layer, the filters that decode it. `None` where they are the inward ones.
    """

    inward: tuple[Leaf | None, ...]
    outward: tuple[Leaf | None, ...]

    @property
    def tied(self) -> bool:
        return all(own is None for own in self.outward)

    def filters(self, layer: int, *, outward: bool = False) -> Array:
        """The `(units, factors)` filters that encode `layer`, or with `outward` decode it, wherever they are stored."""
        candidates = (self.outward[layer] if outward else None, self.inward[layer], self.inward[X])
        return next(bank for bank in candidates if bank is not None)

    def project(self, layer: int, state: Array) -> Array:
        return state @ self.filters(layer)

    def expand(self, layer: int, factors: Array) -> Array:
        return factors @ self.filters(layer, outward=True).T

    def _banks(self, inferred: int) -> list[Array]:
        return [self.filters(layer, outward=layer == inferred) for layer in range(len(self.inward))]


class Tucker(Filtered):
    """A core with filters around a small dense tensor: `W_ijk = sum_abc centre_abc Wx_ia Wy_jb Wh_kc`.

    It is the Tucker decomposition of section 2.2.1 of Sigaud et al. (2016). Build a gate with one by `gating.tucker`.

    Attributes:
        centre: The small tensor, with an axis for each layer's factors.
    """

    centre: Leaf

    def contract(self, layer: int, factors: Mapping[int, Array]) -> Array:
        return _contract_tensor(self.centre, layer, factors)

    def tensor(self, layer: int = H) -> Array:
        return jnp.einsum("abc,ia,jb,kc->ijk", self.centre, *self._banks(layer))


class Factored(Filtered):
    """A core whose filter responses are multiplied element-wise: `W_ijk = sum_f Wx_if Wy_jf Wh_kf`.

    It is eq. 2 of Sigaud et al. (2016), for any number of layers. Build a gate with one by `gating.factored`.
    """

    def contract(self, layer: int, factors: Mapping[int, Array]) -> Array:
        return functools.reduce(operator.mul, factors.values())

    def tensor(self, layer: int = H) -> Array:
        return functools.reduce(lambda outer, bank: outer[..., None, :] * bank, self._banks(layer)).sum(-1)


class Convolutional(Factored):
    """A factored core applied at every position of two images, `(..., height, width, channels)`, of any size.

    The filters of x and y span a window of pixels, with zeros beyond the border, and h is a stack of feature maps of
    the images' size. `tensor` is that of one position. On a CPU every window is copied out, so memory grows with its
    area. See section 5.4 of Sigaud et al. (2016), and build a gate with one by `gating.convolutional`.

    Attributes:
        window: The filters' height and width in pixels, both odd.
    """

    window: tuple[int, int] = struct.field(pytree_node=False)

    def project(self, layer: int, state: Array) -> Array:
        if layer == H:
            return super().project(layer, state)
        if state.ndim < 3:
            raise ValueError(f"a convolutional gate takes images, (..., height, width, channels), not {state.shape}")
        bank = self.filters(layer)
        if windows_are_copied():
            return (self._patches(state).T @ bank).reshape(*state.shape[:-1], -1)
        return self._correlate(bank, state)

    def expand(self, layer: int, factors: Array) -> Array:
        if layer == H:
            return super().expand(layer, factors)
        bank = self.filters(layer, outward=True)
        channels = len(bank) // math.prod(self.window)
        images = jax.ShapeDtypeStruct((*factors.shape[:-1], channels), jnp.result_type(bank, factors))
        if windows_are_copied():
            patches = bank @ factors.reshape(-1, factors.shape[-1]).T
            return jax.linear_transpose(self._patches, images)(patches)[0]  # adds them up where they overlap
        return jax.linear_transpose(functools.partial(self._correlate, bank), images)(factors.astype(images.dtype))[0]

    def _correlate(self, bank: Array, images: Array) -> Array:
        """The filters' responses at every position, by the device's own convolution."""
        dtype = jnp.result_type(bank, images)
        stack = images.reshape(-1, *images.shape[-3:])
        kernel = bank.reshape(*self.window, images.shape[-1], -1)
        padding = [_margins(size) for size in self.window]
        maps = jax.lax.conv_general_dilated(
            stack.astype(dtype), kernel.astype(dtype), (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return maps.reshape(*images.shape[:-1], -1)

    def _patches(self, images: Array) -> Array:
        """The window around each position as a column (im2col), with its entries in the order of a bank's rows."""
        shifted = jnp.moveaxis(images, -1, 0)
        for axis, size in ((-1, self.window[1]), (-2, self.window[0])):
            padding = [(0, 0)] * shifted.ndim
            padding[axis] = _margins(size)
            padded, length = jnp.pad(shifted, padding), shifted.shape[axis]
            shifted = jnp.stack([jax.lax.slice_in_dim(padded, i, i + length, axis=axis) for i in range(size)])
        return shifted.reshape(math.prod(shifted.shape[:3]), -1)


class Rotational(Filtered):
    """A core with complex filters: `W_ijk = Re sum_f Wx_if conj(Wy_jf) Wh_kf`, from Droniou and Sigaud (2013).

    With `f` for a layer's complex filter responses, `f_h = f_y conj(f_x)` measures how far each filter's phase turned
    from x to y, and `f_y = f_x f_h` turns it. The first half of a bank's columns are real parts and the second half
    imaginary ones; the paper interleaves them. Build a gate with one by `gating.rotational`.
    """

    def contract(self, layer: int, factors: Mapping[int, Array]) -> Array:
        if layer == Y:
            return _complex_product(factors[X], factors[H], conjugate=False)
        return _complex_product(factors[Y], factors[H if layer == X else X], conjugate=True)

    def tensor(self, layer: int = H) -> Array:
        x, y, h = (real + 1j * imaginary for real, imaginary in (jnp.split(b, 2, -1) for b in self._banks(layer)))
        return jnp.einsum("if,jf,kf->ijk", x, y.conj(), h).real


def _margins(window: int) -> tuple[int, int]:
    """The zeros before and after an axis that keep its length under a window of this size."""
    return window // 2, (window - 1) // 2


def _contract_tensor(tensor: Array, layer: int, factors: Mapping[int, Array]) -> Array:
    (i, first), (j, second) = factors.items()
    axes = "abc"
    return jnp.einsum(f"abc,...{axes[i]},...{axes[j]}->...{axes[layer]}", tensor, first, second)


def _complex_product(first: Array, second: Array, *, conjugate: bool) -> Array:
    (a, b), (c, d) = jnp.split(first, 2, -1), jnp.split(second, 2, -1)
    d = -d if conjugate else d
    return jnp.concatenate([a * c - b * d, a * d + b * c], -1)
