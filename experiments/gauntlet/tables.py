"""The recipes for tables: classifiers, clustering and the RBM."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn import datasets as bundled
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from experiments import datasets
from experiments.gauntlet.contest import Baseline, Contest, Standing, thirds
from gated_jax.recipes.run import Run
from gated_jax.relational import cluster_accuracy

Parts = tuple[pd.DataFrame, pd.DataFrame]


def _from_file(name: str, label: int | str, ignore: tuple[int, ...] = (), **options: Any) -> Callable[[], Parts]:
    def load() -> Parts:
        frame = pd.read_csv(datasets.path_of(f"tables/{name}"), na_values="?", **{"header": None} | options)
        return thirds(frame.drop(columns=[*ignore]).rename(columns={label: "label"}).rename(columns=str))

    return load


def _bundled(loader: Callable[..., Any]) -> Callable[[], Parts]:
    return lambda: thirds(loader(as_frame=True).frame.rename(columns={"target": "label"}))


def _pen_digits() -> Parts:
    train, test = (
        pd.DataFrame(paths).add_prefix("point ").assign(label=label)
        for _, paths, label in map(datasets.pen_digits, ("tra", "tes"))
    )
    return train, test


_TABLES = {
    "iris": _bundled(bundled.load_iris),
    "wine": _bundled(bundled.load_wine),
    "horse colic": _from_file("horse-colic.csv", 23, (2, 22, 24, 25, 26, 27)),  # a number, and what surgery found
    "votes": _from_file("house-votes-84.data", "party", header=0),
    "tumours": _bundled(bundled.load_breast_cancer),
    "mushrooms": _from_file("mushrooms.csv", "type", header=0),
    "pen digits": _pen_digits,
}


def _scaled(estimator: Any) -> Pipeline:
    """An estimator behind the usual preprocessing, which leaves out the label."""
    features = {"pattern": "^(?!label$)"}
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(**features, dtype_include="number")
    words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(**features, dtype_exclude="number")
    return make_pipeline(make_column_transformer(numbers, words, sparse_threshold=0), estimator)


def _error(guesses: np.ndarray, test: pd.DataFrame) -> float:
    return 100 * float(np.mean(guesses.astype(str) != test["label"].astype(str)))


def _noise(error: float, rows: int) -> float:
    """The standard error of a percentage of so many rows, or one row."""
    return max((error * (100 - error) / rows) ** 0.5, 100 / rows)


class Classifiers(Contest):
    caption = "Classification: test error, %"
    recipes = "gated-softmax", "dbn"
    sets: ClassVar = {name: _TABLES[name] for name in ("wine", "horse colic", "votes", "tumours", "pen digits")}

    def score(self, run: Run, train: pd.DataFrame, test: pd.DataFrame) -> float:
        return _error(run.predict(test.drop(columns="label"))["label"], test)

    def baselines(self, run: Run, train: pd.DataFrame, test: pd.DataFrame) -> list[Baseline]:
        linear, network = (
            _error(_scaled(each).fit(train, train["label"]).predict(test), test)
            for each in (LogisticRegression(max_iter=1000), MLPClassifier(random_state=0))
        )
        return [Baseline("Logistic regression", linear, _noise(linear, len(test))), Baseline("MLP", network, None)]


class Clusters(Contest):
    caption = "Clustering: test error, %"
    recipes = ("gated-clustering",)
    sets: ClassVar = {name: _TABLES[name] for name in ("wine", "votes", "mushrooms", "pen digits")}

    def options(self, train: pd.DataFrame) -> dict[str, Any]:
        return {"clusters": train["label"].nunique()}

    def score(self, run: Run, train: pd.DataFrame, test: pd.DataFrame) -> float:
        return 100 * (1 - cluster_accuracy(run.predict(test.drop(columns="label"))["cluster"], test["label"]))

    def baselines(self, run: Run, train: pd.DataFrame, test: pd.DataFrame) -> list[Baseline]:
        clusters = train["label"].nunique()
        fitted = (_scaled(KMeans(clusters, n_init=10, random_state=seed)).fit(train) for seed in range(3))
        error = 100 * (1 - float(np.mean([cluster_accuracy(each.predict(test), test["label"]) for each in fitted])))
        return [Baseline("k-means", error, _noise(error, len(test)))]

    def standing(self, recipe: str, train: Any, test: Any, folder: Path, **options: Any) -> Standing:
        """A run for each seed, since the members of a population would start from the same centres."""
        alone, seeds = super().standing, options.pop("seeds", 1)
        runs = [alone(recipe, train, test, folder / str(seed), seed=seed, **options) for seed in range(seeds)]
        return Standing([each.scores[0] for each in runs], runs[0].baselines)


class Densities(Contest):
    caption = "Density estimation: test loss, nats per row"
    recipes = ("rbm",)
    sets: ClassVar = {
        "iris": _TABLES["iris"],
        "horse colic": lambda: tuple(part.drop(columns="9") for part in _TABLES["horse colic"]()),
        "tumours": _TABLES["tumours"],
        "pen digits": _TABLES["pen digits"],
    }

    def score(self, run: Run, train: pd.DataFrame, test: pd.DataFrame) -> float:
        return -run.evaluate(test)["test_log_likelihood"]

    def baselines(self, run: Run, train: pd.DataFrame, test: pd.DataFrame) -> list[Baseline]:
        rows, held_out = (each.drop(columns="label") for each in (train, test))
        if run.metrics["gaussian_columns"] < rows.shape[1] or rows.isna().any(axis=None):
            return [Baseline("Independent columns", -run.metrics["test_log_likelihood_baseline"])]
        scaler = StandardScaler().fit(rows)
        grid = {"n_components": [1, 2, 4, 8, 16, 32], "covariance_type": ["full", "diag"]}
        mixture = GridSearchCV(GaussianMixture(random_state=0), grid, cv=3).fit(scaler.transform(rows))
        return [Baseline("Gaussian mixture", np.log(scaler.scale_).sum() - mixture.score(scaler.transform(held_out)))]
