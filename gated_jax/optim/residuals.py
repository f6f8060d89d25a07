"""A least-squares problem as one vector of residuals, a function of one vector of weights."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from gated_jax._checks import report_fault, row_count
from gated_jax._types import Key, Tree
from gated_jax.optim.chunks import chunked_mean, shape_for_one_row
from gated_jax.optim.trust import Whole, called

Residual = Callable[[Key, Tree, Tree], Array]

_FEW_WEIGHTS, _MOST_CHUNK_VALUES = 32, 2**23


@dataclasses.dataclass(frozen=True)
class Group:
    """Rows with one residual function, divided by the root of their number so that squares sum to a mean.

    With `by_row`, each row is a call of its own with its own key. A Jacobian then costs about one gradient, where
    otherwise it costs one for each weight or residual.
    """

    function: Callable[[Key, Array, Tree], Array]
    key: Key
    rows: Tree
    shape: tuple[int, ...]
    by_row: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __call__(self, flat: Array) -> Array:
        if self.by_row:
            return jax.vmap(self._row, (None, 0))(flat, self._keyed).ravel()
        return self._scaled(self.function(self.key, flat, self.rows))

    def jacobian(self, flat: Array) -> Array:
        """`(residuals, weights)`."""
        if self.by_row:
            return self._rows_jacobian(flat, self._keyed)
        return (jax.jacfwd if len(flat) <= self.size else jax.jacrev)(self)(flat)

    def gram(self, flat: Array) -> Array:
        """`J'J`, from a chunk of rows at a time."""
        if not self.by_row:
            return (jacobian := self.jacobian(flat)).T @ jacobian

        def mean(_: Key, chunk: Tree) -> Array:
            return (jacobian := self._rows_jacobian(flat, chunk)).T @ jacobian * (self.shape[0] / len(chunk[0]))

        rows = max(_MOST_CHUNK_VALUES // (len(flat) * math.prod(self.shape[1:])), 1)
        return chunked_mean(mean, self.key, self._keyed, rows)

    def is_coupled(self, flat: Array) -> Array:
        """Whether rows that were taken to be independent give other residuals together, and not because of noise."""
        if not self.by_row:
            return jnp.array(False)
        one, other = jax.vmap(lambda key: self._scaled(self.function(key, flat, self.rows)))(jax.random.split(self.key))
        return (one == other).all() & (jnp.linalg.norm(one - self(flat)) > 0.01 * jnp.linalg.norm(one) + 1e-4)

    @property
    def _keyed(self) -> Tree:
        return jax.random.split(self.key, self.shape[0]), self.rows

    def _row(self, flat: Array, keyed: Tree) -> Array:
        key, row = keyed
        return self._scaled(self.function(key, flat, jax.tree.map(lambda leaf: leaf[None], row)))

    def _rows_jacobian(self, flat: Array, keyed: Tree) -> Array:
        return jax.vmap(jax.jacrev(self._row), (None, 0))(flat, keyed).reshape(-1, len(flat))

    def _scaled(self, residuals: Array) -> Array:
        return residuals.ravel() / math.sqrt(self.shape[0])


@dataclasses.dataclass(frozen=True)
class Residuals:
    """All the groups, end to end."""

    groups: list[Group]

    @classmethod
    def of(
        cls,
        residual: Residual | Mapping[str, Residual],
        key: Key,
        weights: Tree,
        whole: Whole,
        batch: Tree,
        coupled: bool,
    ) -> "Residuals":
        if not isinstance(residual, Mapping):
            residual, batch = {"": residual}, {"": batch}
        elif not isinstance(batch, Mapping) or set(batch) != set(residual):
            raise ValueError(f"the batch must be a dict with the residuals' names: {', '.join(sorted(residual))}")
        flat, unravel = ravel_pytree(weights)

        def group(name: str, key: Key) -> Group:
            @jax.jit  # one trace serves every use
            def function(key: Key, flat: Array, rows: Tree) -> Array:
                found = called(lambda params: residual[name](key, params, rows), whole, unravel(flat))
                if jnp.iscomplexobj(found) or not jnp.ndim(found) or not jnp.size(found):
                    raise ValueError(
                        f"a residual must be real, with a leading entry for each row, not {jax.typeof(found)}"
                    )
                return jnp.asarray(found, flat.dtype)

            def shape_for(rows: Tree) -> tuple[int, ...]:
                return function.eval_shape(key, flat, rows).shape

            shape = shape_for(rows := batch[name])
            return Group(
                function, key, rows, shape, not coupled and len(flat) > _FEW_WEIGHTS and _splits(shape_for, rows)
            )

        return cls([*map(group, sorted(residual), jax.random.split(key, len(residual)))])

    @property
    def size(self) -> int:
        return sum(group.size for group in self.groups)

    def __call__(self, flat: Array) -> Array:
        return jnp.concatenate([group(flat) for group in self.groups])

    def loss(self, flat: Array) -> Array:
        return jnp.square(self(flat)).sum() / 2

    def jacobian(self, flat: Array) -> Array:
        return jnp.concatenate([group.jacobian(flat) for group in self.groups])

    def gram(self, flat: Array) -> Array:
        return functools.reduce(jnp.add, (group.gram(flat) for group in self.groups))

    def are_coupled(self, flat: Array) -> Array:
        found = jnp.array([group.is_coupled(flat) for group in self.groups]).any()
        message = "a row's residual depends on the other rows, so give `least_squares` `coupled=True`"
        report_fault(lambda coupled: message if coupled.any() else None, found)
        return found


def _splits(shape_for: Callable[[Tree], tuple[int, ...]], rows: Tree) -> bool:
    """Whether one row alone gives one entry of the whole's shape."""
    one = shape_for_one_row(shape_for, rows)
    return one is not None and one[0] == 1 and shape_for(rows) == (row_count("a batch", rows), *one[1:])
