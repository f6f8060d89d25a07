"""Time to a result: the default RBM beside `rbms`, on the human genomes and on the WW family.

`rbms` 0.5.0, the newest for Python 3.11, trains for three minutes by its own update: with as many hidden units as ours,
centred PCD-10 on 100 chains, batches of 100, and SGD. Its rate is the best of 0.01, 0.03, 0.1 and, on the genomes, 0.3,
by validation data after 40 s; its default of 100 sweeps on 2,000 chains suits only a GPU. The result is the best of its
five test scores. Ours is the training of `gated-jax train rbm` with no settings, looked at whenever the steps have
doubled. Our clock includes compiling, choosing the mixture, and validation. Both are scored off the clock by
`log_likelihood`, in nats a row, from one seed. WW's test sequences have no close relative in training, and both sides
weight at 80% identity.

**The ratio on the genomes is loose.** The peer's score swings by several nats from look to look, and AIS is not always
reliable for it, so chance decides whether its best comes after 20 s or after 90 s: a ratio of about 1, or of about 5.
"""

import dataclasses
import time
import warnings
from collections.abc import Iterator

import jax
import numpy as np

from experiments import datasets
from experiments.outcome import Outcome
from experiments.stopwatch import Stopwatch, standing
from gated_jax import plots, units
from gated_jax.data.rows import Arrays
from gated_jax.energy import likelihood, rbm
from gated_jax.recipes.density import Rows
from gated_jax.recipes.job import Job
from gated_jax.recipes.rbm import RbmRecipe
from gated_jax.recipes.settings import Rbm

NEEDS_DATA, NEEDS_PACKAGE = True, "rbms"
PEER_RATES = {"genome": 0.3, "WW": 0.03}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int | None = None
    seconds: tuple[float, ...] = (10, 20, 45, 90, 180)
    temperatures: int = 1000
    sets: tuple[str, ...] = tuple(PEER_RATES)
    validate: bool = True


QUICK = Settings(steps=100, seconds=(0.2,), temperatures=50, sets=("WW",))


def rest_and_test(name: str) -> tuple[Arrays, Arrays]:
    if name == "WW":
        return RbmRecipe.datasets(Rbm(data=datasets.path_of("proteins/WW.fasta.gz")))
    first, second, held_out = datasets.binary_set(name)
    return {"x": np.r_[first, second]}, {"x": held_out}


def peer_models(settings: Settings, train: Rows, states: int, hidden: int, rate: float) -> Iterator[rbm.RBM]:
    """What `rbms` has learned after each of the times."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.dataset.dataset_class import RBMDataset
    from rbms.potts_bernoulli.classes import PBRBM
    from rbms.potts_bernoulli.utils import ensure_zero_sum_gauge
    from rbms.training.pcd import fit_batch_pcd

    torch.manual_seed(settings.seed)
    (v, weights), unnamed = train, np.zeros(len(train.v))
    rows = v.reshape(len(v), -1, states).argmax(-1) if states > 2 else v
    kind, name, visible = (
        (PBRBM, "categorical", units.Categorical(states)) if states > 2 else (BBRBM, "bernoulli", units.Bernoulli())
    )
    dataset = RBMDataset(rows, unnamed, weights, unnamed, "", name, "cpu")
    model = kind.init_parameters(hidden, dataset, "cpu", torch.float32)
    for array in model.parameters():
        array.grad = torch.zeros_like(array)
    optimizer, chains = torch.optim.SGD(model.parameters(), lr=rate, maximize=True), model.init_chains(100)
    for seconds in np.diff([0, *settings.seconds]):
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            batch = torch.randint(len(rows), (100,))
            optimizer.zero_grad(set_to_none=False)
            chains, _ = fit_batch_pcd((dataset.data[batch], dataset.weights[batch]), chains, model, 10, 1.0)
            optimizer.step()
            if kind is PBRBM:
                ensure_zero_sum_gauge(model)
        arrays = model.vbias.ravel(), model.hbias, model.weight_matrix.reshape(-1, hidden)
        yield rbm.RBM(visible, units.Bernoulli(), *(jax.device_put(each.numpy().copy()) for each in arrays))


def scored(settings: Settings, model: rbm.RBM, train: Rows, test: Rows) -> likelihood.Likelihood:
    with warnings.catch_warnings(action="ignore"):  # the table says whether the peer's is reliable
        options: dict = {"weights": test.weights, "starts": train.v, "temperatures": settings.temperatures}
        return likelihood.log_likelihood(jax.random.key(0), model, test.v, **options)


def raced(settings: Settings, name: str) -> Outcome:
    rest, unseen = rest_and_test(name)
    jax.clear_caches()
    watch = Stopwatch()
    job = Job.of(recipe := RbmRecipe.prepare(Rbm(seed=settings.seed, steps=settings.steps), rest), rest)

    def look(record: dict, model: rbm.RBM) -> None:
        if (record["step"] // 100).bit_count() == 1 or record["step"] == recipe.settings.steps:
            watch.lap(model)

    job.fit(callbacks=[look], progress=False)
    test, states = job.valid if settings.validate else recipe.encode(unseen), getattr(recipe.visible, "states", 2)
    peers = [*peer_models(settings, job.train, states, recipe.settings.hidden, PEER_RATES[name])]
    found = [scored(settings, model, job.train, test) for model in peers]
    ours = watch.curve(lambda model: scored(settings, model, job.train, test).value)
    best, when = max(zip(found, settings.seconds, strict=True))
    others = {"Our last result": ours[1][-1], "Peer's is reliable": best.reliable}
    lines = {"rbms": (np.array(settings.seconds), np.array([each.value for each in found])), "gated_jax": ours}
    return Outcome(
        standing(f"RBM, {name}", best.value, when, ours.time_to(best.value, higher_is_better=True), **others),
        {name: plots.comparison(lines, x="seconds", y=f"log-likelihood, {name}", log_x=True)},
    )


def run(settings: Settings) -> Outcome:
    return Outcome.joined(raced(settings, name) for name in settings.sets)
