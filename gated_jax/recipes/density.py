"""How an RBM is trained, scored and sampled, whatever its rows stand for."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gated_jax import noise, optim, units
from gated_jax._types import Json, Key, Self
from gated_jax.data.rows import Arrays, subsample
from gated_jax.energy import Bipartite, contrastive, equilibrium, likelihood, mixture, potts, rbm
from gated_jax.energy.sites import is_discrete
from gated_jax.recipes.recipe import Plan, Recipe, adamw, schedule
from gated_jax.recipes.settings import Rbm
from gated_jax.recipes.skips import encoded_parts

_MOST_WHITENED = 4096
_MIXTURE_VALUES, _MOST_VALIDATED, _MOST_VALIDATED_WITH_GAPS = 3_000_000, 2000, 500


class Rows(NamedTuple):
    """Rows of the visible layer, with NaN for missing entries, and how many rows each counts as."""

    v: np.ndarray
    weights: np.ndarray

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.v).any())

    def mean(self, each: Any) -> float:
        return float(np.average(np.asarray(each, float), weights=self.weights))

    def for_validation(self) -> "Rows":
        return subsample(self, _MOST_VALIDATED_WITH_GAPS if self.has_gaps else _MOST_VALIDATED)

    def for_mixture(self) -> "Rows":
        return subsample(self, max(_MIXTURE_VALUES // self.v.shape[1], 1000))


class DensityRecipe(Recipe):
    """A subclass says what the visible layer is.

    Attributes:
        base_bias: It makes independent units match the data's means.
        smoothing: That of the mixture at which anchored training starts.
        log_z: The model's, where a finished run has told it.
    """

    settings: Rbm
    base_bias: np.ndarray
    _: dataclasses.KW_ONLY
    smoothing: float | None = None
    log_z: float | None = None

    metric, baseline_name, higher_is_better = "test_log_likelihood", "independent columns", True

    @property
    def visible(self) -> units.Units:
        raise NotImplementedError

    @property
    def grey(self) -> bool:
        """Whether rows hold probabilities, from which bits are drawn."""
        return False

    def log_jacobians(self, v: np.ndarray) -> np.ndarray:
        """What turns each row's log-density in the layer into one of the data."""
        return np.zeros(len(v))

    def fitted(self, data: Arrays) -> Self:
        """With the base rates, and with the mixture that validation prefers if the chains are anchored."""
        rows = self.encode(data)
        bias = np.asarray(rbm.base_rates(self.visible, rows.v, weights=rows.weights))
        if self.settings.chains != "anchored":
            return dataclasses.replace(self, base_bias=bias)
        train, valid = encoded_parts(self, data)
        train, valid, given = train.for_mixture(), self._states(valid.for_mixture()), self.settings.components
        components, smoothing = mixture.choose(
            jax.random.key(0),
            self.visible,
            self._states(train).v,
            valid.v,
            weights=(train.weights, valid.weights),
            components=(given,) if given else mixture.COMPONENTS,
        )
        settings = self.settings.with_defaults(components=components)
        return dataclasses.replace(self, settings=settings, base_bias=bias, smoothing=smoothing)

    def informed(self, metrics: Json) -> Self:
        return dataclasses.replace(self, log_z=metrics.get("log_z"))

    def plan(self, train: Rows) -> Plan:
        settings, count = self.settings, float(train.weights.sum())
        hidden, anchored = settings.hidden, settings.chains == "anchored"
        assert hidden and settings.prior and settings.learning_rate
        prior = contrastive.gaussian_prior(settings.prior, rows=count)
        motifs = potts.squared_l1(settings.squared_l1) if settings.squared_l1 else None
        sparse = contrastive.sparsity(settings.sparsity) if settings.sparsity else None

        def init(key: Key) -> rbm.RBM:
            layer = units.DReLU.create(hidden) if settings.hidden_units == "drelu" else units.Bernoulli()
            if not anchored:
                fresh = rbm.init(key, (train.v.shape[1], hidden), visible=self.visible, hidden=layer)
                return fresh.replace(visible_bias=jnp.asarray(self.base_bias))
            # Every seed starts from the very mixture that validation chose: another might miss a mode.
            v, weights = self._states(train.for_mixture())
            chosen: Json = {"components": settings.components, "smoothing": self.smoothing}
            start = mixture.fit(jax.random.key(0), self.visible, v, weights=weights, **chosen)
            return equilibrium.init(key, start, hidden, hidden=layer)

        def penalty(model: Bipartite, v: jax.Array) -> jax.Array:
            return prior(model, v) + sum(each(model, v) for each in (motifs, sparse) if each)

        options: Json = {"noise": noise.binarise if self.grey else noise.clean, "missing": train.has_gaps}
        learner = contrastive.learner(self._optimizer(train), self._chains(), centred=True, penalty=penalty, **options)
        data = train._asdict() if np.ptp(train.weights) else train.v
        every, callbacks = 200 if len(train.v) < 2000 else 500, [contrastive.warn_of_collapse]
        return Plan(init, learner, data, settings.batch_size, evaluate_every=every, callbacks=callbacks)

    def validate(self, model: rbm.RBM, rows: Rows) -> Json:
        """The negative log-likelihood, by short runs of AIS where `log Z` is no short sum."""
        rows, log_probabilities = self._validated(model, rows)
        return {"valid_loss": -rows.mean(log_probabilities)}

    def baseline(self, train: Rows, test: Rows) -> float:
        arrays = jax.device_put((self.base_bias, np.zeros(1), np.zeros((len(self.base_bias), 1))))
        columns = mixture.Mixture(self.visible, units.Categorical(1), *arrays)
        return self._score(columns, test)

    def evaluate(self, model: rbm.RBM, data: Arrays) -> Json:
        found = self._likelihood(model, rows := self.encode(data))
        shift = rows.mean(self.log_jacobians(rows.v))
        start = {"test_log_likelihood_mixture": self._score(model.anchor, rows)} if hasattr(model, "anchor") else {}
        return {
            "test_log_likelihood": found.value + shift,
            "test_log_likelihood_method": found.method,
            "test_log_likelihood_uncertainty": max(found.error, found.gap),
            "test_log_likelihood_reverse": found.reverse + shift,
            "test_log_likelihood_reliable": found.reliable,
            "test_log_likelihood_independent": self.baseline(rows, rows),
            **start,
            "log_z": found.log_z,
        }

    def features(self, model: rbm.RBM, v: np.ndarray) -> np.ndarray:
        """The hidden units' means, less those of the mixture's components."""
        return np.asarray(rbm.features(model, v))[:, : self.settings.hidden]

    def log_probabilities(self, model: rbm.RBM, v: np.ndarray) -> np.ndarray:
        """Of each row. `log Z` does not depend on the rows, unless they show that it is too small."""
        key, log_z = jax.random.key(0), self.log_z
        masses = likelihood.unnormalised(key, model, v, base_bias=self.base_bias)
        if log_z is None:
            drawn = np.asarray(rbm.sample(key, model, 256, sweeps=500, base_bias=self.base_bias))
            log_z = self._likelihood(model, Rows(drawn, np.ones(len(drawn)))).log_z
        whole = ~np.isnan(v).any(1)
        if is_discrete(self.visible, v.shape[1]) and (masses[whole] > log_z + 1e-3).any():
            log_z = self._likelihood(model, Rows(v[whole], np.ones(whole.sum()))).log_z
        return likelihood.normalised(model, masses, log_z) + self.log_jacobians(v)

    def draw(self, model: rbm.RBM, key: Key, count: int, *, sweeps: int | None = None) -> np.ndarray:
        """Samples of the visible layer. The way from a mixture, or over few units, is the shorter."""
        components = self.settings.components or 0
        sweeps = sweeps or (1000 if components > 1 or (components and model.sizes[0] < 100) else 5000)
        return np.asarray(rbm.sample(key, model, count, sweeps=sweeps, base_bias=self.base_bias, mean=self.grey))

    def coupling_scores(self, model: rbm.RBM, drawn: np.ndarray | None = None) -> np.ndarray:
        """`potts.couplings`, averaged over the model's own samples, so that no data is needed."""
        drawn = self.draw(model, jax.random.key(0), 500, sweeps=500) if drawn is None else drawn
        return np.asarray(
            potts.couplings(model, drawn, gap=0 if isinstance(model.visible, units.Categorical) else None)
        )

    def comparisons(self, rows: Rows, drawn: np.ndarray, *, states: int = 1) -> Json:
        """Figures of samples beside data."""
        from gated_jax import plots

        return {
            "Held-out data and samples, on the data's principal components.": plots.principal_components(
                rows.v, drawn, weights=rows.weights
            ),
            "The samples' moments against the held-out data's.": plots.moments(
                rows.v, drawn, states=states, weights=rows.weights
            ),
        }

    def _validated(self, model: rbm.RBM, rows: Rows) -> tuple[Rows, np.ndarray]:
        """Some of the rows, and their rough log-probabilities."""
        key, rows = jax.random.key(1), rows.for_validation()
        masses = likelihood.unnormalised(key, model, self._states(rows).v, base_bias=self.base_bias, chains=4)
        log_z = float(likelihood.quick_log_z(key, model, base_bias=self.base_bias))
        return rows, masses - log_z + self.log_jacobians(rows.v)

    def _chains(self) -> contrastive.Chains:
        kind, sweeps = self.settings.chains, self.settings.sweeps
        if kind == "cd":
            return contrastive.cd(sweeps)
        persistent: Json = {
            "anchored": contrastive.anchored,
            "pcd": contrastive.pcd,
            "tempering": contrastive.tempering,
        }
        return persistent[str(kind)](sweeps, chains=self.settings.batch_size)

    def _optimizer(self, train: Rows) -> optax.GradientTransformation:
        rate, kind = self.settings.learning_rate, self.settings.chains
        assert rate
        momentum = 0.5 if kind == "anchored" else 0.9  # with more, chains that lag would swing between modes
        if kind == "cd" or train.v.shape[1] > _MOST_WHITENED:
            return adamw(rate, 0.0, b1=momentum)
        v = subsample(train.v, 20_000)
        v = np.where(np.isnan(v), self.visible.mean(jnp.asarray(self.base_bias)), v)
        whiten = optim.whitening(v, bias="visible_bias" if kind == "anchored" else None)
        return optim.whitened_adamw(schedule(rate), whiten, b1=momentum, weight_decay=0.0)

    def _likelihood(self, model: rbm.RBM, rows: Rows) -> likelihood.Likelihood:
        key, (v, weights) = jax.random.split(jax.random.key(0))[1], self._states(rows)
        options: Json = {"base_bias": self.base_bias, "temperatures": self.settings.temperatures_for(v.shape[1])}
        return likelihood.log_likelihood(key, model, v, weights=weights, **options)

    def _score(self, model: mixture.Mixture, rows: Rows) -> float:
        return rows.mean(mixture.log_probability(model, self._states(rows).v) + self.log_jacobians(rows.v))

    def _states(self, rows: Rows) -> Rows:
        """A likelihood is that of bits, so probabilities are sampled, in the same way every time."""
        if not self.grey:
            return rows
        bits = noise.binarise(jax.random.split(jax.random.key(0))[0], jnp.asarray(rows.v))
        return rows._replace(v=np.where(np.isnan(rows.v), np.nan, bits))
