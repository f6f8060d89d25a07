"""Partial differential equations with known solutions, as least-squares problems over a tanh network's weights."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import qmc

from gated_jax import layers

Field = Callable[[jax.Array], jax.Array]  # from one point to one value

_VISCOSITY = 0.1 / np.pi


class Equation(NamedTuple):
    """`defect(u, point)` is 0 in the unit cube. The solution is given on its `faces`, each an axis and a side."""

    sizes: tuple[int, ...]
    defect: Callable[[Field, jax.Array], jax.Array]
    solution: Field
    faces: tuple[tuple[int, int], ...]
    inner: int
    edge: int

    def init(self, seed: int) -> tuple[layers.Linear, ...]:
        keys = jax.random.split(jax.random.key(seed), len(self.sizes) - 1)
        return tuple(map(layers.linear, keys, self.sizes, self.sizes[1:]))

    def points(self, seed: int) -> dict[str, jax.Array]:
        """Halton's, scrambled."""
        inner, *edges = (qmc.Halton(self.sizes[0], seed=100 * seed + index) for index in range(1 + len(self.faces)))
        on_faces = [
            jnp.asarray(each.random(self.edge)).at[:, axis].set(side)
            for each, (axis, side) in zip(edges, self.faces, strict=True)
        ]
        return {"inner": jnp.asarray(inner.random(self.inner)), "edge": jnp.concatenate(on_faces)}

    def residuals(self) -> dict[str, Callable[..., jax.Array]]:
        def inner(key: Any, network: Any, points: jax.Array) -> jax.Array:
            return jax.vmap(functools.partial(self.defect, functools.partial(field, network)))(points)

        def edge(key: Any, network: Any, points: jax.Array) -> jax.Array:
            return field(network, points) - jax.vmap(self.solution)(points)

        return {"inner": inner, "edge": edge}

    def error(self, network: Any) -> float:
        """The relative L2 error, at 10,000 points that training never has."""
        points, truth = _test_points(self.solution, self.sizes[0])
        return float(jnp.linalg.norm(jax.jit(field)(network, points) - truth) / jnp.linalg.norm(truth))


@functools.cache
def _test_points(solution: Field, dimensions: int) -> tuple[jax.Array, jax.Array]:
    points = jnp.asarray(np.random.default_rng(2023).random((10_000, dimensions)))
    return points, jax.vmap(solution)(points)


def field(network: Any, x: jax.Array) -> jax.Array:
    x = 2 * x - 1
    for layer in network[:-1]:
        x = jnp.tanh(layer(x))
    return network[-1](x)[..., 0]


def _derivatives(u: Field, point: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    """The first and the second, along an axis."""
    along = (jnp.eye(len(point))[axis],)
    return jax.jvp(lambda at: jax.jvp(u, (at,), along)[1], (point,), along)


def _poisson(solution: Field, eigenvalue: float) -> Callable[[Field, jax.Array], jax.Array]:
    return lambda u, x: sum(_derivatives(u, x, axis)[1] for axis in range(len(x))) + eigenvalue * solution(x)


def _sines(x: jax.Array) -> jax.Array:
    return jnp.sin(jnp.pi * x)


def _product(x: jax.Array) -> jax.Array:
    return _sines(x).prod()


def _sum(x: jax.Array) -> jax.Array:
    return _sines(x).sum()


def _all_faces(dimensions: int) -> tuple[tuple[int, int], ...]:
    return tuple((axis, side) for axis in range(dimensions) for side in (0, 1))


def _burgers(u: Field, x: jax.Array) -> jax.Array:
    """Time is the first axis, and the second spans -1 to 1."""
    slope, bend = _derivatives(u, x, 1)
    return _derivatives(u, x, 0)[0] + u(x) * slope / 2 - _VISCOSITY * bend / 4


def _cole_hopf(x: jax.Array) -> jax.Array:
    """The solution from `-sin(pi x)`, by Gauss-Hermite quadrature (Basdevant et al. 1986)."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    angles = jnp.pi * (2 * x[1] - 1 - jnp.sqrt(4 * _VISCOSITY * x[0]) * nodes)
    return -jnp.sin(angles) @ jax.nn.softmax(np.log(weights) - jnp.cos(angles) / (2 * np.pi * _VISCOSITY))


EQUATIONS = {
    "Poisson": Equation((2, 64, 1), _poisson(_product, 2 * np.pi**2), _product, _all_faces(2), 900, 30),
    "Heat": Equation(
        (2, 64, 1),
        lambda u, x: _derivatives(u, x, 0)[0] - _derivatives(u, x, 1)[1] / 4,
        lambda x: jnp.exp(-(jnp.pi**2) * x[0] / 4) * _sines(x[1]),
        ((0, 0), (1, 0), (1, 1)),
        900,
        40,
    ),
    "Poisson in five dimensions": Equation((5, 64, 1), _poisson(_sum, np.pi**2), _sum, _all_faces(5), 1500, 50),
    "Burgers": Equation((2, *[26] * 4, 1), _burgers, _cole_hopf, ((0, 0), (1, 0), (1, 1)), 1500, 60),
}
