"""Conditional RBMs of motion: each frame has an RBM, whose parameters depend on the frames before it.

`past` is `(..., order, features)`, the oldest frame first, as `data.histories` gives it. A `style` is a one-hot vector
or a blend of them. Train with `learner` on batches `(past, frame)`, or `(past, style, frame)` for the styled model.
"""

import functools

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax import gating
from gated_jax._checks import as_floats, check_batch, check_counts
from gated_jax._kernels import normal
from gated_jax._precision import DType, builder, float_type, precise
from gated_jax._types import Key, Leaf, Metrics, Node, Scalar, Tree
from gated_jax.energy import bipartite, contrastive, rbm
from gated_jax.gating import Factored, Gate, X, Y
from gated_jax.layers import Linear
from gated_jax.noise import gaussian
from gated_jax.relational.grbm import view
from gated_jax.training.learner import Learner, State
from gated_jax.units import Gaussian

__all__ = ["CRBM", "FCRBM", "crbm", "fcrbm", "generate", "learner", "predict"]

Past = Shaped[ArrayLike, "... order features"]


class CRBM(Node):
    """The conditional RBM of Taylor et al. (2007): an RBM whose biases each gain a linear function of past frames.

    Build one with `crbm`.

    Attributes:
        machine: The RBM over a frame and the hidden units.
        to_visible: From the concatenated past frames to the frame's bias: the autoregressive weights.
        to_hidden: From the concatenated past frames to the hidden units' bias.
    """

    machine: rbm.RBM
    to_visible: Linear
    to_hidden: Linear

    @precise
    def given(self, past: Past) -> bipartite.Bipartite:
        """The RBM over the frame that follows each `past`, whose oldest frame comes first."""
        stacked = _stacked(past, len(self.to_visible.weights))
        return _shifted(self.machine, self.to_visible(stacked), self.to_hidden(stacked))


class FCRBM(Node):
    """The factored conditional RBM of Taylor and Hinton (2009), in which style features gate all three connections.

    Build one with `fcrbm`.

    Attributes:
        style_features: The paper's R, `(styles, features)`, which embeds a style.
        gate: Joins the style's features, the frame and the hidden units.
        to_visible: From the past to the frame's bias. Its factors are gated by the style's factors in `gate`.
        to_hidden: From the past to the hidden units' bias, gated by those same factors.
    """

    style_features: Leaf
    gate: Gate
    to_visible: Factored
    to_hidden: Factored

    @precise
    def given(self, past: Past, style: Shaped[ArrayLike, "... styles"]) -> bipartite.Bipartite:
        """The RBM over the frame that follows each `past`, in a `style` that is one-hot or a blend of styles."""
        stacked = _stacked(past, len(self.to_visible.filters(X)))
        machine = view(self.gate, {X: as_floats("style", style, len(self.style_features)) @ self.style_features})
        biases = (
            core.expand(Y, core.project(X, stacked) * machine.context[X]) for core in (self.to_visible, self.to_hidden)
        )
        return _shifted(machine, *biases)


@builder
def crbm(key: Key, sizes: tuple[int, int], *, order: int, dtype: DType = None) -> CRBM:
    """Builds a conditional RBM of standardised, real-valued frames, from Taylor et al. (2007).

    With p for the concatenated past frames, the next frame has a Gaussian-Bernoulli RBM with visible bias `a + A p` and
    hidden bias `b + B p`. `A` and `B` start at zero.

    Args:
        key: For the initial weights.
        sizes: The number of features in a frame, and of hidden units.
        order: The number of past frames that the model sees.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A model to train with `motion.learner` on batches `(past, frame)`.
    """
    check_counts(order=order)
    layers = (Linear(jnp.zeros((order * sizes[0], size)), None) for size in sizes)
    return CRBM(rbm.init(key, sizes, visible=Gaussian()), *layers)


@builder
def fcrbm(
    key: Key,
    sizes: tuple[int, int],
    *,
    order: int,
    styles: int,
    factors: int = 200,
    style_features: int = 20,
    dtype: DType = None,
) -> FCRBM:
    """Builds a factored conditional RBM of standardised frames in several styles, from Taylor and Hinton (2009).

    With p for the concatenated past frames, z for the style's features and `s = Wz'z`, the next frame v has an RBM with
    couplings `sum_f (Wv'v)_f (Wh'h)_f s_f`, visible bias `a + Av ((Ap'p) * s)` and hidden bias `b + Bh ((Bp'p) * s)`.
    All styles start alike, with `s` near 1.

    Args:
        key: For the initial weights.
        sizes: The number of features in a frame, and of hidden units.
        order: The number of past frames that the model sees.
        styles: The number of styles.
        factors: The number of factors in each of the three connections.
        style_features: The length of z, a style's learned embedding.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A model to train with `motion.learner` on batches `(past, style, frame)`.
    """
    check_counts(order=order, styles=styles)
    style_key, gate_key, *keys = jax.random.split(key, 4)
    gate = gating.with_label_layer(gating.factored(gate_key, (style_features, *sizes), factors=factors), X)
    cores = (
        gating.factored(each, (order * sizes[0], size), factors=factors).core
        for each, size in zip(keys, sizes, strict=True)
    )
    features = (1 + normal(style_key, (styles, style_features))) / style_features
    return FCRBM(features, gate, *cores)  # type: ignore[arg-type]


def learner(optimizer: optax.GradientTransformation, *, sweeps: int = 1, past_noise: Scalar = 0.5) -> Learner:
    """Makes a learner that trains a `CRBM` or an `FCRBM` by contrastive divergence, with mean-field frames.

    A batch is `(past, frame)`, or `(past, style, frame)` for an `FCRBM`. `past` is `(rows, order, features)`, the
    oldest frame first, as `data.histories` gives it, and a style is a one-hot vector or a blend of them.

    Args:
        optimizer: Any Optax optimizer.
        sweeps: The number of Gibbs sweeps: the k of CD-k.
        past_noise: The standard deviation of Gaussian noise on the past, which keeps long samples stable.

    Returns:
        A `Learner` for `training.fit`. A step raises `ValueError` unless its batch has one frame, and any style, for
        each past.
    """
    inner = contrastive.learner(optimizer, contrastive.cd(sweeps, mean_field=True))

    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        (past, *rest), (noise_key, key) = batch, jax.random.split(key)
        names = ("style", "frame")[-len(rest) :]
        check_batch({"past": past, **dict(zip(names, rest, strict=True))}, (2, *[1] * len(rest)))
        return inner.step(key, state, (gaussian(past_noise)(noise_key, past), *rest))

    return Learner(inner.init, step)


@functools.partial(jax.jit, static_argnames=("steps", "sweeps"))
def predict(
    model: CRBM | FCRBM, past: Past, steps: int = 1, *, style: ArrayLike | None = None, sweeps: int = 10
) -> Float[Array, "... {steps} features"]:
    """Predicts the next frames with a conditional RBM, each by mean-field sweeps that start from the frame before.

    Each predicted frame joins the past of the next. Nothing is sampled: for that, see `generate`.

    Args:
        model: From `crbm` or `fcrbm`.
        past: The last `order` frames, the oldest first.
        steps: The number of frames to predict.
        style: For an `FCRBM` only, one-hot vectors or blends of them: `(..., styles)`, or with as many axes as `past`,
            `(..., steps, styles)`, a style for each frame.
        sweeps: The number of mean-field updates for each frame.

    Returns:
        The predicted frames, without the past.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gated_jax.relational import motion
        >>> model = motion.crbm(jax.random.key(0), (4, 6), order=3)
        >>> motion.predict(model, jnp.ones((2, 3, 4)), 5).shape
        (2, 5, 4)
    """
    return _continued(None, model, past, steps, style, sweeps)


@functools.partial(jax.jit, static_argnames=("steps", "sweeps"))
def generate(
    key: Key, model: CRBM | FCRBM, past: Past, steps: int, *, style: ArrayLike | None = None, sweeps: int = 30
) -> Float[Array, "... {steps} features"]:
    """Samples the next frames from a conditional RBM, each by Gibbs sweeps that start from the frame before.

    The hidden units are sampled in all sweeps but the last, and the frame is always its mean given them. Each generated
    frame joins the past of the next.

    Args:
        key: For the hidden units' samples.
        model: From `crbm` or `fcrbm`.
        past: The last `order` frames, the oldest first.
        steps: The number of frames to generate.
        style: For an `FCRBM` only, one-hot vectors or blends of them: `(..., styles)`, or with as many axes as `past`,
            `(..., steps, styles)`, a style for each frame.
        sweeps: The number of sweeps for each frame. With only one, nothing is sampled.

    Returns:
        The generated frames, without the past.
    """
    return _continued(key, model, past, steps, style, sweeps)


def _continued(
    key: Key | None, model: Tree, past: ArrayLike, steps: int, style: ArrayLike | None, sweeps: int
) -> Array:
    check_counts(steps=steps, sweeps=sweeps)
    if (style is None) != isinstance(model, CRBM):
        raise ValueError("give a `style` to an FCRBM, and none to a CRBM")
    start = jnp.asarray(past, float_type(model, past, style))
    styles = (
        () if style is None else (jnp.asarray(style) if jnp.ndim(style) == start.ndim else jnp.expand_dims(style, -2),)
    )

    def advance(past: Array, index: Array) -> tuple[Array, Array]:
        machine = model.given(past, *(each.take(index, -2, mode="clip") for each in styles))

        def sweep(count: Array, v: Array) -> Array:
            if key is None:
                return bipartite.reconstruct(machine, v)
            return bipartite.mean_sweep(jax.random.fold_in(key, index * sweeps + count), machine, v)

        frame = bipartite.reconstruct(machine, jax.lax.fori_loop(1, sweeps, sweep, past[..., -1, :]))
        return jnp.concatenate([past[..., 1:, :], frame[..., None, :]], -2), frame

    return jnp.moveaxis(jax.lax.scan(advance, start, jnp.arange(steps))[1], 0, -2)


def _stacked(past: ArrayLike, width: int) -> Array:
    return as_floats("past, with its frames side by side,", jax.lax.collapse(jnp.asarray(past), -2), width)


def _shifted(machine: bipartite.Bipartite, visible: Array, hidden: Array) -> bipartite.Bipartite:
    return machine.replace(visible_bias=machine.visible_bias + visible, hidden_bias=machine.hidden_bias + hidden)
