"""A noisy regression. The tests share its learner, so that they share its compiled step."""

import signal

import jax
import numpy as np
import optax

from gated_jax import training
from tests.helpers import KEY, normal

DATA = normal(0, 20, 3), normal(1, 20, 2)
PARAMS = {"w": normal(2, 3, 2), "b": normal(3, 2)}
BATCHES = [tuple(array[start : start + 8] for array in DATA) for start in (0, 8, 16)]  # the last is short
KEYS = jax.random.split(KEY, 3)
POPULATION = {"w": normal(4, 3, 3, 2), "b": normal(5, 3, 2)}


def loss(key, params, batch):
    error = batch[0] @ params["w"] + params["b"] - batch[1]
    return (error**2).mean() + 0.1 * jax.random.uniform(key) * params["b"].sum(), {"error": abs(error).mean()}


def generate(key):
    x = jax.random.normal(key, (8, 3))
    return x, x[:, 1:]


def make(rate):
    return training.gradient(loss, optax.sgd(rate, momentum=0.5))


LEARNER = make(0.1)


def fit(data=DATA, *, key=KEY, learner=LEARNER, params=PARAMS, **options):
    defaults = {"steps": 7, "log_every": 3, "batch_size": 8 if isinstance(data, tuple) else None}
    return training.fit(key, learner, params, data, **(defaults | options))


def total(params):
    return {"total": np.sum(np.asarray(params["w"]))}


def press_ctrl_c(*_):
    signal.default_int_handler(signal.SIGINT, None)


def steps_of(result):
    return [record["step"] for record in result.history]
