"""The recipe of gated clustering."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax import noise, training
from gated_jax.data import Scaling, read_named
from gated_jax.data.arrays import checked_arrays
from gated_jax.errors import InputError
from gated_jax.recipes import labels
from gated_jax.recipes.recipe import Arrays, Json, Plan, Trained, adamw, given_or_builtin, hold_out_rows, thinned
from gated_jax.recipes.settings import GatedClustering
from gated_jax.relational import cluster_accuracy, clustering, relative_error

SELECT_BY = "reconstruction"

_MODALITIES = "x", "y"
_memberships, _reconstruct = jax.jit(clustering.memberships), jax.jit(clustering.reconstruct)


def datasets(settings: GatedClustering) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, labels.builtin, read, hold_out_rows)


def read(path: Path) -> Arrays:
    data = checked_arrays(read_named(path, ("y", "label")), labels=("label",), source=f"{path}: ")
    if not data.keys() & _MODALITIES:
        raise InputError(f"{path} must hold an array x or y")
    return data | ({"label": labels.flat(data["label"], f"{path}: label")} if "label" in data else {})


def prepare(settings: GatedClustering, train: Arrays) -> tuple[GatedClustering, Json]:
    if len(rows := next(iter(train.values()))) < settings.clusters:
        raise InputError(f"{settings.clusters} clusters need as many training rows, and there are {len(rows)}")
    return settings, {name: Scaling.fit(train[name]).to_json() for name in _MODALITIES if name in train}


def plan(settings: GatedClustering, facts: Json, train: Arrays, test: Arrays) -> Plan:
    from sklearn.cluster import KMeans

    rows, _ = _standardised(facts, train), _standardised(facts, test)  # refused now, not after the work
    means = KMeans(settings.clusters, n_init=3, random_state=settings.seed).fit(np.hstack(thinned(rows, 50_000)))
    centres = np.split(means.cluster_centers_, np.cumsum([each.shape[1] for each in rows])[:-1], 1)
    init = functools.partial(clustering.init, centres=centres, hidden=settings.hidden, factors=settings.factors)
    loss = functools.partial(clustering.loss, noise=noise.gaussian(settings.noise_level))
    return Plan(
        init, training.gradient(loss, adamw(settings.learning_rate, 1500, 0.01)), rows, settings.batch_size, None
    )


def evaluate(trained: Trained, data: Arrays) -> Json:
    rows = _standardised(trained.facts, data)
    pairs = [pair for pair in zip(_reconstruct(trained.model, *rows), rows, strict=True) if pair[1] is not None]
    clusters = np.asarray(_memberships(trained.model, *rows)).argmax(1)
    figures = {
        "test_relative_error": relative_error(*map(np.hstack, zip(*pairs, strict=True))),
        "clusters_used": len(set(clusters)),
    }
    return figures | ({"test_cluster_accuracy": cluster_accuracy(clusters, data["label"])} if "label" in data else {})


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    name = next(name for name in _MODALITIES if name in data)
    scaling, shown = Scaling.from_json(trained.facts[name]), thinned(data)
    nearest = np.argsort(-np.asarray(_memberships(trained.model, *_standardised(trained.facts, shown))), 0)[:5, :20]
    rows = {"centre": scaling.invert(trained.model.centres[list(trained.facts).index(name)][:20])}
    rows |= {f"member {rank + 1}": shown[name][each] for rank, each in enumerate(nearest)}
    images = {label: row.reshape(-1, *plots.image_shape(scaling.mean.shape)) for label, row in rows.items()}
    return {"Each cluster's centre, over the held-out rows that belong to it most.": plots.image_rows(images)}


read_inputs = read


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    given = checked_arrays({name: np.asarray(array) for name, array in inputs.items() if name != "label"})
    rows = _standardised(trained.facts, given)
    memberships, rebuilt = np.asarray(_memberships(trained.model, *rows)), _reconstruct(trained.model, *rows)
    each = zip(trained.facts.items(), rebuilt, strict=True)
    filled = {name: Scaling.from_json(scaling).invert(x) for (name, scaling), x in each if name not in given}
    return {"cluster": memberships.argmax(1), "memberships": memberships} | filled


def _standardised(facts: Json, data: Arrays) -> tuple:
    if not set() < data.keys() - {"label"} <= facts.keys():
        raise InputError(f"the model takes {' and '.join(facts)}, not {' and '.join(data) or 'nothing'}")
    return tuple(Scaling.from_json(facts[name]).apply(data[name], name) if name in data else None for name in facts)
