"""Tiny bipartite models with strong weights, and their distributions by brute force in NumPy."""

import itertools

import jax
import numpy as np
from flax import struct
from scipy import special

from gated_jax import units
from gated_jax._types import Leaf
from gated_jax.energy.bipartite import Bipartite
from gated_jax.energy.rbm import RBM
from tests.helpers import finite_gradient, normal

ROWS = 20_000
_STEP = 0.25


def random_rbm(visible, size, hidden=None, hidden_size=3, *, seed=0, scale=1.0):
    arrays = normal(seed, size), normal(seed + 1, hidden_size), scale * normal(seed + 2, size, hidden_size)
    return RBM(visible, hidden or units.Bernoulli(), *jax.device_put(arrays))


def learned(*excess):
    return units.LearnedGaussian(variance=0.1, log_excess=jax.device_put(np.log(np.float32(excess))))


MODELS = {
    "bernoulli": random_rbm(units.Bernoulli(), 4, scale=1.5),
    "spin": random_rbm(units.Spin(), 4, units.Spin(), scale=0.6),
    "gaussian": random_rbm(units.Gaussian(variance=0.5), 2),
    "learned": random_rbm(learned(0.3, 1.4), 2, scale=0.6),
    "softmax": random_rbm(units.Softmax(), 4),
    "mixed": random_rbm(units.Mixed((units.Bernoulli(), learned(0.4), units.Softmax()), (2, 1, 3)), 6),
}
BINARY, MIXED = MODELS["bernoulli"], MODELS["mixed"]
# Two sites of three states, under two bits and a mixture's component.
POTTS = random_rbm(units.Categorical(3), 6, units.Mixed((units.Bernoulli(), units.Categorical(4)), (2, 4)), 6)
# All off or all on, the second about four times as often, with a barrier that Gibbs sampling does not cross.
BIMODAL = BINARY.replace(
    **jax.device_put(
        {
            "weights": np.full((4, 3), 8, np.float32),
            "visible_bias": np.float32([-12, -11.5, -12.2, -11.8]),
            "hidden_bias": np.float32([-16, -15.5, -15.6]),
        }
    )
)


def layer(kind, size):
    """Every state of a layer, or a grid over real units, and the log of the volume that each stands for."""
    if isinstance(kind, units.Mixed):
        grids, volumes = zip(*map(layer, kind.parts, kind.sizes), strict=True)
        return np.array([np.concatenate(row) for row in itertools.product(*grids)]), sum(volumes)
    if isinstance(kind, units.Softmax):
        return np.eye(size), 0
    if isinstance(kind, units.Categorical):
        sites = size // kind.states
        return layer(units.Mixed((units.Softmax(),) * sites, (kind.states,) * sites), size)
    if isinstance(kind, units.Gaussian):
        return np.array(list(itertools.product(np.arange(-12, 12, _STEP), repeat=size))), size * np.log(_STEP)
    return np.array(list(itertools.product([-1.0 if isinstance(kind, units.Spin) else 0.0, 1.0], repeat=size))), 0


def precisions(kind, size):
    if isinstance(kind, units.Mixed):
        return np.concatenate(list(map(precisions, kind.parts, kind.sizes)))
    if isinstance(kind, units.Gaussian):
        return np.ones(size) / (kind.variance + np.exp(np.asarray(getattr(kind, "log_excess", -np.inf), float)))
    return np.zeros(size)


class Exact:
    """An RBM's distribution. `joint` has a row for each state in `v`, and a column for each in `h`."""

    def __init__(self, model):
        self.model = model = jax.tree.map(lambda leaf: np.asarray(leaf, float), model)
        self.v, volume = layer(model.visible, model.sizes[0])
        self.h, _ = layer(model.hidden, model.sizes[1])
        scores = self.scores(self.v)
        self.log_z = special.logsumexp(scores) + volume
        self.joint = special.softmax(scores)
        self.p = self.joint.sum(1)

    def scores(self, v):
        """Minus the energy of each row with each hidden state."""
        model = self.model
        own = v @ model.visible_bias - v**2 @ precisions(model.visible, model.sizes[0]) / 2
        return own[..., None] + (v @ model.weights + model.hidden_bias) @ self.h.T

    def free_energy(self, v):
        return -special.logsumexp(self.scores(v), -1)

    def log_p(self, v):
        return -self.free_energy(v) - self.log_z

    def posterior(self, v):
        return special.softmax(self.scores(v), -1)

    def features(self, v):
        return self.posterior(v) @ self.h

    def likelihoods(self):
        """`p(v | h)`, laid out as `joint`."""
        return self.joint / self.joint.sum(0)

    def draw(self, rows, seed=0):
        return np.random.default_rng(seed).choice(self.v, rows, p=self.p).astype(np.float32)


def gradient_of(function, model):
    """Finite differences in every array of a model."""
    leaves, form = jax.tree.flatten(model)

    def along(index):
        return lambda leaf: function(form.unflatten([*leaves[:index], leaf, *leaves[index + 1 :]]))

    return form.unflatten(finite_gradient(along(index), leaf) for index, leaf in enumerate(leaves))


def assert_drawn_from(samples, states, p):
    """Independent samples match within 4.5 standard errors: in every state's share, or for real units in moments."""
    samples = np.asarray(samples, float)

    def statistics(rows):
        if len(states) <= 64:
            return (rows[:, None] == states).all(-1)
        return np.c_[rows, (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)]

    mean = p @ statistics(states)
    error = np.sqrt(p @ (statistics(states) - mean) ** 2 / len(samples))
    np.testing.assert_array_less(np.abs(statistics(samples).mean(0) - mean), 4.5 * error + 2 / len(samples))


class View(Bipartite):
    weights: Leaf
    gains: Leaf

    def up(self, v):
        return v @ self.weights * self.gains

    def down(self, h):
        return (h * self.gains) @ self.weights.T


class Conditional(struct.PyTreeNode):
    """A one-hot context picks both biases, and a gain on each hidden unit's weights."""

    visible_biases: Leaf
    hidden_biases: Leaf
    gains: Leaf
    weights: Leaf

    def given(self, x):
        biases = x @ self.visible_biases, x @ self.hidden_biases
        return View(units.Bernoulli(), units.Bernoulli(), *biases, self.weights, x @ self.gains)

    def exact(self, context):
        visible, hidden, gains, weights = map(np.asarray, jax.tree.leaves(self))
        return Exact(RBM(BINARY.visible, BINARY.hidden, visible[context], hidden[context], weights * gains[context]))


CONDITIONAL = Conditional(*jax.device_put((normal(3, 2, 4), normal(4, 2, 3), 1 + normal(5, 2, 3) / 2, normal(6, 4, 3))))
VIEW = CONDITIONAL.given(np.eye(2, dtype=np.float32))
