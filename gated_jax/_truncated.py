"""The distribution `exp(-t^2 / 2 - x t)` on `t > 0`: how far a standard Gaussian lies beyond a cut at `x`.

The usual formulas subtract nearly equal numbers far in the tail, and in float32 lose the variance altogether. Here all
follows from `r(x) = E[t^2] / E[t]`: the mean is `1 / (x + r)`, and the mass `1 / (x + mean)`. A cut below zero leaves
the whole Gaussian less the tail beyond its mirror image.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from scipy import special

_ROOT_TAU = math.sqrt(2 * math.pi)
_KNEE = 4.0  # the x that is mapped to the middle of the polynomial's range
_FAR = 8.0  # beyond this cut the Gaussian's quantiles lose digits, and the hazard is as good as straight


@jax.custom_jvp
def log_mass(x: Array) -> Array:
    """The log of the normaliser, which is Mills's ratio."""
    _, _, mass, beyond = _mirrored(x)
    return jnp.log(jnp.where(x < 0, _ROOT_TAU * (1 - beyond), mass)) + jnp.minimum(x, 0) ** 2 / 2


@jax.custom_jvp
def mean(x: Array) -> Array:
    return _moments(x)[0]


def variance(x: Array) -> Array:
    return _moments(x)[1]


log_mass.defjvps(lambda tangent, _, x: -tangent * mean(x))
mean.defjvps(lambda tangent, _, x: -tangent * variance(x))


def exceeded(share: Array, x: Array) -> Array:
    """The `t` that has this `share` of the mass above it. Of a uniform share above 0 and below 1, it is a sample."""
    near, far = jnp.minimum(x, _FAR), jnp.maximum(x, _FAR)
    beyond = _mirrored(near)[-1]
    quantile = -ndtri(share * jnp.where(near < 0, 1 - beyond, beyond)) - near
    # `-log(share) = hazard t + slope t^2 / 2`, with the hazard and its slope from their continued fraction.
    excess, cost = 1 / (far + 2 / (far + 3 / (far + 4 / far))), -jnp.log(share)
    hazard = far + excess
    root = 2 * cost / (hazard * (1 + jnp.sqrt(1 + 2 * cost * excess / hazard)))
    return jnp.where(x < _FAR, jnp.maximum(quantile, 0), root)


def _moments(x: Array) -> tuple[Array, Array]:
    ratio, mean, _, beyond = _mirrored(x)
    hazard = jnp.exp(-(x**2) / 2) / (_ROOT_TAU * (1 - beyond))
    return jnp.where(x < 0, hazard - x, mean), jnp.where(x < 0, 1 - hazard * (hazard - x), mean * (ratio - mean))


def _mirrored(x: Array) -> tuple[Array, Array, Array, Array]:
    """At `|x|`: the ratio `r`, the mean, the mass, and the Gaussian's probability beyond the cut."""
    x = jnp.where(x < 0, -x, x)  # whose slope at 0 is that of the side that 0 is counted to
    scale = 1 / (x + _KNEE)
    position, total = 1 - 2 * _KNEE * scale, jnp.zeros_like(x)
    for coefficient in _polynomial(24 if x.dtype == jnp.float64 else 12):
        total = total * position + coefficient
    ratio = scale * total
    mean = 1 / (x + ratio)
    mass = 1 / (x + mean)
    return ratio, mean, mass, mass * jnp.exp(-(x**2) / 2) / _ROOT_TAU


@functools.cache
def _polynomial(degree: int) -> list[float]:
    """`(x + knee) r(x)` in falling powers of `(x - knee) / (x + knee)`. Degree 12 is right to 1e-7, and 24 to 1e-13."""

    def scaled_ratio(position: np.ndarray) -> np.ndarray:
        x = _KNEE * (1 + position) / (1 - position)
        fraction = functools.reduce(lambda rest, n: n / (x + rest), range(1000, 1, -1), np.zeros_like(x))  # Laplace's
        direct = 1 / (2 / (_ROOT_TAU * special.erfcx(x / math.sqrt(2))) - x) - x
        return (x + _KNEE) * np.where(x < 1, direct, fraction)

    fitted = np.polynomial.Chebyshev.interpolate(scaled_ratio, degree)
    return np.polynomial.chebyshev.cheb2poly(fitted.coef)[::-1].tolist()
