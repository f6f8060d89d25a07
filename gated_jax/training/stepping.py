"""The compiled part of training: many steps in one call, for one model or for a population."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from gated_jax._sharding import split_rows
from gated_jax._types import Key, Tree, is_key
from gated_jax.training.batches import Source
from gated_jax.training.checksum import checksum
from gated_jax.training.devices import Devices, gathered, split_members
from gated_jax.training.draws import Draw, keys_of_step
from gated_jax.training.learner import Learner, State, Sweep

Totals = dict[str, Array]

_DRAWN_AT_ONCE = 50  # keys and batches: drawing those of one step costs as much as a small model's step

_PROGRAMS_KEPT = 32  # each holds hundreds of memory maps, and a process that runs out of those crashes
_SMALL_MATRIX, _SMALL_BATCH, _FEW_FRAMES = 2**17, 2**12, 8


@dataclasses.dataclass(frozen=True)
class _Fixed:
    """The sweep over nothing."""

    learner: Learner

    def __call__(self) -> Learner:
        return self.learner


class _Program(NamedTuple):
    """What a compiled call is specialised to."""

    make: Callable[..., Learner]
    draw: Draw
    length: int | None
    mixed_precision: bool
    library_work: str | None


class Stepper:
    """Applies a learner to one model or, where `key` is a vector of keys, to that many."""

    def __init__(
        self, key: Key, learner: Learner | Sweep, *, same_batches: bool, mixed_precision: bool, mesh: Mesh | None
    ) -> None:
        self.key = key if is_key(key) else jax.random.wrap_key_data(key)
        sweep = learner if isinstance(learner, Sweep) else Sweep(_Fixed(learner), {})
        self._make, self.values, self._mixed_precision = sweep.make, sweep.values, mixed_precision
        self._same_batches = same_batches and self.key.ndim == 1
        self.batch_key = self.key[0] if self._same_batches else self.key
        self.devices = Devices.of(mesh, population=self.key.ndim > 0)
        self._program: _Program | None = None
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
        return _compiled_init(self._make)(*self.devices.local((self.key, self.values, params)))

    def advance(self, state: State, source: Source, start: int, stop: int) -> tuple[int, State, list[Totals]]:
        """Takes the steps up to `stop` that there are batches for: the step reached, the state, each call's totals."""
        common_key = self.batch_key if self._same_batches else None
        totals: list[Totals] = []
        for first, last, operand in source.spans(start, stop):
            if self._program is None:
                work = _library_work(source.draw, state.params, operand)
                self._program = _Program(self._make, source.draw, None, self._mixed_precision, work)
            # On a CPU one program runs any number of steps, so a resumed run rounds as an unbroken one does. Elsewhere
            # a loop of unknown length waits for the host at every step, so the few lengths of a chunk get one each.
            length = None if jax.default_backend() == "cpu" or source.in_blocks else last - first
            arrays = self.devices.everywhere((self.key, common_key, self.values, state, operand))
            with self.devices.active():
                state, total = _compiled(self._program._replace(length=length))(first, last, *arrays)
            jax.block_until_ready(totals[-1:])  # so that the host reads one block ahead, and no further
            start = last
            totals.append(total)
        return start, self.devices.local(state), self.devices.local(totals)


@functools.lru_cache(_PROGRAMS_KEPT)
def _compiled_init(make: Callable[..., Learner]) -> Callable[[Key, Tree, Tree], State]:
    def member(values: Tree, params: Tree) -> State:
        return _strongly_typed(make(**values).init(_strongly_typed(params)))

    return jax.jit(lambda key, values, params: _each_member(member, key)(values, params))


def _advance(
    program: _Program,
    start: Array,
    stop: Array,
    key: Key,
    common_key: Key | None,
    values: Tree,
    state: State,
    operand: Tree,
) -> tuple[State, Totals]:
    make, draw, length, mixed_precision, _ = program

    def one(key: Key, values: Tree, state: State) -> tuple[State, Totals]:
        def randomness(index: Array) -> tuple[Key, Tree]:
            batch_key, step_key = keys_of_step(key, index)
            if common_key is not None:
                batch_key, _ = keys_of_step(common_key, index)
            return step_key, draw.ticket(batch_key, index - start, operand)

        @jax.jit  # so that `eval_shape` and the loop share one trace
        def step(state: State, step_key: Key, ticket: Tree) -> tuple[State, Totals]:
            batch = split_rows(draw.batch(ticket, operand))
            with jax.default_matmul_precision("BF16_BF16_F32") if mixed_precision else contextlib.nullcontext():
                state, metrics = make(**values).step(step_key, state, batch)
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

    return gathered(_each_member(one, key)(*split_members((key, values, state))))


def _library_work(draw: Draw, params: Tree, operand: Tree) -> str | None:
    """What XLA should leave to YNNPACK on a CPU, if not both products and sums.

    XLA's own products make a small step 10-30% faster, and its own sums make one on sequences up to twice as fast. The
    option is experimental, so check it when the bound on JAX is raised.
    """
    if jax.default_backend() != "cpu":
        return None
    batch = jax.tree.leaves(_some_batch.eval_shape(draw, operand))
    real = [leaf.shape for leaf in batch if jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.ndim > 1]
    flat = real and all(math.prod(shape[1:-1]) <= _FEW_FRAMES for shape in real)
    if not flat and sum(leaf.size for leaf in batch) > _SMALL_BATCH:
        return "DOT"
    return "REDUCE" if all(leaf.size <= _SMALL_MATRIX for leaf in jax.tree.leaves(params)) else None


@functools.partial(jax.jit, static_argnums=0)
def _some_batch(draw: Draw, operand: Tree) -> Tree:
    return draw.batch(draw.ticket(jax.random.key(0), 0, operand), operand)


@functools.lru_cache(_PROGRAMS_KEPT)
def _compiled(program: _Program) -> Callable:
    work = program.library_work
    options = {"xla_cpu_experimental_ynn_fusion_type": f"LIBRARY_FUSION_TYPE_{work}"} if work else None
    return jax.jit(lambda *arguments: _advance(program, *arguments), compiler_options=options)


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
