"""Least squares and Hessian-free optimisation for any pytree model, their parts, and Adam in whitened coordinates."""

from gated_jax.optim.cg import Solution, Stop, conjugate_gradient
from gated_jax.optim.curvature import gauss_newton, hessian, squared_distance
from gated_jax.optim.levenberg import least_squares
from gated_jax.optim.martens import hessian_free
from gated_jax.optim.whitened import whitened_adamw, whitening

__all__ = [
    "Solution",
    "Stop",
    "conjugate_gradient",
    "gauss_newton",
    "hessian",
    "hessian_free",
    "least_squares",
    "squared_distance",
    "whitened_adamw",
    "whitening",
]
