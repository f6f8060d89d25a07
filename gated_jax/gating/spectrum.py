"""What a gate computes when both its inputs are the same."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float

from gated_jax._precision import float_type
from gated_jax.gating.cores import H, X
from gated_jax.gating.gate import Gate, drive


@jax.jit
@jax.default_matmul_precision("highest")
def eigenvectors(gate: Gate, direction: Float[ArrayLike, " h"]) -> tuple[Float[Array, " x"], Float[Array, "x x"]]:
    """Computes the exact eigendecomposition of the quadratic form that one output of a gate is when x = y.

    `direction . drive(gate, x, x, None) = sum_i values_i (vectors_i . x)^2 + direction . b_h`, where `drive` is the
    pre-activation of h. From Pearce et al. (2024).

    Args:
        gate: Any gate on vectors, with x and y of one size.
        direction: A weight for each unit of h, such as a class's one-hot code.

    Returns:
        The `values`, by falling absolute size, and the orthonormal `vectors`, one a column.
    """
    u, origin = gate.checked(H, direction), jnp.zeros(gate.sizes[X], float_type(gate))
    values, vectors = jnp.linalg.eigh(jax.hessian(lambda x: drive(gate, x, x, None) @ u)(origin) / 2)
    order = jnp.argsort(-jnp.abs(values))
    return values[order], vectors[:, order]
