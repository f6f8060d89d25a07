"""How a compiled step gets its batch from the operand of its call. Equal draws compile once."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from gated_jax._types import Key, Tree


def keys_of_step(key: Key, index: Array) -> tuple[Key, Key]:
    """The key of a step's batch, and that of its noise."""
    batch_key, step_key = jax.random.split(jax.random.fold_in(key, index))
    return batch_key, step_key


@dataclasses.dataclass(frozen=True)
class Draw:
    """The operand is a stack of batches, to be taken in turn.

    A ticket says which batch a step gets. It is small, so those of many steps can be made at once.
    """

    def ticket(self, key: Key, place: Array | int, operand: Tree) -> Tree:
        """For the step at `place` in its call."""
        return jnp.asarray(place, jnp.int32)

    def batch(self, ticket: Tree, operand: Tree) -> Tree:
        return jax.tree.map(lambda array: array.at[ticket].get(mode="promise_in_bounds"), operand)


@dataclasses.dataclass(frozen=True)
class Whole(Draw):
    """The operand is the batch of every step."""

    def batch(self, ticket: Tree, operand: Tree) -> Tree:
        return operand


@dataclasses.dataclass(frozen=True)
class Rows(Draw):
    """The operand has `count` rows to draw from."""

    count: int
    batch_size: int

    def ticket(self, key: Key, place: Array | int, operand: Tree) -> Tree:
        return jax.random.randint(key, (self.batch_size,), 0, self.count)


@dataclasses.dataclass(frozen=True)
class Fetched(Draw):
    """The operand has only the rows that this call will draw, after their sorted numbers."""

    rows: Rows

    def ticket(self, key: Key, place: Array | int, operand: Tree) -> Tree:
        return jnp.searchsorted(operand[0], self.rows.ticket(key, place, None))

    def batch(self, ticket: Tree, operand: Tree) -> Tree:
        return super().batch(ticket, operand[1])


@dataclasses.dataclass(frozen=True)
class Generated(Draw):
    """The batch is a function of a key."""

    generate: Callable[[Key], Tree]

    def ticket(self, key: Key, place: Array | int, operand: Tree) -> Tree:
        return key

    def batch(self, ticket: Tree, operand: Tree) -> Tree:
        return self.generate(ticket)
