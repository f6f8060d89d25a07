"""`fit`: the one training loop."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from gated_jax._types import Key, Tree
from gated_jax.errors import DivergedError
from gated_jax.training.batches import Source, source_of
from gated_jax.training.checksum import checksum
from gated_jax.training.devices import Devices
from gated_jax.training.folder import local_path, locked
from gated_jax.training.history import Record, to_record
from gated_jax.training.identity import inputs_of, start_of
from gated_jax.training.journal import Journal, Position
from gated_jax.training.learner import STOPPED_BY, Learner, State, Sweep
from gated_jax.training.progress import progress_bar
from gated_jax.training.selection import Kept, Row, members_of, table_of
from gated_jax.training.stepping import Stepper, all_finite, choose_members, member

Evaluate = Callable[[Tree], Mapping[str, Any]]
Callback = Callable[[Record, Tree], object]


class Result(NamedTuple):
    """The outcome of `fit`: the trained parameters, the learner's state, and the history of the metrics.

    For a population, the arrays in `params` and `state` have a leading axis of members.

    Attributes:
        params: The trained parameters: the last ones or, with `keep_best`, the kept ones.
        state: The learner's whole state, as it was at the end.
        history: A dict `{"step": ..., "loss": ..., ...}` for each chunk of steps, from step 0 even in a resumed run. In
            a population each metric is a list over the members. A value that is not finite is `None`.
        step: The number of steps taken.
        diverged: For each member of a population, whether its loss or parameters stopped being finite.
        table: A row for each member, for `pandas.DataFrame`: its number, seed and swept values, the `step` of its
            `params`, the metrics at that step, and whether it `diverged`.
    """

    params: Tree
    state: State
    history: list[Record]
    step: int
    diverged: np.ndarray
    table: list[Row]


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
    keep_best: str | None = None,
    patience: int | None = None,
    callbacks: Sequence[Callback] = (),
    directory: str | os.PathLike[str] | None = None,
    spec: Mapping[str, Any] | None = None,
    warm_restart: bool = False,
    save_seconds: float = 60.0,
    mesh: Mesh | None = None,
    mixed_precision: bool = False,
    progress: bool = True,
) -> Result:
    """Trains a model, or a population of models at once, with a learner on batches of data.

    The steps run in compiled chunks. Logging, evaluation, callbacks, checkpoints and the check for divergence come
    between chunks. The batch and the noise of step `i` come from `fold_in(key, i)`.

    Args:
        key: One key, or a vector of keys to train a population of that size.
        learner: The update rule: any `Learner`, as from `gradient` or `optim.least_squares`. Or the result of `sweep`,
            to vary hyperparameters over a population.
        params: The initial parameters, as any pytree. For a population each array has a leading axis of members, as
            `jax.vmap(init)` gives.
        data: With `batch_size`, a pytree of arrays with one example a row; memory-mapped ones stay on disk. Or a
            function `key -> batch`, which is compiled into the step. Or any iterable of batches, which is passed over
            again when it ends. A resumed run skips the batches that it has seen, so give it the iterable from its
            start.
        steps: The total number of updates, counting those that `directory` already holds. The run ends sooner, with its
            chunk, once the learner reports a metric `stopped_by_...` for every member, as second-order optimizers do.
        batch_size: Rows drawn at each step, with replacement. Data with no more rows than this is used whole.
            The rows of an iterable other than a list are regrouped to this number, so no short batch is compiled for.
        same_batches: Whether a population's members all get the first one's batches. That is faster where a batch is
            large beside the model, and compares settings more fairly.
        log_every: Steps in a chunk. Each chunk adds a record, a dict of its mean metrics, to the history.
        evaluate: `params -> {name: number}`, run outside the compiled step, on one member at a time.
            Its names must differ from those of the training metrics.
        evaluate_every: Steps between evaluations, by default `log_every`. There is always one at the end.
        keep_best: The name of a metric, such as a validation loss from `evaluate`. Each member's weights at its lowest
            value are kept, and are the result.
        patience: With `keep_best`, a member stops after this many evaluations without a new lowest value.
        callbacks: Each is called as `callback(record, params)` after a chunk. To end the run, raise `StopIteration`.
        directory: Where to keep `history.jsonl` and checkpoints. A run that is there is resumed, unless it can be
            seen to differ: in its key, initial weights, data, learner, sweep or way of keeping the best.
        spec: JSON to keep with the checkpoints, such as what the learner was made from. It must not differ either.
        warm_restart: Whether a run that differs goes on from its weights and step, with a fresh optimizer state.
        save_seconds: Time between checkpoints. There is also one at the end, and one on an error or Ctrl-C.
        mesh: Devices to split each batch over, or a population. With several processes, all make the same call, and
            the first one reads and writes `directory`.
        mixed_precision: Whether matrix products round their operands to bfloat16. Sums and parameters stay float32.
        progress: Whether to show a bar, in a terminal or a notebook.

    Returns:
        A `Result`, with the trained `params`, the learner's `state` and the `history` of the metrics.

    Raises:
        DivergedError: The loss or the parameters stopped being finite. In a population such a member stops alone, as
            it was before that chunk, and only the loss of all members is an error. The message names a fault in
            the data, such as NaN or a label out of range, where there is one. With `keep_best`, the kept weights
            are saved, and are the error's `params`.
        RunError: `directory` holds another run or other files, is in use, is not local, or cannot be written.

    Example:
        >>> import jax, jax.numpy as jnp, optax
        >>> from gated_jax import training
        >>> x = jax.random.normal(jax.random.key(0), (64, 2))
        >>> y = x @ jnp.array([2.0, -1.0])
        >>> def loss(key, w, batch):
        ...     return jnp.mean((batch[0] @ w - batch[1]) ** 2)
        >>> learner = training.gradient(loss, optax.sgd(0.1))
        >>> result = training.fit(
        ...     jax.random.key(1), learner, jnp.zeros(2), (x, y), steps=200, batch_size=16, progress=False
        ... )
        >>> [round(w, 2) for w in result.params.tolist()]
        [2.0, -1.0]
        >>> [record["step"] for record in result.history]
        [100, 200]
    """
    evaluate_every = log_every if evaluate_every is None else evaluate_every
    if steps < 0 or min(log_every, evaluate_every) < 1:
        raise ValueError("`steps` cannot be negative, and `log_every` and `evaluate_every` must be at least 1")
    if patience is not None and (keep_best is None or patience < 1):
        raise ValueError("`patience` must be at least 1, and needs `keep_best` to name the metric that it watches")
    with contextlib.ExitStack() as stack:
        if mesh is not None:
            stack.enter_context(jax.set_mesh(None))  # a caller's own mesh would claim the arrays between chunks
        stepper = Stepper(key, learner, same_batches=same_batches, mixed_precision=mixed_precision, mesh=mesh)
        devices, members = stepper.devices, members_of(stepper.key, stepper.values)
        source = source_of(data, batch_size, stepper.batch_key, devices)
        selection = {"keep_best": keep_best, "patience": patience, "evaluate_every": keep_best and evaluate_every}
        inputs = functools.cache(lambda: inputs_of(stepper, data, batch_size) | selection)
        if devices.several_processes:
            devices.check_alike(**inputs(), params=checksum(params), steps=[steps, log_every, evaluate_every])

        def begin(step: int, params: Tree, healthy: np.ndarray) -> Position:
            state = stepper.init(params)
            kept = Kept.start(state.params, keep_best, len(members), step) if keep_best else None
            return Position(step, state, healthy, kept)

        position, journal, history = begin(0, params, np.ones(stepper.key.shape, bool)), None, []
        with devices.failing_together():
            if directory is not None and devices.leads:
                stack.enter_context(locked(directory := local_path(directory)))
                start = start_of(stepper, source, data, params, position.state)
                which = {"given": spec or {}, "inputs": inputs(), "start": start, "members": members}
                journal = Journal(directory, which, save_seconds)
                position, differs = journal.resume(position, params, steps, restart=warm_restart)
                if differs:
                    chosen, position = position.kept, begin(position.step, position.state.params, position.healthy)
                    position = _scored(evaluate, position) if chosen else position
                history = journal.history()
        position, history = _from_leader(devices, position, history)
        first = position.step
        if first and (first == steps or not (_active(position, patience).any() and _goes_on(history, position))):
            warnings.warn(f"no step was taken: the run in {directory} had ended at step {first}", stacklevel=2)
        show = stack.enter_context(progress_bar(first, steps, show=progress and devices.leads))
        try:
            while (
                position.step < steps and (active := _active(position, patience)).any() and _goes_on(history, position)
            ):
                if journal:  # only now, since a last step may yet get an evaluation
                    journal.save_if_due(position)
                stop = min(steps, *(every * (position.step // every + 1) for every in (log_every, evaluate_every)))
                advanced, record = _chunk(stepper, source, position, active, stop)
                if advanced.step == position.step:
                    warnings.warn(f"the data ran out after {position.step} of {steps} steps", stacklevel=2)
                    break
                _check_health(stepper, position, advanced, journal)
                scheduled = advanced.step % evaluate_every == 0
                if scheduled or advanced.step == steps:
                    record = _evaluated(evaluate, advanced, active, record, devices)
                if scheduled and advanced.kept:  # an extra evaluation at the end must not bear on a longer run
                    advanced = advanced._replace(kept=advanced.kept.after(advanced.state.params, record))
                history.append(record)
                if journal:
                    journal.append(record)
                position = advanced  # only now, so that an interrupted run saves no step that lacks its record
                show(record)
                if _stopped_by(callbacks, record, position.state.params):
                    break
            if evaluate and first < position.step < steps and position.step % evaluate_every:  # it ended early
                history[-1] = _evaluated(evaluate, position, _active(position, patience), history[-1], devices)
                if journal:
                    journal.amend(history[-1])
        except DivergedError as error:
            if position.kept and any(score is not None for score in position.kept.scores):
                error.params = position.kept.params
            else:
                journal = None  # the state just before a divergence is a poor one to resume from
            raise
        finally:
            if journal:
                journal.save(position)
    kept = position.kept.after(position.state.params, history[-1]) if position.kept and history else position.kept
    table = table_of(members, kept, history, position.healthy)
    return Result((kept or position.state).params, position.state, history, position.step, ~position.healthy, table)


def _from_leader(devices: Devices, position: Position, history: list[Record]) -> tuple[Position, list[Record]]:
    """Only the leading process has read the folder."""
    kept = position.kept
    arrays, notes = (position.state, kept and kept.params), [position.healthy.tolist(), kept and kept.to_json()]
    (state, best), (step, history, healthy, standing) = devices.from_leader(arrays, [position.step, history, *notes])
    return Position(step, state, np.array(healthy), kept and Kept(best, **standing)), history


def _scored(evaluate: Evaluate | None, position: Position) -> Position:
    """Weights that an earlier learner kept as its best stay the best, until the new one beats them."""
    metrics = _metrics(evaluate, position, position.healthy)
    record = to_record(position.step, {"loss": np.full(position.healthy.shape, np.nan)} | metrics)
    return position._replace(kept=position.kept and position.kept.after(position.state.params, record))


def _active(position: Position, patience: int | None) -> np.ndarray:
    """The members that have neither diverged nor run out of patience."""
    if position.kept is None or patience is None:
        return position.healthy
    return np.asarray(position.healthy & (np.reshape(position.kept.misses, position.healthy.shape) < patience))


def _goes_on(history: list[Record], position: Position) -> bool:
    """Until the learner says that every healthy member has converged."""
    flags = [value for name, value in (history[-1] if history else {}).items() if name.startswith(STOPPED_BY)]
    return not flags or bool(((np.array(flags, float).sum(0) == 0) & position.healthy).any())


def _chunk(
    stepper: Stepper, source: Source, position: Position, active: np.ndarray, stop: int
) -> tuple[Position, Record]:
    """Takes the steps up to `stop`, or as many as there are batches for, and averages their metrics."""
    step, state, totals = stepper.advance(position.state, active, source, position.step, stop)
    if not totals:
        return position, {}
    sums = functools.reduce(functools.partial(jax.tree.map, jnp.add), totals)
    finite = np.asarray(all_finite(state.params, sums["loss"])) & active  # the host waits here, with all work queued
    state = choose_members(finite, state, position.state)
    means = {name: np.where(finite, np.asarray(total) / (step - position.step), np.nan) for name, total in sums.items()}
    return Position(step, state, np.where(active, finite, position.healthy), position.kept), to_record(step, means)


def _check_health(stepper: Stepper, before: Position, after: Position, journal: Journal | None) -> None:
    if not (lost := np.flatnonzero(before.healthy & ~after.healthy).tolist()):
        return
    # Looking for a fault takes a compilation, so a wide sweep pays for it at its first loss and its last alone.
    fault = stepper.fault_in_data(before.state, lost[0]) if before.healthy.all() or not after.healthy.any() else None
    what = f"stopped being finite between steps {before.step} and {after.step}" + f": {fault}" * bool(fault)
    if not after.healthy.any():
        kept = f"; the checkpoint of step {journal.saved_step} is kept" if journal and journal.saved_step else ""
        raise DivergedError(f"the loss or the parameters {what}{'' if fault else ': try a lower learning rate'}{kept}")
    warnings.warn(f"members {lost} {what}; the others go on", stacklevel=3)


def _metrics(evaluate: Evaluate | None, position: Position, active: np.ndarray) -> dict[str, Any]:
    """An evaluation of the members that are still training."""
    if evaluate is None or not active.ndim:
        return dict(evaluate(_copied(position.state.params))) if evaluate else {}
    each = {index: evaluate(member(position.state.params, index)) for index in np.flatnonzero(active).tolist()}
    blank = {name: np.full(np.shape(value), np.nan) for name, value in next(iter(each.values()), {}).items()}
    return {name: [each.get(index, blank)[name] for index in range(len(active))] for name in blank}


def _evaluated(
    evaluate: Evaluate | None, position: Position, active: np.ndarray, record: Record, devices: Devices
) -> Record:
    """The record, with the metrics of an evaluation added."""
    metrics = _metrics(evaluate, position, active := np.asarray(active & position.healthy))
    if taken := sorted(metrics.keys() & record.keys()):
        raise ValueError(f"`evaluate` returns `{taken[0]}`, which training records too: call it `valid_{taken[0]}`")
    record = record | to_record(position.step, metrics)
    if position.kept and active.any():
        if (metric := position.kept.metric) not in record or np.shape(record[metric]) != active.shape:
            raise ValueError(f"`keep_best` must name a scalar metric among {', '.join(list(record)[1:])}, not {metric}")
        record = devices.from_leader((), record)[1]  # so that every process stops at the same step
    return record


def _stopped_by(callbacks: Sequence[Callback], record: Record, params: Tree) -> bool:
    stopped = False
    for callback in callbacks:
        try:
            callback(record, _copied(params))
        except StopIteration:
            stopped = True
    return stopped


def _copied(params: Tree) -> Tree:
    """The same arrays in new containers, so that a caller's `model.eval()` does not reach the training."""
    return jax.tree.map(lambda leaf: leaf, params)
