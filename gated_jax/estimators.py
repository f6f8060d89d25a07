"""scikit-learn estimators. Each is a recipe trained in memory, with the command's settings, defaults and scaling.

As the command does, each holds out a tenth of its rows to choose its weights. A setting of `None` follows
the data. Outputs are float32, and the pure model is `model_`.
"""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gated_jax import recipes
from gated_jax.data.arrays import weighted
from gated_jax.data.rows import Arrays
from gated_jax.errors import InputError
from gated_jax.recipes.job import Job
from gated_jax.recipes.settings.registry import recipe_class
from gated_jax.recipes.skips import with_share

__all__ = ["RBM", "GatedClustering", "GatedSoftmax"]

Seed = int | np.random.RandomState | None

_SETTINGS_NAMES = {"n_components": "hidden", "n_clusters": "clusters"}
_estimator = dataclasses.dataclass(kw_only=True, repr=False, eq=False)


class _Estimator(BaseEstimator):
    _settings: ClassVar[type[recipes.Settings]]

    def _fit(self, data: Arrays) -> Self:
        options = {_SETTINGS_NAMES.get(name, name): value for name, value in self.get_params().items()}
        seed = int(check_random_state(options.pop("random_state")).randint(2**31 - 1))
        recipe = recipe_class(self._settings.kind).prepare(self._settings(seed=seed, **options), data)
        result = Job.of(recipe, data).fit(progress=False)
        self.recipe_, self.settings_ = with_share(recipe, result.table[0]), recipe.settings
        self.model_, self.history_ = jax.device_get(result.params), result.history
        return self

    def _given(self, X: Any) -> Arrays:
        check_is_fitted(self, "model_")
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        return {"x": validate_data(self, X, reset=False, ensure_all_finite=finite)}

    def _predict(self, X: Any) -> Arrays:
        rows = self._given(X)
        return self.recipe_.predict(self.model_, rows)

    def _headline(self, X: Any) -> float:
        rows = self._given(X)
        return self.recipe_.evaluate(self.model_, rows)[self.recipe_.metric]


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


@_estimator
class RBM(_Transformer):
    """A restricted Boltzmann machine for binary, real-valued or mixed columns, with `n_components` hidden units.

    `gated-jax train rbm --help` describes the other settings. `score` is a log-likelihood, so a search needs no labels.
    """

    _settings = recipes.Rbm

    n_components: int | None = recipes.Rbm.hidden
    visible: str = recipes.Rbm.visible
    hidden_units: str = recipes.Rbm.hidden_units
    chains: str | None = recipes.Rbm.chains
    components: int | None = recipes.Rbm.components
    blend: bool = recipes.Rbm.blend
    sweeps: int = recipes.Rbm.sweeps
    sparsity: float | None = recipes.Rbm.sparsity
    squared_l1: float | None = recipes.Rbm.squared_l1
    learning_rate: float | None = recipes.Rbm.learning_rate
    prior: float | None = recipes.Rbm.prior
    batch_size: int = recipes.Rbm.batch_size
    steps: int | None = recipes.Rbm.steps
    temperatures: int | None = recipes.Rbm.temperatures
    random_state: Seed = None

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learns the distribution of the rows. A NaN is a missing entry."""
        X = validate_data(self, X, ensure_min_samples=2, ensure_all_finite="allow-nan")
        self._fit(weighted(X, None if sample_weight is None else np.asarray(sample_weight), "X"))
        self._n_features_out = self.settings_.hidden
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The mean of each hidden unit."""
        rows = self._given(X)
        return self.recipe_.transformed(self.model_, rows["x"]).copy()  # type: ignore[attr-defined]

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-probability. Every call estimates `log Z`, so give all the rows at once."""
        found = self._predict(X)
        if "log_probability" not in found:
            raise InputError("a row of probabilities has no log-probability: train on bits")
        return found["log_probability"]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of a row, in nats. An estimate that cannot be trusted comes with a warning."""
        return self._headline(X)

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> np.ndarray:
        """Rows from the model, in the data's own units."""
        key = jax.random.key(check_random_state(random_state).randint(2**31 - 1))
        check_is_fitted(self, "model_")
        return self.recipe_.sample(self.model_, key, n_samples)["samples"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@_estimator
class GatedSoftmax(ClassifierMixin, _Estimator):
    """The gated softmax classifier. `gated-jax train gated-softmax --help` describes the settings."""

    _settings = recipes.GatedSoftmax

    hidden: int = recipes.GatedSoftmax.hidden
    factors: int = recipes.GatedSoftmax.factors
    noise_level: float = recipes.GatedSoftmax.noise_level
    learning_rate: float = recipes.GatedSoftmax.learning_rate
    weight_decay: float | None = recipes.GatedSoftmax.weight_decay
    batch_size: int = recipes.GatedSoftmax.batch_size
    steps: int = recipes.GatedSoftmax.steps
    random_state: Seed = None

    def fit(self, X: Any, y: ArrayLike | None) -> Self:
        """Learns each row's class."""
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, label = np.unique(np.asarray(y), return_inverse=True)
        return self._fit({"x": X, "label": label})

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        return self._predict(X)["probabilities"].copy()

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


@_estimator
class GatedClustering(ClusterMixin, _Transformer):
    """Gated clustering of one modality. `gated-jax train gated-clustering --help` describes the settings."""

    _settings = recipes.GatedClustering

    n_clusters: int = recipes.GatedClustering.clusters
    hidden: int = recipes.GatedClustering.hidden
    factors: int = recipes.GatedClustering.factors
    noise_level: float = recipes.GatedClustering.noise_level
    learning_rate: float = recipes.GatedClustering.learning_rate
    batch_size: int = recipes.GatedClustering.batch_size
    steps: int = recipes.GatedClustering.steps
    random_state: Seed = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the clusters, and each row's as `labels_`."""
        self._fit({"x": validate_data(self, X, ensure_min_samples=2)})
        self._n_features_out, self.labels_ = self.n_clusters, self.predict(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable cluster."""
        return self._predict(X)["cluster"]

    def transform(self, X: Any) -> np.ndarray:
        """The probability of each cluster."""
        return self._predict(X)["memberships"].copy()

    def score(self, X: Any, y: Any = None) -> float:
        """The share of the standardised rows' variance that the model reconstructs."""
        return 1 - self._headline(X)
