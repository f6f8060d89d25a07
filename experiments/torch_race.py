"""Time to a result beside PyTorch: the gated autoencoder, the memory network and the character model.

Ours is the training of `gated-jax train` with no settings. Its clock includes compiling and validation. The peer has
the same model, initial weights, batch size and formulation, under the recipe that suits a run of known length:
AdamW with clipping and a cosine decay, and for text `torch.optim.Muon` on the recurrent matrices. Its rate is the best
of three on validation data. The whole step is under `torch.compile`, except for text, whose time goes on products. It
does not validate, and its compiling is off the clock. Neither clock includes imports or reading.

The result is the peer's last score on test data: the relative error on 13 x 13 shifted dots, and bits a character on a
megabyte of Shakespeare. On bAbI's task 2 at 10k it is the pass mark, 5% wrong. We get half as many steps again as the
peer, and a seed in which we do not reach the result counts as a ratio of 0.

**We lose two of the three.** On the dots the peer, whose rate falls to zero, ends lower than we ever get: our schedule
knows no last step, so that a run can be extended, and it levels off near 0.03. A rate that falls as 1 / step gets
nearer, but does worse on real stereo pairs, so it is not the default. On bAbI most of our time goes on compiling.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

from experiments import datasets
from experiments.common import job_and_test
from experiments.outcome import COMPILED, Outcome
from experiments.stopwatch import Stopwatch, cold_and_compiled, standing
from gated_jax import plots, recipes
from gated_jax.data.public import locate
from gated_jax.recipes.driver import mesh_for
from gated_jax.recipes.environment import use_cpu_devices
from gated_jax.recipes.job import Job

NEEDS_DATA, NEEDS_PACKAGE, REPEATS = True, "torch", 3
LOOKS = 40


class Race(NamedTuple):
    name: str
    metric: str
    settings: Callable[..., recipes.Settings]
    steps: int
    rate: float
    mark: float | None = None


RACES = {
    "gae": Race("Gated autoencoder, shifted dots", "relative error", recipes.Gae, 2000, 0.01),
    "memn2n": Race(
        "Memory network, bAbI task 2",
        "error, %",
        lambda **given: recipes.Memn2n(data=locate("babi/tasks_1-20_v1-2.tar.gz"), tasks=(2,), set="10k", **given),
        6000,
        0.01,
        5.0,
    ),
    "mrnn": Race(
        "Multiplicative RNN, Shakespeare",
        "bits a character",
        lambda **given: recipes.Mrnn(data=datasets.path_of("tinyshakespeare/input.txt"), **given),
        800,
        0.02,
    ),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    share_of_run: float = 1.0
    models: tuple[str, ...] = tuple(RACES)
    validate: bool = True


QUICK = Settings(share_of_run=0.05, models=("mrnn",))


def score(job: Job, rows: Any, model: Any) -> float:
    if job.recipe.settings.kind == "memn2n":
        return job.recipe.validate(jax.device_put(model), rows)["valid_error"]
    return job.recipe.score(jax.device_put(model), rows)


def by_torch(job: Job, steps: int, rate: float) -> Stopwatch:
    import torch

    from experiments.benchmarks import torch_recipes

    torch.manual_seed(seed := job.recipe.settings.seed)
    model = job.plan.init(jax.random.split(jax.random.key(seed))[0])
    training: Iterator[list] = getattr(torch_recipes, job.recipe.settings.kind)(job, model, steps, rate)
    next(training)  # which compiles
    watch, form = Stopwatch(), jax.tree.structure(model)
    for step, leaves in enumerate(training, 1):
        if step % max(steps // LOOKS, 1) == 0:
            watch.lap(jax.tree.unflatten(form, [leaf.detach().cpu().numpy().copy() for leaf in leaves]))
    return watch


def by_us(job: Job) -> Stopwatch:
    mesh, watch = mesh_for(job.recipe.settings), Stopwatch()
    job.fit(callbacks=[lambda _, model: watch.lap(model)], mesh=mesh, progress=False)
    return watch


def raced(settings: Settings, kind: str) -> Outcome:
    steps = round(settings.share_of_run * (race := RACES[kind]).steps)
    job, test = job_and_test(race.settings(seed=settings.seed, steps=3 * steps // 2))
    scored = functools.partial(score, job, job.valid if settings.validate else test)
    theirs = by_torch(job, steps, race.rate).curve(scored)
    ours = cold_and_compiled(lambda: by_us(job).curve(scored))
    result = race.mark or theirs.scores[-1]
    needed = min(theirs.time_to(result), theirs.seconds[-1])
    cold, warm = (each.time_to(result) for each in ours.values())
    return Outcome(
        standing(race.name, result, needed, cold, **{COMPILED: warm}),
        {kind: plots.comparison({"PyTorch": theirs} | ours, x="seconds", y=race.metric)},
    )


def run(settings: Settings) -> Outcome:
    use_cpu_devices(2)
    return Outcome.joined(raced(settings, kind) for kind in settings.models)
