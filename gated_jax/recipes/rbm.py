"""The restricted Boltzmann machine's recipe."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gated_jax import noise, optim, units
from gated_jax._types import Key, Self
from gated_jax.data import Coding, read_matrix, small_digits
from gated_jax.data.rows import Arrays, given_matrix, subsample
from gated_jax.energy import Bipartite, contrastive, likelihood, rbm
from gated_jax.energy.partition import fewest_states
from gated_jax.recipes.recipe import Json, Plan, Recipe, adamw, schedule
from gated_jax.recipes.settings import Rbm

_VARIANCE_FLOOR = 0.02  # of a column's own variance; without one, repeated values would have infinite density
_FEW_STATES, _MOST_WHITENED = 2**14, 4096


class RbmRecipe(Recipe):
    """`base_bias` makes independent units match the data's means."""

    settings: Rbm
    coding: Coding
    base_bias: np.ndarray

    metric, baseline_name, higher_is_better = "test_log_likelihood", "independent columns", True

    @classmethod
    def read_inputs(cls, path: Path) -> Arrays:
        return {"x": read_matrix(path, missing=True)}

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """8 x 8 digits, thresholded."""
        return cls.split({"x": (small_digits()[0] >= 0.5).astype(np.uint8)})

    @classmethod
    def prepare(cls, settings: Rbm, data: Arrays) -> Self:
        coding = Coding.for_density(data["x"], settings.visible)
        rows, width, real = len(data["x"]), len(coding.columns()), "real" in coding.kinds
        settings = settings.with_defaults(
            hidden=int(np.clip(min(4 * width, rows // 2), 16, 500)),
            learning_rate=min(0.02 / width**0.25, 0.01) / (3 if real else 1),
            prior=1.0 if real else 0.5,
        )
        recipe = cls(settings, coding, np.zeros(width))
        return dataclasses.replace(recipe, base_bias=np.asarray(rbm.base_rates(recipe.visible, recipe.encode(data))))

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of Bernoulli and of Gaussian visible units."""
        return len(self.coding.columns("binary", "probability")), len(self.coding.columns("real"))

    @property
    def visible(self) -> units.Units:
        parts = units.Bernoulli(), units.LearnedGaussian.create(self.sizes[1], floor=_VARIANCE_FLOOR)
        return units.Mixed(parts, self.sizes) if all(self.sizes) else parts[not self.sizes[0]]

    @property
    def grey(self) -> bool:
        return "probability" in self.coding.kinds

    def encode(self, data: Arrays) -> np.ndarray:
        return self.coding.apply(data["x"], "the data")

    def plan(self, train: np.ndarray) -> Plan:
        settings = self.settings
        assert settings.prior and settings.learning_rate
        chains = {
            "cd": contrastive.cd(settings.sweeps),
            "pcd": contrastive.pcd(settings.sweeps, chains=settings.batch_size),
            "tempering": contrastive.tempering(settings.sweeps, chains=settings.batch_size),
        }
        prior_weight = 1 / (2 * settings.prior**2 * len(train))

        def init(key: Key) -> rbm.RBM:
            assert settings.hidden
            fresh = rbm.init(key, (train.shape[1], settings.hidden), visible=self.visible)
            return fresh.replace(visible_bias=jnp.asarray(self.base_bias))

        def penalty(model: Bipartite, v: jax.Array) -> jax.Array:
            assert isinstance(model, rbm.RBM)
            sparse = contrastive.sparsity(settings.sparsity)(model, v) if settings.sparsity else 0
            return prior_weight * (model.weights**2).sum() + sparse

        optimizer = adamw(settings.learning_rate, 0.0)
        if settings.chains != "cd" and train.shape[1] <= _MOST_WHITENED:
            whiten = optim.whitening(subsample(train, 20_000))
            optimizer = optim.whitened_adamw(schedule(settings.learning_rate), whiten, weight_decay=0.0)
        corrupt = noise.binarise if self.grey else noise.clean
        learner = contrastive.learner(optimizer, chains[settings.chains], centred=True, noise=corrupt, penalty=penalty)
        return Plan(init, learner, train, settings.batch_size, evaluate_every=200 if len(train) < 2000 else 500)

    def validate(self, model: rbm.RBM, rows: np.ndarray) -> Json:
        """The negative log-likelihood, by a short run of AIS where `log Z` is no short sum."""
        if fewest_states(model) <= _FEW_STATES:
            log_z = likelihood.exact_log_z(model)
        else:
            log_z = likelihood.ais(
                jax.random.key(1), model, base_bias=self.base_bias, chains=32, temperatures=500
            ).log_z
        return {
            "valid_loss": rbm.free_energy(model, self._states(rows[:2000])).mean() + log_z - self.coding.log_jacobian
        }

    def baseline(self, train: np.ndarray, test: np.ndarray) -> float:
        v, bias = self._states(test), jnp.asarray(self.base_bias)
        each = (v * bias).sum(1) - self.visible.self_energy(v) - self.visible.potential(bias)
        return float(np.mean(np.asarray(each), dtype=float)) + self.coding.log_jacobian

    def evaluate(self, model: rbm.RBM, data: Arrays) -> Json:
        rows, key = self.encode(data), jax.random.split(jax.random.key(0))[1]
        options: Json = {"base_bias": self.base_bias, "temperatures": self.settings.temperatures}
        found = likelihood.log_likelihood(key, model, self._states(rows), **options)
        return {
            "test_log_likelihood": found.value + self.coding.log_jacobian,
            "test_log_likelihood_method": found.method,
            "test_log_likelihood_uncertainty": max(found.error, abs(found.value - found.reverse)),
            "test_log_likelihood_reverse": found.reverse + self.coding.log_jacobian,
            "test_log_likelihood_reliable": found.reliable,
            "test_log_likelihood_independent": self.baseline(rows, rows),
            "binary_columns": self.sizes[0],
            "gaussian_columns": self.sizes[1],
            "constant_columns": len(self.coding.columns("constant")),
        }

    def plots(self, model: rbm.RBM, data: Arrays) -> Json:
        from gated_jax import plots

        shape, width = plots.image_shape(self.coding.mean.shape), self.coding.mean.size
        rows = data["x"][:10].reshape(-1, width)
        holes = np.where(np.arange(width) < width / 2, rows, np.nan)
        greyed = np.nan_to_num(holes, nan=float(rows.min()) / 2 + float(rows.max()) / 2)
        filled = {"held out": rows, "half missing": greyed, "filled in": self.predict(model, {"x": holes})["filled"]}
        images, scales = (
            {name: each.reshape(-1, *shape) for name, each in filled.items()},
            dict.fromkeys(filled, "held out"),
        )
        return {
            "The hidden units' weights.": plots.filters(self.coding.in_columns(model.weights.T).T, shape),
            "Independent samples.": plots.generated(self._samples(model, jax.random.key(0), 50, sweeps=1000)),
            "Missing values, filled in with their means.": plots.image_rows(images, scale_of=scales),
        }

    def predict(self, model: rbm.RBM, inputs: dict[str, Any]) -> Arrays:
        layer, filled = self.encode({"x": (x := given_matrix(inputs, missing=True))}), {}
        if np.isnan(x).any():
            holed = np.isnan(layer).any(1)
            layer[holed] = rbm.inpaint(jax.random.key(0), model, layer[holed])
            filled["filled"] = np.where(np.isnan(x), self.coding.invert(layer).reshape(x.shape), x)
        return {"h": np.asarray(rbm.features(model, layer))} | filled

    def sample(self, model: rbm.RBM, key: Key, count: int = 100) -> Arrays:
        return self._samples(model, key, count, sweeps=5000)

    def _samples(self, model: rbm.RBM, key: Key, count: int, sweeps: int) -> Arrays:
        layer = rbm.sample(key, model, count, sweeps=sweeps, base_bias=self.base_bias, mean=self.grey)
        return {"samples": self.coding.invert(layer)}

    def _states(self, rows: np.ndarray) -> jax.Array:
        """A likelihood is that of bits, so probabilities are sampled, in the same way every time."""
        return (
            noise.binarise(jax.random.split(jax.random.key(0))[0], jnp.asarray(rows))
            if self.grey
            else jnp.asarray(rows)
        )
