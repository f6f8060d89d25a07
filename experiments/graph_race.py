"""Time to a result on knowledge graphs, beside PyKEEN.

PyKEEN 1.11 trains ComplEx of rank 200 with our recipe, as nearly as it allows: inverse relations, a softmax over all
entities, a penalty on cubes, and Adagrad from small weights. Its rate and penalty are the best on validation triples of
five settings for UMLS and four for CoDEx-S. The result is its filtered mean reciprocal rank on test triples, at the
epoch that validation prefers. Ours is the training of `gated-jax train graph` with no settings, looked at every 100
steps. Our clock includes our validation, and theirs has none. Neither includes imports or reading. On CoDEx-S
PyKEEN gets 30 epochs, at the end of which it still gains slowly.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from experiments import graph_runs
from experiments.common import job_and_test
from experiments.outcome import COMPILED, Outcome
from experiments.stopwatch import Curve, Stopwatch, cold_and_compiled, standing
from gated_jax import plots
from gated_jax.relational import filtered_ranks, graphs

NEEDS_DATA, NEEDS_PACKAGE = True, "pykeen"
# PyKEEN's epochs, batch, Adagrad's rate, and the penalty's weight.
TUNED = {"umls": (40, 128, 0.1, 0.01), "codex-s": (30, 256, 0.1, 0.01)}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    share_of_run: float = 1.0
    graphs: tuple[str, ...] = tuple(TUNED)
    validate: bool = True


QUICK = Settings(share_of_run=0.05, graphs=("umls",))


def by_pykeen(job: Any, seed: int, epochs: int, batch: int, rate: float, penalty: float) -> Stopwatch:
    import torch
    from pykeen.models import ComplEx
    from pykeen.training import LCWATrainingLoop, TrainingCallback
    from pykeen.triples import CoreTriplesFactory

    def scores(weights: Any, head: np.ndarray, relation: np.ndarray) -> np.ndarray:
        model.load_state_dict(weights)
        return model.predict_t(torch.tensor(np.c_[head, relation]).long()).detach().numpy()

    class Keep(TrainingCallback):
        def post_epoch(self, epoch: int, *_: Any, **__: Any) -> None:
            watch.lap(functools.partial(scores, {name: each.clone() for name, each in model.state_dict().items()}))

    entities, relations = job.recipe.sizes
    triples = CoreTriplesFactory(torch.tensor(job.plan.data).long(), entities, 2 * relations)
    small = functools.partial(torch.nn.init.normal_, std=1e-3)
    model = ComplEx(
        triples_factory=triples,
        embedding_dim=200,
        loss="crossentropy",
        entity_initializer=small,
        relation_initializer=small,
        regularizer="powersum",
        regularizer_kwargs={"p": 3.0, "weight": penalty},
        random_seed=seed,
    )
    watch = Stopwatch()
    loop = LCWATrainingLoop(
        model=model,
        triples_factory=triples,
        optimizer=torch.optim.Adagrad(model.parameters(), rate),
        automatic_memory_optimization=False,
    )
    loop.train(triples, epochs, batch, callbacks=Keep(), use_tqdm=False, pin_memory=False)
    return watch


def by_us(job: Any) -> Stopwatch:
    watch = Stopwatch()
    job.fit(callbacks=[lambda _, gate: watch.lap(functools.partial(graphs.tail_logits, gate))], progress=False)
    return watch


def curve(job: Any, watch: Stopwatch, triples: np.ndarray) -> Curve:
    """Of the mean reciprocal rank."""
    known, sizes = job.recipe.known_triples, job.recipe.sizes
    return watch.curve(lambda scores: float(np.mean(1 / np.array(filtered_ranks(scores, triples, known, sizes)))))


def raced(settings: Settings, graph: str) -> Outcome:
    job, test = job_and_test(graph_runs.settings_for(graph, seed=settings.seed))
    epochs, batch, rate, penalty = TUNED[graph]
    test = job.valid if settings.validate else test
    peer = by_pykeen(job, settings.seed, round(settings.share_of_run * epochs), batch, rate, penalty)
    best, lines = curve(job, peer, job.valid)[1].argmax(), {"PyKEEN": curve(job, peer, test)}
    needed, reached = (each[best] for each in lines["PyKEEN"])
    ours = cold_and_compiled(lambda: curve(job, by_us(job), test))
    cold, warm = (each.time_to(reached, higher_is_better=True) for each in ours.values())
    others = {COMPILED: warm, "Our last result": ours["ours, compiled"][1][-1]}
    picture = plots.comparison(lines | ours, x="seconds", y=f"mean reciprocal rank, {graph}", log_x=True)
    return Outcome(standing(f"ComplEx, {graph}", reached, needed, cold, **others), {graph: picture})


def run(settings: Settings) -> Outcome:
    return Outcome.joined([raced(settings, graph) for graph in settings.graphs])
