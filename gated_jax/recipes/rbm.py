"""The restricted Boltzmann machine's recipe."""

import functools
import math
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gated_jax import noise
from gated_jax._types import Key
from gated_jax.data import read_matrix, small_digits
from gated_jax.energy import Bipartite, contrastive, likelihood, rbm
from gated_jax.recipes import outputs
from gated_jax.recipes.coding import Coding
from gated_jax.recipes.recipe import (
    Arrays,
    Json,
    Plan,
    Trained,
    given_matrix,
    given_or_builtin,
    hold_out_rows,
    open_ended_decay,
    thinned,
    with_defaults,
)
from gated_jax.recipes.settings import Rbm

SELECT_BY = "train_reconstruction_error"


def datasets(settings: Rbm) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, hold_out_rows)


def builtin() -> tuple[Arrays, Arrays]:
    """8 x 8 digits, thresholded."""
    return hold_out_rows({"x": (small_digits()[0] >= 0.5).astype(np.uint8)})


def read(path: Path) -> Arrays:
    return {"x": read_matrix(path)}


def prepare(settings: Rbm, train: Arrays) -> tuple[Rbm, Json]:
    coding = Coding.fit(train["x"], settings.visible)
    layer = coding.encode(train["x"])
    rows, width = layer.shape
    settings = with_defaults(
        settings,
        hidden=int(np.clip(min(4 * width, rows // 2), 16, 500)),
        learning_rate=min(0.06 / math.sqrt(width), 0.01) / (3 if coding.sizes[1] else 1),
        prior=1.0 if coding.sizes[1] else 0.5,
    )
    return settings, {"coding": coding.to_json(), "base_bias": rbm.base_rates(coding.units(), layer).tolist()}


def plan(settings: Rbm, facts: Json, train: Arrays, test: Arrays) -> Plan:
    assert settings.hidden and settings.learning_rate and settings.prior
    coding = Coding.from_json(facts["coding"])
    layer, watched = coding.encode(train["x"]), coding.encode(test["x"])[:1000]
    fresh = functools.partial(rbm.init, sizes=(layer.shape[1], settings.hidden), visible=coding.units())
    chains = {
        "cd": contrastive.cd(settings.sweeps),
        "pcd": contrastive.pcd(settings.sweeps, chains=settings.batch_size),
        "tempering": contrastive.tempering(settings.sweeps, chains=settings.batch_size),
    }
    prior_weight = 1 / (2 * settings.prior**2 * len(layer))

    def penalty(model: Bipartite, v: jax.Array) -> jax.Array:
        assert isinstance(model, rbm.RBM)
        sparse = contrastive.sparsity(settings.sparsity)(model, v) if settings.sparsity else 0
        return prior_weight * (model.weights**2).sum() + sparse

    learner = contrastive.learner(
        optax.adam(open_ended_decay(settings.learning_rate, halved_at=3000)),
        chains[settings.chains],
        centred=True,
        noise=noise.binarise if coding.grey else noise.clean,
        penalty=penalty,
    )
    return Plan(
        lambda key: fresh(key).replace(visible_bias=jnp.array(facts["base_bias"])),
        learner,
        layer,
        settings.batch_size,
        functools.partial(_watch, train=thinned(layer), test=watched),
    )


def evaluate(trained: Trained, data: Arrays) -> Json:
    coding, (sampling_key, key) = Coding.from_json(trained.facts["coding"]), jax.random.split(jax.random.key(0))
    layer = jnp.asarray(coding.encode(data["x"]))
    layer = noise.binarise(sampling_key, layer) if coding.grey else layer
    base_bias = jnp.array(trained.facts["base_bias"])
    found = likelihood.log_likelihood(
        key,
        trained.model,
        layer,
        base_bias=base_bias,
        temperatures=trained.settings.get("temperatures", Rbm.temperatures),
    )
    independent = coding.units()
    baseline = (layer @ base_bias - independent.self_energy(layer) - independent.potential(base_bias)).mean()
    return {
        "test_log_likelihood": found.value + coding.log_jacobian,
        "test_log_likelihood_method": found.method,
        "test_log_likelihood_uncertainty": max(found.error, abs(found.value - found.reverse)),
        "test_log_likelihood_reverse": found.reverse + coding.log_jacobian,
        "test_log_likelihood_reliable": found.reliable,
        "test_log_likelihood_independent": float(baseline) + coding.log_jacobian,
        "binary_columns": coding.sizes[0],
        "gaussian_columns": coding.sizes[1],
        "constant_columns": len(coding.binary) - sum(coding.sizes),
    }


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    coding = Coding.from_json(trained.facts["coding"])
    shape, width = plots.image_shape(coding.shape), len(coding.binary)
    rows = data["x"][:10].reshape(-1, width)
    holes = np.where(np.arange(width) < width / 2, rows, np.nan)
    greyed = np.nan_to_num(holes, nan=float(rows.min()) / 2 + float(rows.max()) / 2)
    filled = {"held out": rows, "half missing": greyed, "filled in": predict(trained, {"x": holes})["filled"]}
    images = {name: each.reshape(-1, *shape) for name, each in filled.items()}
    return {
        "The hidden units' weights.": plots.filters(coding.spread_out(np.asarray(trained.model.weights).T).T, shape),
        "Independent samples.": outputs.picture(_sample(trained, jax.random.key(0), 50, sweeps=1000)),
        "Missing values, filled in with their means.": plots.image_rows(
            images, scale_of=dict.fromkeys(images, "held out")
        ),
    }


def read_inputs(path: Path) -> Arrays:
    return {"x": read_matrix(path, missing=True)}


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    x = given_matrix(inputs, missing=True)
    coding = Coding.from_json(trained.facts["coding"])
    layer, filled = coding.encode(x), {}
    if np.isnan(x).any():
        holed = np.isnan(layer).any(1)
        layer[holed] = rbm.inpaint(jax.random.key(0), trained.model, layer[holed])
        filled["filled"] = np.where(np.isnan(x), coding.decode(layer).reshape(x.shape), x)
    return {"h": np.asarray(rbm.features(trained.model, layer))} | filled


def sample(trained: Trained, key: Key, count: int = 100) -> Arrays:
    return _sample(trained, key, count, sweeps=5000)


def _sample(trained: Trained, key: Key, count: int, sweeps: int) -> Arrays:
    coding, base_bias = Coding.from_json(trained.facts["coding"]), jnp.array(trained.facts["base_bias"])
    layer = rbm.sample(key, trained.model, count, sweeps=sweeps, base_bias=base_bias, mean=coding.grey)
    return {"samples": coding.decode(np.asarray(layer))}


@jax.jit
def _watch(model: rbm.RBM, *, train: jax.Array, test: jax.Array) -> Json:
    """Cheap signs of health. A growing gap means overfitting."""
    h = rbm.features(model, train)
    return {
        "train_reconstruction_error": ((rbm.reconstruct(model, train) - train) ** 2).mean(),
        "free_energy_gap": rbm.free_energy(model, test).mean() - rbm.free_energy(model, train).mean(),
        "saturated_share": (jnp.abs(h.mean(0) - 0.5) > 0.499).mean(),
    }
