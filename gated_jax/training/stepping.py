"""The compiled part of training: many steps in one call, for one model or for a population."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from gated_jax._checks import faults_reported, report_fault
from gated_jax._kernels import lacks_bfloat16, step_options
from gated_jax._sharding import split_rows
from gated_jax._types import Key, Tree, is_key
from gated_jax.training.batches import Source, Span, keys_of_step
from gated_jax.training.devices import Devices, gathered, split_members
from gated_jax.training.learner import Learner, State, Sweep
from gated_jax.training.variables import check_unshared

Totals = dict[str, Array]

_DRAWN_AT_ONCE = 50  # keys and batches: drawing those of one step costs as much as a small model's step

_PROGRAMS_KEPT = 32  # each holds hundreds of memory maps, and a process that runs out of those crashes


@dataclasses.dataclass(frozen=True)
class _Fixed:
    """The sweep over nothing."""

    learner: Learner

    def __call__(self) -> Learner:
        return self.learner


class _Program(NamedTuple):
    """What a compiled call is specialised to."""

    make: Callable[..., Learner]
    source: Any
    length: int | None
    mixed_precision: bool
    options: tuple[tuple[str, str], ...]


class Stepper:
    """Applies a learner to one model or, where `key` is a vector of keys, to that many."""

    def __init__(
        self, key: Key, learner: Learner | Sweep, *, same_batches: bool, mixed_precision: bool, mesh: Mesh | None
    ) -> None:
        self.key = key if is_key(key) else jax.random.wrap_key_data(key)
        if self.key.ndim > 1:
            raise ValueError(f"`key` must be one key or a vector of keys, not an array of shape {self.key.shape}")
        self._keys = _threefry(self.key)
        sweep = learner if isinstance(learner, Sweep) else Sweep(_Fixed(learner), {})
        self._make, self.values = sweep.make, sweep.values
        # Learners that differ in `init` alone, such as the phases of a recipe, share their compiled steps.
        self._make_step = learner.make if isinstance(learner, Sweep) else _Fixed(Learner(State, learner.step))
        self._mixed_precision = mixed_precision and _has_bfloat16()
        self.same_batches = same_batches and self.key.ndim == 1
        self.batch_key = self._keys[0] if self.same_batches else self._keys
        self.devices = Devices.of(mesh, population=self.key.ndim > 0)
        self._program: _Program | None = None
        self._suspect: Span | None = None
        for name, value in self.values.items():
            if not self.key.ndim or value.shape[:1] != self.key.shape:
                raise ValueError(f"a sweep needs one key for each value of `{name}`: use jax.random.split")

    def init(self, params: Tree) -> State:
        """The state before the first step."""
        check_unshared(params)
        if self.key.ndim and any(np.shape(leaf)[:1] != self.key.shape for leaf in jax.tree.leaves(params)):
            raise ValueError(f"{len(self.key)} keys need `params` for {len(self.key)} members: use jax.vmap(init)")
        return _compiled_init(self._make)(*self.devices.local((self._keys, self.values, params)))

    def traced(self, params: Tree, state: State, batch: Tree) -> list[tuple[Any, int]]:
        """The jaxprs of the learner's `init` and `step`, each with how many of its first results are the state."""
        arguments = self.devices.local((self._keys, self.values, params))
        one = jax.eval_shape(lambda tree: self._member(tree, 0), (self.values, self._keys, state))
        programs = _compiled_init(self._make).trace(*arguments), _compiled_step(self._make_step).trace(*one, batch)
        return [(program.jaxpr, len(jax.tree.leaves(state))) for program in programs]

    def advance(
        self, state: State, active: np.ndarray, source: Source, start: int, stop: int
    ) -> tuple[int, State, list[Totals]]:
        """Takes the steps up to `stop` that there are batches for: the step reached, the state, each call's totals."""
        common_key = self.batch_key if self.same_batches else None
        totals: list[Totals] = []
        for span in source.spans(start, stop):
            first, start, block = span
            if self._program is None:
                options = tuple(step_options(state.params, block.shapes()).items())
                form = jax.tree.structure(block)
                self._program = _Program(self._make_step, form, None, self._mixed_precision, options)
            # On a CPU one program runs any number of steps, so a resumed run rounds as an unbroken one does. Elsewhere
            # a loop of unknown length waits for the host at every step, so the few lengths of a chunk get one each.
            length = None if jax.default_backend() == "cpu" or source.in_blocks else start - first
            arrays = self.devices.everywhere((self._keys, common_key, self.values, state, block))
            with self.devices.active():
                state, total = _compiled(self._program._replace(length=length))(first, start, *arrays)
            # Waiting for the call before this one lets the host read one block ahead, and no further.
            if not totals or (np.isfinite(self.devices.local(totals[-1]["loss"])) | ~active).all():
                self._suspect = span
            totals.append(total)
        return start, self.devices.local(state), self.devices.local(totals)

    def fault_in_data(self, state: State, index: int) -> str | None:
        """Why a member's loss stopped being finite in the last `advance`, if its batches show it. It compiles anew."""
        assert self._program and self._suspect
        (first, last, block), common_key = self._suspect, self.batch_key if self.same_batches else None
        key, values, state = self._member((self._keys, self.values, state), index)
        with faults_reported() as faults:
            again = jax.jit(functools.partial(_advance, self._program))
            jax.block_until_ready(again(first, last, key, common_key, values, state, self.devices.local(block)))
        return faults[0] if faults else None

    def _member(self, tree: Tree, index: int) -> Tree:
        return member(tree, index) if self.key.ndim else tree


def _threefry(key: Key) -> Key:
    """Under `vmap` other kinds of key, such as `rbg`, draw from the first key alone, and batches would not repeat."""
    if jax.random.key_impl(key) == "threefry2x32":
        return key

    def converted(words: Array) -> Key:
        return functools.reduce(jax.random.fold_in, words, jax.random.key(0, impl="threefry2x32"))

    return _each_member(converted, key)(jax.random.key_data(key))


def _has_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if too_old := lacks_bfloat16(device):
        warnings.warn(f"a {device.device_kind} has no bfloat16 products, so mixed precision is off", stacklevel=4)
    return not too_old


@functools.lru_cache(_PROGRAMS_KEPT)
def _compiled_init(make: Callable[..., Learner]) -> Any:
    def member(values: Tree, params: Tree) -> State:
        return _strongly_typed(make(**values).init(_strongly_typed(params)))

    return jax.jit(lambda key, values, params: _each_member(member, key)(values, params))


@functools.lru_cache(_PROGRAMS_KEPT)
def _compiled_step(make: Callable[..., Learner]) -> Any:
    """One member's step. It is jitted so that all who need it share one trace."""

    def not_finite(name: str, array: np.ndarray) -> str | None:
        value = "NaN" if np.isnan(array).any() else "an infinite value" if np.isinf(array).any() else None
        return value and f"`data{name}` holds {value}"

    def step(values: Tree, key: Key, state: State, batch: Tree) -> tuple[State, Totals]:
        for path, leaf in jax.tree.leaves_with_path(batch):
            if jnp.issubdtype(leaf.dtype, jnp.floating):
                report_fault(functools.partial(not_finite, jax.tree_util.keystr(path)), leaf)
        state, metrics = make(**values).step(key, state, batch)
        return state, {name: jnp.asarray(value, float) for name, value in metrics.items()}

    return jax.jit(step)


def _advance(
    program: _Program,
    start: Array,
    stop: Array,
    key: Key,
    common_key: Key | None,
    values: Tree,
    state: State,
    source: Source,
) -> tuple[State, Totals]:
    make, _, length, mixed_precision, _ = program

    def one(key: Key, values: Tree, state: State) -> tuple[State, Totals]:
        def randomness(index: Array) -> tuple[Key, Tree]:
            batch_key, step_key = keys_of_step(key, index)
            if common_key is not None:
                batch_key, _ = keys_of_step(common_key, index)
            return step_key, source.pick(batch_key, index - start)

        @jax.jit  # so that `eval_shape` and the loop share one trace
        def step(state: State, step_key: Key, picked: Tree) -> tuple[State, Totals]:
            batch = split_rows(source.batch(picked))
            with jax.default_matmul_precision("BF16_BF16_F32") if mixed_precision else contextlib.nullcontext():
                return _compiled_step(make)(values, step_key, state, batch)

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


@functools.lru_cache(_PROGRAMS_KEPT)
def _compiled(program: _Program) -> Callable:
    return jax.jit(lambda *arguments: _advance(program, *arguments), compiler_options=dict(program.options) or None)


@jax.jit
def all_finite(params: Tree, loss: Array) -> Array:
    """Whether each member's loss and parameters are finite."""
    numbers = [leaf for leaf in (loss, *jax.tree.leaves(params)) if not is_key(leaf)]
    return jnp.stack([jnp.isfinite(leaf).all(range(loss.ndim, leaf.ndim)) for leaf in numbers]).all(0)


def choose_members(chosen: np.ndarray | np.bool_, these: Tree, others: Tree) -> Tree:
    """Each member from `these` if it is chosen, and else from `others`. Where all agree, nothing is copied."""
    return these if chosen.all() else _select_members(chosen, these, others) if chosen.any() else others


@jax.jit
def _select_members(chosen: Array | np.ndarray, these: Tree, others: Tree) -> Tree:
    return jax.tree.map(functools.partial(jax.vmap(jax.lax.select), chosen), these, others)


def member(population: Tree, index: int | np.integer | Array) -> Tree:
    """Selects one member of a population, such as the `params` that `fit` returns for a vector of keys.

    Args:
        population: A pytree whose arrays have a leading axis of members.
        index: Which member, from 0.

    Returns:
        The same pytree without that axis: an ordinary model.
    """
    return jax.tree.map(lambda leaf: leaf[index], population)


def _each_member(function: Callable, one_per_member: Array) -> Callable:
    return jax.vmap(function, axis_size=len(one_per_member)) if one_per_member.ndim else function


def _strongly_typed(tree: Tree) -> Tree:
    """A weakly typed leaf would come back strong from the first step, which would then compile a second time."""
    return jax.tree.map(lambda leaf: leaf if is_key(leaf) else jnp.array(leaf, jax.typeof(leaf).dtype), tree)
