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
    """A deep belief network (Hinton et al. 2006): a stack of RBMs of which only the last is undirected. See `init`.

    Attributes:
        layers: From the bottom up. The visible layer of the last is the hidden layer below, then any one-hot label.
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
    """Initialises a deep belief network (Hinton et al. 2006), with Bernoulli hidden units and tied weights.

    Args:
        key: A PRNG key.
        sizes: The number of units in each layer: the data's, and then at least two hidden layers'.
        classes: The number of labels, whose one-hot code joins the top RBM's visible layer. With 0 there are none.
        visible: The type of the data's units.
        data: The training data. It is checked against the unit type, and the visible bias starts at its base rates.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained network, to pre-train with `greedy_learners`.

    Example:
        >>> import jax
        >>> from gated_jax.energy import dbn
        >>> network = dbn.init(jax.random.key(0), (6, 4, 4), classes=3)
        >>> network.top.sizes, dbn.logits(network, jax.numpy.ones((2, 6))).shape
        ((7, 4), (2, 3))
    """
    if len(sizes) < 3:
        raise ValueError(f"`sizes` must give the data's width and at least two hidden layers, not {tuple(sizes)}")
    keys = jax.random.split(key, len(sizes) - 1)
    bottom = rbm.init(keys[0], (sizes[0], sizes[1]), visible=visible, data=data)
    middle = [rbm.init(each, pair) for each, pair in zip(keys[1:-1], itertools.pairwise(sizes[1:-1]), strict=True)]
    units = Mixed((Bernoulli(), Softmax()), (sizes[-2], classes)) if classes else Bernoulli()
    return DBN((bottom, *middle, rbm.init(keys[-1], (sizes[-2] + classes, sizes[-1]), visible=units)), None, classes)


def features(network: DBN, x: Shaped[ArrayLike, "... visible"], *, depth: int = -1) -> Float[Array, "... units"]:
    """The activation probabilities of a hidden layer, by a deterministic upward pass, `h <- sigmoid(h W + c)`.

    Args:
        network: From `init`.
        x: The data.
        depth: How many layers to pass through. By default all but the top RBM, which gives that RBM's input.

    Returns:
        The probabilities at that depth, or `x` itself at depth 0.
    """
    start = as_floats("x", x, network.layers[0].sizes[0])
    return functools.reduce(lambda state, layer: rbm.features(layer, state), network.layers[:depth], start)


def greedy(depth: int, learner: Learner) -> Learner:
    """A learner for one stage of greedy layer-wise pre-training (Hinton et al. 2006), which trains one RBM of a DBN.

    That RBM sees the probabilities from the layers below and, if it is the top one, any label. The network's weights
    must still be tied.

    Args:
        depth: The layer to train, counted from 0 at the bottom.
        learner: An RBM's learner, from `contrastive.learner`.

    Returns:
        A `Learner` of the whole network, for `training.fit`. A batch is `(x, label)`, or `x` without classes.
    """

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
    """The learners for greedy layer-wise pre-training of a DBN, with default settings.

    They take SGD steps with momentum 0.9 and weight decay 2e-4, as Hinton et al. (2006) did. The lower layers learn by
    mean-field CD-1, and the top one by CD-3 on sampled inputs. Such a stack classifies far better than one of centred
    layers under Adam.

    Args:
        layers: The number of RBMs, `len(network.layers)`.
        steps: The updates for which each learner is to be run.
        rate: The peak learning rate. The rate rises for a tenth of the steps, and falls as a cosine.
        real_rate: Give it for Gaussian visible units: `0.2 / sqrt(columns)` suits standardised data. The first layer
            then takes Adam's steps at that peak rate, since its gradients grow as its variances fall, and samples its
            visible units, without which the variances could not be learned.

    Returns:
        A `greedy` learner for each layer, from the bottom up, to give to `training.fit` in turn.
    """
    schedule = functools.partial(optax.warmup_cosine_decay_schedule, 0, warmup_steps=steps // 10, decay_steps=steps)
    optimizer = optax.chain(optax.add_decayed_weights(2e-4, matrices), optax.sgd(schedule(rate), momentum=0.9))
    lower = contrastive.learner(optimizer, contrastive.cd(1, mean_field=True))
    top = contrastive.learner(optimizer, contrastive.cd(3), noise=binarise)
    first = lower if real_rate is None else contrastive.learner(optax.adam(schedule(real_rate)), contrastive.cd(1))
    return [greedy(depth, top if depth == layers - 1 else lower if depth else first) for depth in range(layers)]


def untied(network: DBN) -> DBN:
    """Unties a DBN's generative weights from its recognition weights, as `up_down_loss` needs.

    Args:
        network: Usually one that is pre-trained.

    Returns:
        A network with the same distribution, whose `generative` layers are copies of their own.
    """
    return network.replace(generative=jax.tree.map(jnp.copy, network.downward))  # a shared array cannot be donated


def up_down_loss(key: Key, network: DBN, batch: Tree, *, sweeps: int = 3) -> tuple[Array, Metrics]:
    """A loss whose gradient is the up-down rule (Hinton et al. 2006), the contrastive form of wake-sleep.

    Wake: states are sampled upwards, and each generative layer learns to predict the layer below. The top RBM runs a
    Gibbs chain from there, and learns by contrastive divergence. Sleep: states are sampled downwards from the chain's
    end, and each recognition layer learns to predict the layer above.

    Args:
        key: A PRNG key.
        network: From `untied`.
        batch: `(x, label)` with integer labels, or `x` alone for a network without classes.
        sweeps: The top RBM's Gibbs sweeps, run by `contrastive.cd`.

    Returns:
        The sum of the three terms, which is not a likelihood, and the metrics `wake` and `sleep`, in nats per row.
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
    """The class logits of a DBN: minus the top RBM's exact free energy with each label, up to a constant.

    The layers below pass probabilities up, not samples, so the result is deterministic.

    Args:
        network: One with `classes`.
        x: The data.

    Returns:
        Logits, whose softmax is the top RBM's `p(label | features)`.
    """
    return _logits(network, features(network, x))


@jax.jit
def classify(network: DBN, x: Shaped[ArrayLike, "... visible"]) -> Integer[Array, "..."]:
    """Predicts for each row the label that gives a DBN's top RBM the least free energy: the argmax of `logits`.

    Args:
        network: One with `classes`.
        x: The data.

    Returns:
        Labels, from 0 to `classes - 1`.
    """
    return logits(network, x).argmax(-1)


def discriminative_loss(key: Key, network: DBN, batch: Tree, *, noise: Noise = clean) -> tuple[Array, Metrics]:
    """The cross-entropy of a DBN's `logits`, for fine-tuning by back-propagation.

    The network then classifies better, but is no longer a model of its inputs.

    Args:
        key: A PRNG key, for the noise.
        network: One with `classes`.
        batch: `(x, label)`, with integer labels.
        noise: `(key, input) -> input`, such as dropout, applied to each layer's input.

    Returns:
        The mean cross-entropy in nats, and the metric `error`, the percentage of wrong labels.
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
    """Generates data from a DBN: samples the top RBM with `rbm.sample`, and then each layer below in turn.

    With `label`, each sample has an independent chain. Without, chains are resampled, so two may share an ancestor.

    Args:
        key: A PRNG key.
        network: From `init`.
        count: How many samples.
        label: The class to generate: one for all samples, or one for each. A label out of range raises `InputError` or,
            under `jit`, gives a row of NaN.
        sweeps: The top RBM's Gibbs sweeps.
        mean: Whether to give the visible means. Otherwise the visible units are drawn too, which real values need in
            order to have the data's spread.

    Returns:
        A row for each sample.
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
        labels = one_hot(jnp.broadcast_to(label, (count,)), network.classes)
        bias = top.hidden_bias + labels @ top.weights[width:]
        given = RBM(Bernoulli(), top.hidden, top.visible_bias[:width], bias, top.weights[:width])
        code, valid = rbm.sample(top_key, given, 1, sweeps=sweeps)[0], jnp.isfinite(labels[:, :1])
    bottom, (x, above, *_) = network.downward[0], _sample_down(down_key, network, code)
    return jnp.where(valid, bottom.visible.mean(bottom.visible_drive(above)) if mean else x, jnp.nan)


def likelihood_bound(
    key: Key, network: DBN, x: Shaped[ArrayLike, "... visible"], *, log_z: Scalar, samples: int = 5
) -> Float[Array, "..."]:
    """An unbiased estimate of a DBN's variational lower bound, `log p(x) >= E_q[log p(x, h) - log q(h | x)]`.

    q is the upward pass through the recognition weights. Any label is summed out.

    Args:
        key: A PRNG key.
        network: From `init`.
        x: Rows of states, not of means.
        log_z: The log partition function of `network.top`, from `likelihood`. The result is only as good a bound as
            that is an estimate.
        samples: The number of draws from q for each row.

    Returns:
        The bound for each row, in nats.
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
    pre_activation = code @ top.weights[:width] + top.hidden_bias  # shared by all labels
    return top.hidden.potential(pre_activation[..., None, :] + top.weights[width:]) + top.visible_bias[width:]


def _with_label(network: DBN, code: Array, label: Array | None) -> Array:
    return code if label is None else jnp.concatenate([code, one_hot(label, network.classes)], -1)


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
