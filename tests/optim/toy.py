"""A small classifier, in JAX and in NumPy."""

import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from scipy.special import log_softmax

from tests.helpers import normal

PARAMS = {"in": 0.7 * normal(0, 4, 3), "out": 0.7 * normal(1, 3, 5)}
BATCH = normal(2, 11, 4), np.arange(11) % 5
FLAT, UNRAVEL = ravel_pytree(PARAMS)
FLAT = np.asarray(FLAT, float)


def network(key, params, batch):
    hidden = jnp.tanh(batch[0] @ params["in"])
    return hidden @ params["out"], hidden


def cross_entropy(logits, batch):
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[1]).mean()


def numpy_network(flat):
    hidden = np.tanh(BATCH[0] @ flat[:12].reshape(4, 3))
    return hidden @ flat[12:].reshape(3, 5), hidden


def numpy_loss(flat, rows=slice(None)):
    return -log_softmax(numpy_network(flat)[0], 1)[np.arange(11), BATCH[1]][rows].mean()


def jacobians():
    """The outputs and hiddens, and each one's `(rows, units, parameters)` derivatives by central differences."""
    offsets = 1e-6 * np.eye(len(FLAT))
    changes = [[numpy_network(FLAT + d)[part] - numpy_network(FLAT - d)[part] for d in offsets] for part in range(2)]
    return numpy_network(FLAT), [np.stack(each, -1) / 2e-6 for each in changes]
