"""Memories that keep their patterns instead of weights, and hold far more than one for each unit.

Both sharpen the Hopfield energy, which is the sum of the squared overlaps `x's` between the state and each pattern x.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Leaf, Node, Scalar
from gated_jax.energy.arguments import checked_patterns, checked_spins
from gated_jax.energy.hopfield import Settling, matmul, settle

__all__ = ["ContinuousMemory", "DenseMemory", "Memory", "continuous", "dense", "energy", "recall", "update"]


class Memory(Node):
    """The base class of associative memories: an energy, and an update that never raises it. See `dense`, `continuous`.

    Attributes:
        patterns: The stored patterns X, of shape `(patterns, units)`.
    """

    patterns: Leaf

    def _checked(self, name: str, states: ArrayLike) -> Array:
        raise NotImplementedError

    def _energy(self, states: Array) -> Array:
        raise NotImplementedError

    def _update(self, states: Array) -> Array:
        raise NotImplementedError


class DenseMemory(Memory):
    """A dense associative memory of N spins, with `E = -sum_x F(x's / N)` over its patterns x. Build one with `dense`.

    Attributes:
        degree: The power in `F(z) = z^degree`.
        rectified: Whether `F(z) = max(z, 0)^degree` instead.
    """

    degree: int = struct.field(pytree_node=False)
    rectified: bool = struct.field(pytree_node=False)

    def _rectify(self, overlaps: Array) -> Array:
        return jnp.maximum(overlaps, 0) if self.rectified else overlaps

    def _sharpen(self, overlaps: Array) -> Array:
        return self._rectify(overlaps) ** self.degree

    def _checked(self, name: str, states: ArrayLike) -> Array:
        return checked_spins(name, states, self.patterns.shape[1])

    @jax.jit
    def _energy(self, states: Array) -> Array:
        return -self._sharpen(matmul(states, self.patterns.T) / states.shape[-1]).sum(-1)

    @jax.jit
    def _update(self, states: Array) -> Array:
        could_overflow = self.degree * math.log2(states.shape[-1] + 1) + math.log2(len(self.patterns)) > 120

        def visit(overlaps: Array, unit: tuple[Array, Array]) -> tuple[Array, Array]:
            column, old = unit
            others = overlaps - old[..., None] * column
            scale = 1 / (jnp.abs(self._rectify(others)).max(-1, keepdims=True) + 1) if could_overflow else 1
            up, down = self._sharpen((others + column) * scale), self._sharpen((others - column) * scale)
            # A unit keeps its state, and an unknown one becomes 1, unless the other state is better beyond rounding.
            leaning = jnp.where(old < 0, -1, 1)
            rounding = self.degree * jnp.finfo(up.dtype).eps * (jnp.abs(up) + jnp.abs(down))
            stays = matmul(leaning[..., None] * (up - down) + rounding, jnp.ones_like(column)) >= 0
            new = jnp.where(stays, leaning, -leaning)
            return others + new[..., None] * column, new

        overlaps = matmul(states, self.patterns.T)
        overlaps, new = jax.lax.scan(visit, overlaps, (self.patterns.T, jnp.moveaxis(states, -1, 0)))
        return jnp.moveaxis(new, 0, -1) + 0 * overlaps.sum(-1, keepdims=True)  # NaN in, NaN out


class ContinuousMemory(Memory):
    """A modern Hopfield network of real states, `E = s's / 2 - logsumexp(beta Xs) / beta`. Build one with `continuous`.

    Attributes:
        beta: The inverse temperature, a positive scalar.
    """

    beta: Leaf

    def _checked(self, name: str, states: ArrayLike) -> Array:
        return as_floats(name, states, self.patterns.shape[1])

    @jax.jit
    def _energy(self, states: Array) -> Array:
        return (states**2).sum(-1) / 2 - jax.nn.logsumexp(self.beta * matmul(states, self.patterns.T), -1) / self.beta

    @jax.jit
    def _update(self, states: Array) -> Array:
        return matmul(jax.nn.softmax(self.beta * matmul(states, self.patterns.T)), self.patterns)


@builder
def dense(
    patterns: Shaped[ArrayLike, "..."], *, degree: int = 3, rectified: bool = False, dtype: DType = None
) -> DenseMemory:
    """Stores patterns of N spins in a dense associative memory (Krotov and Hopfield 2016).

    `E = -sum_x F(x's / N)` over the patterns x, with `F(z) = z^degree`. The paper does not divide by N, which keeps
    high degrees finite and changes no update.

    Args:
        patterns: `(patterns, N)`, of -1 and 1.
        degree: At least 2. Capacity grows as `N^(degree - 1)`, and degree 2 recalls as the Hebb rule does.
        rectified: Whether `F(z) = max(z, 0)^degree` instead.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A memory for `recall`, `update` and `energy`.
    """
    if degree < 2:
        raise ValueError(f"`degree` must be at least 2, not {degree}")
    return DenseMemory(checked_patterns(patterns), degree, rectified)


@builder
def continuous(patterns: Shaped[ArrayLike, "..."], *, beta: Scalar = 1.0, dtype: DType = None) -> ContinuousMemory:
    """Stores real-valued patterns X in a modern Hopfield network (Ramsauer et al. 2021).

    `E = s's / 2 - logsumexp(beta Xs) / beta`. The paper adds constants that keep `E` positive.

    Args:
        patterns: `(patterns, units)`. Similarity is the dot product, so give them one norm, or long ones capture the
            rest.
        beta: The inverse temperature. A large one recalls single patterns, and a small one blends similar ones.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A memory for `recall`, `update` and `energy`.
    """
    if not isinstance(beta, jax.core.Tracer) and not 0 < np.asarray(beta).item() < math.inf:
        raise ValueError(f"`beta` must be positive and finite, not {beta}")
    return ContinuousMemory(checked_patterns(patterns, spins=False), jnp.asarray(beta, float))


def energy(memory: Memory, states: Shaped[ArrayLike, "*batch units"]) -> Float[Array, "*batch"]:
    """The energy of states under an associative memory.

    It is `-sum_x F(x's / N)` for a dense memory, and `s's / 2 - logsumexp(beta Xs) / beta` for a continuous one.

    Args:
        memory: From `dense` or `continuous`.
        states: For a dense memory -1, 1, or 0 for unknown; for a continuous one, any real values.

    Returns:
        The energy of each state.
    """
    return memory._energy(memory._checked("states", states))


def update(memory: Memory, states: Shaped[ArrayLike, "*batch units"]) -> Float[Array, "*batch units"]:
    """Updates every unit of an associative memory once, which never raises the energy.

    In a dense memory each unit in turn takes the state of lower energy. On a tie it keeps its state, and an unknown one
    becomes 1. In a continuous memory, `s <- X' softmax(beta Xs)`: this is attention, and has a gradient.

    Args:
        memory: From `dense` or `continuous`.
        states: For a dense memory -1, 1, or 0 for unknown; for a continuous one, any real values.

    Returns:
        The new states.
    """
    return memory._update(memory._checked("states", states))


def recall(
    memory: Memory, probes: Shaped[ArrayLike, "*batch units"], *, max_sweeps: int | Array = 100, tolerance: float = 1e-5
) -> tuple[Float[Array, "*batch units"], Settling]:
    """Retrieves patterns from an associative memory, by repeating `update` to a fixed point. It has no gradient.

    Args:
        memory: From `dense` or `continuous`.
        probes: The initial states: for a dense memory -1, 1, or 0 for unknown.
        max_sweeps: The most updates to make.
        tolerance: A probe has converged once no unit moves by more than this times the largest stored magnitude.

    Returns:
        The final states, and a `hopfield.Settling` that says whether each converged.
    """
    return _recall(memory, memory._checked("probes", probes), max_sweeps, tolerance)


@jax.jit
def _recall(memory: Memory, probes: Array, max_sweeps: int | Array, tolerance: Scalar) -> tuple[Array, Settling]:
    start = probes.astype(float_type(memory, probes))
    return settle(memory._update, start, max_sweeps, tolerance * jnp.abs(memory.patterns).max())
