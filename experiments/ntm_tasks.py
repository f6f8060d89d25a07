"""The neural Turing machine on its five tasks (Graves, Wayne and Danihelka 2014).

Each model is scored on 200 fresh sequences, the same for all. A seed has *solved* a task if under 1% of the bits are
wrong. All seeds count, and one that met a NaN would end the run. The LSTM beside each has two layers of 128, and trains
on the same sequences, with the machine's optimizer and learning rates.

Departures: Muon with a cosine decay (for copy, Adam) in place of RMSProp, for under 130,000 sequences (the paper's
n-gram and sort curves run to a million); the controllers, heads and training memories of `PRESETS`, with 128 slots for
long copies; and write heads that start `in_order`, in all tasks but copy. Those tasks also start on smaller cases:
fewer items, or shorter contexts. Settings were chosen on other sequences than those scored. The published costs are
read from plots, and are of other sequences, whose optimum for n-grams is 133.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from experiments import parallel
from experiments.outcome import Outcome
from gated_jax import plots, training
from gated_jax.memory import ntm, tasks


class Phase(NamedTuple):
    steps: int
    rate: float
    slots: int
    batch: int
    sizes: Mapping[str, Any] | None = None
    muon: bool = True


PUBLISHED_BITS = {"ngrams": (134, 136), "priority-sort": (20, 60)}
# fmt: off
PRESETS: dict[str, tuple[dict[str, Any], list[Phase]]] = {
    "ngrams": ({"in_order": True, "hidden": (64,), "width": 12}, [
        Phase(2500, 0.01, 64, 8, {"length": 64, "order": 4}),
        Phase(2500, 0.007, 128, 8, {"length": 128, "order": 5}),
        Phase(3500, 0.005, 200, 8),
    ]),
    "priority-sort": ({"in_order": True, "reads": 4}, [
        Phase(2000, 0.007, 12, 16, {"vectors": 6, "top": 5}),
        Phase(2000, 0.005, 16, 16, {"vectors": 12, "top": 10}),
        Phase(4000, 0.004, 24, 16),
    ]),
    "repeat-copy": ({"in_order": True}, [
        Phase(2500, 0.005, 32, 8, {"lengths": (1, 6), "repeats": (1, 4)}),
        Phase(1500, 0.002, 128, 4),
    ]),
    "associative-recall": ({"in_order": True, "reads": 4, "controller": "feed-forward"}, [
        Phase(1500, 0.004, 16, 16, {"items": (2, 3)}),
        Phase(1000, 0.003, 32, 8),
    ]),
    "copy": ({}, [Phase(1500, 0.01, 32, 4, muon=False)]),
}
# fmt: on


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    copy_seeds: int = 10
    recall_seeds: int = 10
    seeds: int = 1
    """For each of the other tasks."""
    effort: float = 1.0
    """Multiplies the steps of `PRESETS`."""
    tasks: tuple[str, ...] = tuple(PRESETS)
    validate: bool = True


QUICK = Settings(copy_seeds=1, effort=0.04, tasks=("copy",))
FULL = Settings(seeds=3, effort=5)

loss = jax.jit(functools.partial(ntm.loss, jax.random.key(0)))


@functools.cache
def episodes(task: str, count: int, **sizes: Any) -> Any:
    return jax.jit(functools.partial(tasks.TASKS[task], count=count, **sizes))


@functools.cache
def learner(rate: float, steps: int, muon: bool) -> training.Learner:
    schedule = optax.warmup_cosine_decay_schedule(0, rate, 50, steps, rate / 30)
    orthogonal = optax.contrib.muon(schedule, beta=0.9, adam_b2=0.99, consistent_rms=0.2)
    optimizer = orthogonal if muon else optax.adam(schedule, b2=0.99)
    return training.gradient(ntm.loss, optax.chain(optax.clip_by_global_norm(10.0), optimizer))


def train(effort: float, job: tuple[str, int, bool]) -> ntm.NTM:
    task, seed, baseline = job
    (form, phases), (key, *keys) = PRESETS[task], jax.random.split(jax.random.key(seed), 5)
    inputs, outputs = (array.shape[-1] for array in jax.eval_shape(episodes(task, 1), key)[:2])
    model = (
        ntm.lstm_baseline(key, inputs, outputs, hidden=(128, 128))
        if baseline
        else ntm.init(key, inputs, outputs, **form)
    )
    for key, phase in zip(keys, phases, strict=False):
        model, steps = model if baseline else model.replace(slots=phase.slots), round(effort * phase.steps)
        source = episodes(task, phase.batch, **phase.sizes or {})
        model = training.fit(
            key, learner(phase.rate, steps, phase.muon), model, source, steps=steps, progress=False
        ).params
    return model


def run(settings: Settings) -> Outcome:
    more = {"copy": settings.copy_seeds, "associative-recall": settings.recall_seeds}
    counts = {task: more.get(task, settings.seeds) for task in settings.tasks}
    jobs = [
        (task, settings.seed + index % count, index == count)
        for task, count in counts.items()
        for index in range(count + 1)
    ]
    models = dict(zip(jobs, parallel.each(functools.partial(train, settings.effort), jobs), strict=True))
    test_key, parts = jax.random.key(2014 if settings.validate else 2015), []

    def scores(task: str, batch: tasks.Episodes, slots: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The bits a sequence and the bit error of each seed, and then of the LSTM."""
        trained = [model for job, model in models.items() if job[0] == task]
        found = [loss(model.replace(slots=slots) if slots and model.reads else model, batch) for model in trained]
        return np.array([bits for bits, _ in found]), np.array([metrics["bit_error"] for _, metrics in found])

    def solved(name: str, errors: np.ndarray, **published: str) -> Outcome:
        ours = {"Seeds": len(errors) - 1, "Solved": (errors[:-1] < 1).sum(), "Median": np.median(errors[:-1])}
        return Outcome({"Bits wrong, %": {name: ours | {"LSTM": errors[-1]} | published}})

    for task in reversed(settings.tasks):
        batch, name = episodes(task, 200)(test_key), task.replace("-", " ").capitalize()
        bits, errors = scores(task, batch)
        if task in PUBLISHED_BITS:
            costs = {"NTM": bits[:-1], "LSTM": bits[-1]}
            costs |= dict(zip(("Published NTM", "Published LSTM"), PUBLISHED_BITS[task], strict=True))
            if task == "ngrams":
                costs["Optimum"] = tasks.optimal_ngrams(batch).mean()
                costs |= {"NTM over the optimum": costs["NTM"] - costs["Optimum"], "Published NTM over its optimum": 1}
            parts.append(Outcome({"Bits a sequence": {name: costs}}))
        else:
            parts.append(solved(name, errors, Published="solved"))
        if task == "copy":
            for length, published in ((80, {}), (120, {"Published": "some errors"})):
                longer = episodes(task, 200, lengths=(length, length))(test_key)
                parts.append(solved(f"Copy at length {length}", scores(task, longer, 128)[1], **published))
            trace = plots.machine_trace(models[task, settings.seed, False].replace(slots=128), longer.inputs[0])
            parts.append(Outcome({}, {"copy": trace}))
    return Outcome.joined(parts)
