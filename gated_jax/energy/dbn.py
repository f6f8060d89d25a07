"""The deep belief network (Hinton, Osindero and Teh 2006): sigmoid belief layers under an RBM that also sees a label.

Train it with successive calls of `fit`: `greedy` for each layer in turn, then `up_down_loss` on the `untied` network to
generate better, or `discriminative_loss` to classify better. Batches are `(x, label)`, with integer labels, or `x`
alone for a network without classes.
"""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jaxtyping import ArrayLike, Float, Integer, Shaped

from gated_jax._checks import as_floats, check_counts, check_indices
from gated_jax._precision import DType, builder, precise
from gated_jax._types import Key, Metrics, Node, Scalar, Tree
from gated_jax.energy import contrastive, rbm
from gated_jax.energy.rbm import RBM
from gated_jax.noise import Noise, binarise, clean
from gated_jax.training.learner import Learner, State, matrices
from gated_jax.units import Bernoulli, Mixed, Softmax, Units, label_loss, one_hot

__all__ = [
    "DBN",
    "classify",
    "discriminative_loss",
    "features",
    "greedy",
    "greedy_learners",
    "init",
    "likelihood_bound",
    "logits",
    "sample",
    "untied",
    "up_down_loss",
]


class DBN(Node):
    """A stack of RBMs of which only the last is undirected.

    Attributes:
        layers: From the bottom up. The visible layer of the last is the code from below, then any one-hot label.
        generative: The layers below the last as they run downwards, or `None` while they are tied to `layers`.
        classes: The number of labels, which may be 0.
    """

    layers: tuple[RBM, ...]
    generative: tuple[RBM, ...] | None
    classes: int = struct.field(pytree_node=False)

    @property
    def top(self) -> RBM:
        """The undirected layer."""
        return self.layers[-1]

    @property
    def upward(self) -> tuple[RBM, ...]:
        """The directed layers, with their recognition weights."""
        return self.layers[:-1]

    @property
    def downward(self) -> tuple[RBM, ...]:
        """The directed layers, with their generative weights."""
        return self.upward if self.generative is None else self.generative


@builder
def init(
    key: Key,
    sizes: Sequence[int],
    *,
    classes: int = 0,
    visible: Units = Bernoulli(),
    data: Shaped[ArrayLike, "rows visible"] | None = None,
    dtype: DType = None,
) -> DBN:
    """A fresh network with layers of `sizes` units, the data's first. The options are as for `rbm.init`."""
    if len(sizes) < 3:
        raise ValueError(f"`sizes` must give the data's width and at least two hidden layers, not {tuple(sizes)}")
    keys = jax.random.split(key, len(sizes) - 1)
    bottom = rbm.init(keys[0], (sizes[0], sizes[1]), visible=visible, data=data)
    middle = [rbm.init(each, pair) for each, pair in zip(keys[1:-1], itertools.pairwise(sizes[1:-1]), strict=True)]
    units = Mixed((Bernoulli(), Softmax()), (sizes[-2], classes)) if classes else Bernoulli()
    return DBN((bottom, *middle, rbm.init(keys[-1], (sizes[-2] + classes, sizes[-1]), visible=units)), None, classes)


def features(network: DBN, x: Shaped[ArrayLike, "... visible"], *, depth: int = -1) -> Float[Array, "... units"]:
    """Probabilities passed up through `depth` layers, by default as far as the code that the top RBM sees."""
    start = as_floats("x", x, network.layers[0].sizes[0])
    return functools.reduce(lambda state, layer: rbm.features(layer, state), network.layers[:depth], start)


def greedy(depth: int, learner: Learner) -> Learner:
    """Applies an RBM's learner to layer `depth` alone, counted from 0, on the probabilities from the layers below."""

    def init(network: DBN) -> State:
        if depth not in range(len(network.layers)) or network.generative is not None:
            raise ValueError(f"`greedy` trains one of layers 0 to {len(network.layers) - 1} of a network that is tied")
        return learner.init(network.layers[depth])._replace(params=network)

    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        network, (x, label) = state.params, _unpacked(state.params, batch)
        v = features(network, x, depth=depth)
        v = _with_label(network, v, label) if depth == len(network.upward) else v
        state, metrics = learner.step(key, state._replace(params=network.layers[depth]), v)
        layers = (*network.layers[:depth], state.params, *network.layers[depth + 1 :])
        return state._replace(params=network.replace(layers=layers)), metrics

    return Learner(init, step)


def greedy_learners(layers: int, steps: int, *, rate: float = 0.1, real_rate: float | None = None) -> list[Learner]:
    """A `greedy` learner for each of a network's `layers`, from the bottom up, each to be run for `steps`.

    They take SGD steps with momentum 0.9 and weight decay 2e-4, as Hinton, Osindero and Teh (2006) did, at a `rate`
    that rises for a tenth of the steps and falls as a cosine. The lower layers learn by mean-field CD-1, and the top
    one by CD-3 on sampled codes. Such a stack classifies far better than one of centred layers under Adam.

    Give `real_rate` for Gaussian visible units: `0.2 / sqrt(columns)` suits standardised data. The first layer then
    takes Adam's steps at that rate, since its gradients grow as its variances fall, and samples its visible units,
    without which the variances could not be learned.
    """
    schedule = functools.partial(optax.warmup_cosine_decay_schedule, 0, warmup_steps=steps // 10, decay_steps=steps)
    optimizer = optax.chain(optax.add_decayed_weights(2e-4, matrices), optax.sgd(schedule(rate), momentum=0.9))
    lower = contrastive.learner(optimizer, contrastive.cd(1, mean_field=True))
    top = contrastive.learner(optimizer, contrastive.cd(3), noise=binarise)
    first = lower if real_rate is None else contrastive.learner(optax.adam(schedule(real_rate)), contrastive.cd(1))
    return [greedy(depth, top if depth == layers - 1 else lower if depth else first) for depth in range(layers)]


def untied(network: DBN) -> DBN:
    """The same network, with generative weights of their own."""
    return network.replace(generative=jax.tree.map(jnp.copy, network.downward))  # a shared array cannot be donated


def up_down_loss(key: Key, network: DBN, batch: Tree, *, sweeps: int = 3) -> tuple[Array, Metrics]:
    """A loss whose gradient is the up-down rule, the contrastive form of wake-sleep.

    Wake: states are sampled upwards, and each generative layer learns to predict the layer below. The top RBM takes
    `sweeps` Gibbs sweeps from there, and learns by contrastive divergence. Sleep: states are sampled downwards from the
    chain's end, and each recognition layer learns to predict the layer above.
    """
    if network.generative is None:
        raise ValueError("up-down trains the two directions apart: start from `dbn.untied(network)`")
    (x, label), (wake_key, top_key, sleep_key) = _unpacked(network, batch), jax.random.split(key, 3)
    fixed = jax.lax.stop_gradient(network)
    awake = _sample_up(wake_key, fixed, x)
    v = _with_label(network, awake[-1], label)
    dream, _, _ = contrastive.cd(sweeps).draw(top_key, fixed.top, 0, v)
    contrast = contrastive.contrast(network.top, v, dream)
    asleep = _sample_down(sleep_key, fixed, dream[..., : awake[-1].shape[-1]])
    wake, sleep = _generative_cost(network, awake).mean(), _recognition_cost(network, asleep).mean()
    return wake + contrast + sleep, {"wake": wake, "sleep": sleep}


@precise
def logits(network: DBN, x: Shaped[ArrayLike, "... visible"]) -> Float[Array, "... classes"]:
    """Minus the top RBM's exact free energy with each label, up to a constant, with probabilities passed up."""
    return _logits(network, features(network, x))


@jax.jit
def classify(network: DBN, x: Shaped[ArrayLike, "... visible"]) -> Integer[Array, "..."]:
    """The label of least free energy."""
    return logits(network, x).argmax(-1)


def discriminative_loss(key: Key, network: DBN, batch: Tree, *, noise: Noise = clean) -> tuple[Array, Metrics]:
    """The cross-entropy of `logits`, for fine-tuning by back-propagation. `noise` acts on each layer's input.

    The network then classifies better, but is no longer a model of its inputs.
    """
    _require_classes(network)
    state, label = _unpacked(network, batch)
    *keys, last_key = jax.random.split(key, len(network.layers))
    for layer_key, layer in zip(keys, network.upward, strict=True):
        state = rbm.features(layer, noise(layer_key, state))
    assert label is not None
    return label_loss(_logits(network, noise(last_key, state)), label)


def sample(
    key: Key,
    network: DBN,
    count: int,
    *,
    label: Integer[ArrayLike, "..."] | None = None,
    sweeps: int = 1000,
    mean: bool = True,
) -> Float[Array, "{count} visible"]:
    """The visible means of independent samples, each of the class `label` (one for all, or one for each) if given.

    Without `mean` the visible units are drawn too, which real values need in order to have the data's spread.
    A label out of range raises `InputError` or, under `jit`, gives a row of NaN.
    """
    if label is not None:
        _require_classes(network)
        check_indices("labels", label, network.classes)
    return _sample(key, network, count, label, sweeps, mean)


@functools.partial(jax.jit, static_argnames=("count", "sweeps", "mean"))
def _sample(key: Key, network: DBN, count: int, label: ArrayLike | None, sweeps: int, mean: bool) -> Array:
    top_key, down_key = jax.random.split(key)
    top, width = network.top, network.top.sizes[0] - network.classes
    if label is None:
        code, valid = rbm.sample(top_key, top, count, sweeps=sweeps)[:, :width], jnp.array(True)
    else:
        labels = _one_hot(network, jnp.broadcast_to(label, (count,)))
        bias = top.hidden_bias + labels @ top.weights[width:]
        given = RBM(Bernoulli(), top.hidden, top.visible_bias[:width], bias, top.weights[:width])
        code, valid = rbm.sample(top_key, given, 1, sweeps=sweeps)[0], jnp.isfinite(labels[:, :1])
    bottom, (x, above, *_) = network.downward[0], _sample_down(down_key, network, code)
    return jnp.where(valid, bottom.visible.mean(bottom.visible_drive(above)) if mean else x, jnp.nan)


def likelihood_bound(
    key: Key, network: DBN, x: Shaped[ArrayLike, "... visible"], *, log_z: Scalar, samples: int = 5
) -> Float[Array, "..."]:
    """An unbiased estimate of the bound `log p(x) >= E_q[log p(x, h) - log q(h | x)]`, with any label summed out.

    `log_z` is the top RBM's, from `likelihood`. The result is only as good a bound as that is an estimate.
    """
    check_counts(samples=samples)
    rbm.check_data(network.layers[0].visible, x, states=True)
    return _bound(jax.random.split(key, samples), network, as_floats("x", x, network.layers[0].sizes[0])) - log_z


@jax.jit
@jax.default_matmul_precision("highest")
def _bound(keys: Key, network: DBN, x: Array) -> Array:
    def one(key: Key) -> Array:
        states = _sample_up(key, network, x)
        code = states[-1]
        if network.classes:
            top = jax.nn.logsumexp(_logits(network, code), -1) + code @ network.top.visible_bias[: code.shape[-1]]
        else:
            top = -rbm.free_energy(network.top, code)
        bottom = network.downward[0].visible  # a Gaussian's `loss` leaves out a constant, which this puts back
        constant = bottom.potential(jnp.zeros_like(x)) - bottom.loss(jnp.zeros_like(x), jnp.zeros_like(x))
        return top - constant - _generative_cost(network, states) + _recognition_cost(network, states)

    return jax.lax.map(one, keys).mean(0)


def _sample_up(key: Key, network: DBN, x: Array) -> list[Array]:
    states = [x]
    for depth, layer in enumerate(network.upward):
        states.append(layer.sample_hidden(jax.random.fold_in(key, depth), states[-1]))
    return states


def _sample_down(key: Key, network: DBN, code: Array) -> list[Array]:
    """The states of every layer up to `code`, the data's first."""
    states = [code]
    for depth, layer in enumerate(reversed(network.downward)):
        states.append(layer.sample_visible(jax.random.fold_in(key, depth), states[-1]))
    return states[::-1]


def _generative_cost(network: DBN, states: list[Array]) -> Array:
    pairs = zip(network.downward, itertools.pairwise(states), strict=True)
    return jnp.stack([layer.visible.loss(layer.visible_drive(above), below) for layer, (below, above) in pairs]).sum(0)


def _recognition_cost(network: DBN, states: list[Array]) -> Array:
    pairs = zip(network.upward, itertools.pairwise(states), strict=True)
    return jnp.stack([layer.hidden.loss(layer.hidden_drive(below), above) for layer, (below, above) in pairs]).sum(0)


def _logits(network: DBN, code: Array) -> Array:
    _require_classes(network)
    top, width = network.top, code.shape[-1]
    drive = code @ top.weights[:width] + top.hidden_bias  # shared by all labels
    return top.hidden.potential(drive[..., None, :] + top.weights[width:]) + top.visible_bias[width:]


def _with_label(network: DBN, code: Array, label: Array | None) -> Array:
    return jnp.concatenate([code, _one_hot(network, label)], -1) if network.classes else code


def _one_hot(network: DBN, label: Array | None) -> Array:
    _require_classes(network)
    assert label is not None
    return one_hot(label, network.classes)


def _require_classes(network: DBN) -> None:
    if not network.classes:
        raise ValueError("this network has no labels: build it with `classes`")


def _unpacked(network: DBN, batch: Tree) -> tuple[Array, Array | None]:
    if isinstance(batch, tuple | list) != bool(network.classes):
        raise ValueError("a batch is `(x, label)` for a network with classes, and `x` for one without")
    x, label = batch if network.classes else (batch, None)
    x = as_floats("x", x, network.layers[0].sizes[0])
    if not network.classes:
        return x, None
    assert label is not None
    check_indices("labels", label, network.classes)
    label = jnp.asarray(label)
    if label.shape != x.shape[:-1] or not jnp.issubdtype(label.dtype, jnp.integer):
        raise ValueError(f"`label` must be integers of shape {x.shape[:-1]}, not {label.dtype} of shape {label.shape}")
    return x, label
