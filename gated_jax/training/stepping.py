"""The compiled part of training: many steps in one call, for one model or for a population."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax._types import Key, Tree, is_key
from gated_jax.training.batches import Draw, checksum
from gated_jax.training.learner import Learner, State, Sweep

Totals = dict[str, Array]

_DRAWN_AT_ONCE = 50  # keys and batches: drawing those of one step costs as much as a small model's step

_SMALL_MATRIX, _SMALL_BATCH = 2**17, 2**12


@dataclasses.dataclass(frozen=True)
class _Fixed:
    """The sweep over nothing."""

    learner: Learner

    def __call__(self) -> Learner:
        return self.learner


class Stepper:
    """Applies a learner to one model or, where `key` is a vector of keys, to that many."""

    def __init__(self, key: Key, learner: Learner | Sweep, draw: Draw, *, same_batches: bool) -> None:
        self.key = key if is_key(key) else jax.random.wrap_key_data(key)
        sweep = learner if isinstance(learner, Sweep) else Sweep(_Fixed(learner), {})
        self._make, self.values = sweep.make, sweep.values
        self._draw, self._same_batches = draw, same_batches and self.key.ndim == 1
        self._compiled: Callable | None = None
        if self.key.ndim > 1:
            raise ValueError(f"`key` must be one key or a vector of keys, not an array of shape {self.key.shape}")
        for name, value in self.values.items():
            if not self.key.ndim or value.shape[:1] != self.key.shape:
                raise ValueError(f"a sweep needs one key for each value of `{name}`: use jax.random.split")

    def identity(self) -> dict[str, int | None]:
        """What can be checked of the key and the learner when a run resumes."""
        return {
            "the random key's checksum": checksum(self.key),
            "the sweep's checksum": checksum(self.values),
            "same_batches": self._same_batches or None,
        }

    def init(self, params: Tree) -> State:
        """The state before the first step."""
        if self.key.ndim and any(np.shape(leaf)[:1] != self.key.shape for leaf in jax.tree.leaves(params)):
            raise ValueError(f"{len(self.key)} keys need `params` for {len(self.key)} members: use jax.vmap(init)")
        return _init(self._make, self.key, self.values, params)

    def advance(self, state: State, start: int, stop: int, operand: Tree) -> tuple[State, Totals]:
        """The state after steps `start` to `stop`, and each metric summed over them."""
        # On a CPU one program runs chunks of any length, so a resumed run rounds as an unbroken one does. Elsewhere a
        # loop of unknown length waits for the host at every step, so each length gets a program of its own.
        length = None if jax.default_backend() == "cpu" else stop - start
        self._compiled = self._compiled or _compiled(_library_work(self._draw, state.params, operand))
        batch_key = self.key[0] if self._same_batches else None
        return self._compiled(
            self._make, self._draw, length, self.key, batch_key, self.values, state, start, stop, operand
        )


@functools.partial(jax.jit, static_argnums=0)
def _init(make: Callable[..., Learner], key: Key, values: Tree, params: Tree) -> State:
    def member(values: Tree, params: Tree) -> State:
        return _strongly_typed(make(**values).init(_strongly_typed(params)))

    return _each_member(member, key)(values, params)


def _advance(
    make: Callable[..., Learner],
    draw: Draw,
    length: int | None,
    key: Key,
    common_key: Key | None,
    values: Tree,
    state: State,
    start: Array,
    stop: Array,
    operand: Tree,
) -> tuple[State, Totals]:
    def one(key: Key, values: Tree, state: State) -> tuple[State, Totals]:
        def randomness(index: Array) -> tuple[Key, Tree]:
            batch_key, step_key = jax.random.split(jax.random.fold_in(key, index))
            if common_key is not None:
                batch_key = jax.random.split(jax.random.fold_in(common_key, index))[0]
            return step_key, draw.ticket(batch_key, operand)

        @jax.jit  # so that `eval_shape` and the loop share one trace
        def step(state: State, step_key: Key, ticket: Tree) -> tuple[State, Totals]:
            state, metrics = make(**values).step(step_key, state, draw.batch(ticket, operand))
            return state, {name: jnp.asarray(value, float) for name, value in metrics.items()}

        def body(carried: tuple[State, Totals], random: tuple[Key, Tree]) -> tuple[State, Totals]:
            state, metrics = step(carried[0], *random)
            return state, jax.tree.map(jnp.add, carried[1], metrics)

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state, *randomness(start))[1])
        if "loss" not in zeros or any(total.ndim for total in zeros.values()):
            raise ValueError("a learner's step must return scalar metrics, with `loss` among them")

        def block(index: Array, carried: tuple[State, Totals]) -> tuple[State, Totals]:
            first = start + index * _DRAWN_AT_ONCE
            drawn = jax.vmap(randomness)(first + jnp.arange(_DRAWN_AT_ONCE))
            count = jnp.minimum(stop - first, _DRAWN_AT_ONCE)
            return jax.lax.fori_loop(0, count, lambda i, carried: body(carried, member(drawn, i)), carried)

        if length is None:
            return jax.lax.fori_loop(0, -((start - stop) // _DRAWN_AT_ONCE), block, (state, zeros))
        drawn = jax.vmap(randomness)(start + jnp.arange(length))
        return jax.lax.scan(lambda *each: (body(*each), None), (state, zeros), drawn)[0]

    return _each_member(one, key)(key, values, state)


def _library_work(draw: Draw, params: Tree, operand: Tree) -> str | None:
    """What XLA should leave to YNNPACK on a CPU, if not both products and sums.

    XLA's own products make a small step 10-30% faster, and its own sums make one on sequences up to twice as fast. The
    option is experimental, so only the releases on which that was measured get it.
    """
    if jax.default_backend() != "cpu" or jax.__version_info__ >= (0, 13):
        return None
    batch = jax.tree.leaves(_some_batch.eval_shape(draw, operand))
    flat = max((leaf.ndim for leaf in batch if jnp.issubdtype(leaf.dtype, jnp.floating)), default=0) == 2
    if not flat and sum(leaf.size for leaf in batch) > _SMALL_BATCH:
        return "DOT"
    return "REDUCE" if all(leaf.size <= _SMALL_MATRIX for leaf in jax.tree.leaves(params)) else None


@functools.partial(jax.jit, static_argnums=0)
def _some_batch(draw: Draw, operand: Tree) -> Tree:
    return draw.batch(draw.ticket(jax.random.key(0), operand), operand)


@functools.cache
def _compiled(library_work: str | None) -> Callable:
    options = {"xla_cpu_experimental_ynn_fusion_type": f"LIBRARY_FUSION_TYPE_{library_work}"} if library_work else None
    return jax.jit(_advance, static_argnums=(0, 1, 2), compiler_options=options)


@jax.jit
def keep_finite(healthy: Array, old: State, new: State, loss: Array) -> tuple[Array, State]:
    """Which members are still finite, and the state with every other member put back as it was."""

    def member(healthy: Array, old: State, new: State, loss: Array) -> tuple[Array, State]:
        for leaf in (loss, *jax.tree.leaves(new.params)):
            healthy &= is_key(leaf) or jnp.isfinite(leaf).all()
        return healthy, jax.tree.map(functools.partial(jax.lax.select, healthy), new, old)

    return _each_member(member, healthy)(healthy, old, new, loss)


def member(population: Tree, index: int | np.integer | Array) -> Tree:
    """One member of a population's parameters."""
    return jax.tree.map(lambda leaf: leaf[index], population)


def _each_member(function: Callable, one_per_member: Array) -> Callable:
    return jax.vmap(function, axis_size=len(one_per_member)) if one_per_member.ndim else function


def _strongly_typed(tree: Tree) -> Tree:
    """A weakly typed leaf would come back strong from the first step, which would then compile a second time."""
    return jax.tree.map(lambda leaf: leaf if is_key(leaf) else jnp.array(leaf, jax.typeof(leaf).dtype), tree)
