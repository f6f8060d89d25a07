"""`fit`: the one training loop."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from gated_jax._types import Key, Tree
from gated_jax.errors import DivergedError
from gated_jax.training.batches import Source, source_of
from gated_jax.training.checkpoints import locked
from gated_jax.training.checksum import checksum
from gated_jax.training.history import Record, to_record
from gated_jax.training.journal import Journal, Position
from gated_jax.training.learner import Learner, State, Sweep
from gated_jax.training.progress import progress_bar
from gated_jax.training.stepping import Stepper, keep_finite, member

Evaluate = Callable[[Tree], Mapping[str, Any]]
Callback = Callable[[Record, Tree], object]


class Result(NamedTuple):
    """What `fit` returns. For a population, the arrays in `params` and `state` have a leading axis of members.

    Attributes:
        params: The trained parameters.
        state: The learner's whole state.
        history: A record for each chunk of steps, from step 0 even in a resumed run.
        step: The number of steps taken.
        diverged: For each member of a population, whether it stopped early.
    """

    params: Tree
    state: State
    history: list[Record]
    step: int
    diverged: np.ndarray


def fit(
    key: Key,
    learner: Learner | Sweep,
    params: Tree,
    data: Any,
    *,
    steps: int,
    batch_size: int | None = None,
    same_batches: bool = False,
    log_every: int = 100,
    evaluate: Evaluate | None = None,
    evaluate_every: int | None = None,
    callbacks: Sequence[Callback] = (),
    directory: str | os.PathLike[str] | None = None,
    spec: Mapping[str, Any] | None = None,
    save_seconds: float = 60.0,
    mesh: Mesh | None = None,
    mixed_precision: bool = False,
    progress: bool = True,
) -> Result:
    """Trains one model or a population. The batch and the noise of step `i` come from `fold_in(key, i)`.

    Args:
        key: One key, or a vector of keys to train a population of that size.
        learner: From `gradient`, or from `sweep` to vary hyperparameters over a population.
        params: Any pytree. For a population each array has a leading axis of members, as `jax.vmap(init)` gives.
        data: With `batch_size`, a pytree of arrays with one example a row; memory-mapped ones stay on disk. Or a
            function `key -> batch`, which is compiled into the step. Or any iterable of batches, which is passed over
            again when it ends. A resumed run skips the batches that it has seen, so give it the iterable from its
            start.
        steps: The total, counting those that `directory` already holds.
        batch_size: Rows drawn at each step, with replacement. Data with no more rows than this is used whole.
            The rows of an iterable other than a list are regrouped to this number, so no short batch is compiled for.
        same_batches: Whether a population's members all get the first one's batches. That is faster where a batch is
            large beside the model, and compares settings more fairly.
        log_every: Steps in a chunk. Each chunk adds a record of its mean metrics.
        evaluate: `params -> {name: number}`, run outside the compiled step, on one member at a time.
            Its names must differ from those of the training metrics.
        evaluate_every: Steps between evaluations, by default `log_every`. There is always one at the end.
        callbacks: Each is called with every record and the parameters. To end the run, raise `StopIteration`.
        directory: Where to keep `history.jsonl` and checkpoints. A run that is there is resumed.
        spec: JSON to keep with the checkpoints, such as the learner's settings. A resume with another is refused, as is
            one with another key, form of model, batch size, sweep or array of data.
        save_seconds: Time between checkpoints. There is also one at the end, and one on an error or Ctrl-C.
        mesh: Devices to split each batch over, or a population. With several processes, all make the same call, and
            the first one reads and writes `directory`.
        mixed_precision: Whether matrix products round their operands to bfloat16. Sums and parameters stay float32.
        progress: Whether to show a bar, in a terminal or a notebook.

    Raises:
        DivergedError: The loss or the parameters stopped being finite. In a population such a member stops alone, as
            it was before that chunk, and only the loss of all members is an error.
        RunError: `directory` holds another run, is in use, or cannot be written.
    """
    evaluate_every = log_every if evaluate_every is None else evaluate_every
    if steps < 0 or min(log_every, evaluate_every) < 1:
        raise ValueError("`steps` cannot be negative, and `log_every` and `evaluate_every` must be at least 1")
    with contextlib.ExitStack() as stack:
        if mesh is not None:
            stack.enter_context(jax.set_mesh(None))  # a caller's own mesh would claim the arrays between chunks
        stepper = Stepper(key, learner, same_batches=same_batches, mixed_precision=mixed_precision, mesh=mesh)
        devices = stepper.devices
        source = source_of(data, batch_size, stepper.batch_key, devices)
        if devices.several_processes:
            plan = [steps, log_every, evaluate_every]
            devices.check_alike(key=stepper.identity(), data=source.identity(), params=checksum(params), steps=plan)
        position = Position(0, stepper.init(params), jnp.ones(stepper.key.shape, bool))
        history: list[Record] = []
        journal = None
        with devices.failing_together():
            if directory is not None and devices.leads:
                stack.enter_context(locked(Path(directory)))
                journal = Journal(Path(directory), spec or {}, stepper.identity() | source.identity(), save_seconds)
                position, history = journal.resume(position, steps)
        arrays, (first, history) = devices.from_leader(position[1:], [position.step, history])
        position = Position(first, *arrays)
        show = stack.enter_context(progress_bar(first, steps, show=progress and devices.leads))
        try:
            while position.step < steps:
                stop = min(steps, *(every * (position.step // every + 1) for every in (log_every, evaluate_every)))
                advanced, metrics = _chunk(stepper, source, position, stop)
                if advanced.step == position.step:
                    warnings.warn(f"the data ran out after {position.step} of {steps} steps", stacklevel=2)
                    break
                _check_health(position, advanced, journal)
                record = to_record(advanced.step, metrics)
                if evaluate and (advanced.step == steps or advanced.step % evaluate_every == 0):
                    record = _evaluated(evaluate, advanced, record)
                history.append(record)
                if journal:
                    journal.append(record)
                position = advanced  # only now, so that an interrupted run saves no step that lacks its record
                if journal:
                    journal.save_if_due(position)
                show(record)
                if _stopped_by(callbacks, record, position.state.params):
                    break
            if evaluate and first < position.step < steps and position.step % evaluate_every:  # it ended early
                history[-1] = _evaluated(evaluate, position, history[-1])
                if journal:
                    journal.amend(history[-1])
        except DivergedError:
            journal = None  # the state just before a divergence is a poor one to resume from
            raise
        finally:
            if journal:
                journal.save(position)
    return Result(position.state.params, position.state, history, position.step, ~np.asarray(position.healthy))


def _chunk(stepper: Stepper, source: Source, position: Position, stop: int) -> tuple[Position, dict[str, Any]]:
    """Takes the steps up to `stop`, or as many as there are batches for, and averages their metrics."""
    step, state, totals = stepper.advance(position.state, source, position.step, stop)
    if not totals:
        return position, {}
    sums = functools.reduce(functools.partial(jax.tree.map, jnp.add), totals)
    healthy, state = keep_finite(position.healthy, position.state, state, sums["loss"])
    count = step - position.step  # the host waits only here, once all the chunk's work is queued
    means = {name: np.where(healthy, np.asarray(total) / count, np.nan) for name, total in sums.items()}
    return Position(step, state, healthy), means


def _check_health(before: Position, after: Position, journal: Journal | None) -> None:
    lost = np.asarray(before.healthy) & ~np.asarray(after.healthy)
    what = f"stopped being finite between steps {before.step} and {after.step}"
    if not np.asarray(after.healthy).any():
        kept = f"; the checkpoint of step {journal.saved_step} is kept" if journal and journal.saved_step else ""
        raise DivergedError(f"the loss or the parameters {what}: try a lower learning rate{kept}")
    if lost.any():
        warnings.warn(f"members {np.flatnonzero(lost).tolist()} {what}; the others go on", stacklevel=3)


def _evaluated(evaluate: Evaluate, position: Position, record: Record) -> Record:
    """The record, with the figures of an evaluation added."""
    if position.healthy.ndim:
        members = [evaluate(member(position.state.params, index)) for index in range(len(position.healthy))]
        figures = {name: np.where(position.healthy, [each[name] for each in members], np.nan) for name in members[0]}
    else:
        figures = dict(evaluate(position.state.params))
    if taken := sorted(figures.keys() & record.keys()):
        raise ValueError(f"`evaluate` returns `{taken[0]}`, which training records too: call it `test_{taken[0]}`")
    return record | to_record(position.step, figures)


def _stopped_by(callbacks: Sequence[Callback], record: Record, params: Tree) -> bool:
    stopped = False
    for callback in callbacks:
        try:
            callback(record, params)
        except StopIteration:
            stopped = True
    return stopped
