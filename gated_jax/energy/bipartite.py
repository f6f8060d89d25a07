"""The bipartite view: two layers, each of which is independent given the other.

Gibbs sampling, contrastive learning and likelihoods are written on this view alone. An RBM is one. A conditional model
has a method `given(*context)` that returns one, whose biases and couplings may differ from row to row.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, check_counts
from gated_jax._precision import float_type, precise
from gated_jax._types import Key, Leaf, Node, Scalar
from gated_jax.errors import InputError
from gated_jax.units import Units


class Bipartite(Node):
    """The base class of energy-based models with two layers, each conditionally independent given the other.

    `E(v, h) = visible.self_energy(v) + hidden.self_energy(h) - b.v - c.h - up(v).h`, and `p(v, h) = exp(-E) / Z`. A
    subclass defines `up`, which is linear, and `down`, its transpose. Sampling, contrastive learning and likelihoods
    need nothing more. A layer's "drive" is its pre-activation: its input from the other layer, plus its bias.

    Attributes:
        visible: The type of the visible units, such as `units.Bernoulli()`.
        hidden: The type of the hidden units.
        visible_bias: b, of shape `(..., visible)`. Leading axes come from the context of a conditional model.
        hidden_bias: c, of shape `(..., hidden)`.
    """

    visible: Units
    hidden: Units
    visible_bias: Leaf
    hidden_bias: Leaf

    def up(self, v: Array) -> Array:
        """The input to the hidden layer, without its bias."""
        raise NotImplementedError

    def down(self, h: Array) -> Array:
        """The input to the visible layer, without its bias."""
        raise NotImplementedError

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of visible and of hidden units."""
        return self.visible_bias.shape[-1], self.hidden_bias.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes of a conditional model's context, with a distribution for each row; otherwise `()`."""
        return jax.eval_shape(self.visible_drive, self.hidden_bias).shape[:-1]

    def hidden_drive(self, v: Array) -> Array:
        """The hidden pre-activations, `up(v) + c`."""
        return self.up(v) + self.hidden_bias

    def visible_drive(self, h: Array) -> Array:
        """The visible pre-activations, `down(h) + b`."""
        return self.down(h) + self.visible_bias

    def sample_hidden(self, key: Key, v: Array) -> Array:
        """A sample of `p(h | v)`."""
        return self.hidden.sample(key, self.hidden_drive(v))

    def sample_visible(self, key: Key, h: Array) -> Array:
        """A sample of `p(v | h)`."""
        return self.visible.sample(key, self.visible_drive(h))

    def flipped(self) -> "Bipartite":
        """This distribution with the visible and hidden layers exchanged."""
        return _Flipped(self.hidden, self.visible, self.hidden_bias, self.visible_bias, self)

    def tempered(self, beta: Scalar, base_bias: Scalar = 0.0) -> "Bipartite":
        """The model at inverse temperature `beta`: independent units with visible `base_bias` at 0, this one at 1."""
        beta = jnp.asarray(beta, float_type(self))
        visible_bias = beta * (self.visible_bias - base_bias) + base_bias
        return _Tempered(self.visible, self.hidden, visible_bias, beta * self.hidden_bias, self, beta)

    def rounded(self) -> "Bipartite":
        """A lower-precision copy of this model whose Gibbs sweeps are faster, or by default the model itself."""
        return self

    def shifted(self, v_offset: Array, h_offset: Array) -> "Bipartite":
        """The model whose coupling is `up(v - v_offset).(h - h_offset)`, with the offsets folded into the biases."""
        return self.replace(
            visible_bias=self.visible_bias - self.down(h_offset), hidden_bias=self.hidden_bias - self.up(v_offset)
        )


class _Flipped(Bipartite):
    model: Bipartite

    def up(self, v: Array) -> Array:
        return self.model.down(v)

    def down(self, h: Array) -> Array:
        return self.model.up(h)


class _Tempered(Bipartite):
    model: Bipartite
    beta: Leaf

    def up(self, v: Array) -> Array:
        return self.beta * self.model.up(v)

    def down(self, h: Array) -> Array:
        return self.beta * self.model.down(h)


@jax.jit
@precise
def free_energy(model: Bipartite, v: Shaped[ArrayLike, "... visible"]) -> Float[Array, "..."]:
    """The free energy of visible states, with the hidden units summed out.

    `F(v) = -log sum_h exp(-E(v, h))`, so that `log p(v) = -F(v) - log Z`. For Bernoulli layers it is
    `-b.v - sum_j softplus(c_j + (v W)_j)`.

    Args:
        model: An `RBM`, or any other `Bipartite` model.
        v: Visible states.

    Returns:
        The free energy of each row, in nats.
    """
    v = as_floats("v", v, model.sizes[0])
    return (
        model.visible.self_energy(v) - (v * model.visible_bias).sum(-1) - model.hidden.potential(model.hidden_drive(v))
    )


@jax.jit
def features(model: Bipartite, v: Shaped[ArrayLike, "... visible"]) -> Float[Array, "... hidden"]:
    """The hidden units' conditional means, `E[h | v]`: for Bernoulli ones, `sigmoid(v W + c)`.

    Args:
        model: An `RBM`, or any other `Bipartite` model.
        v: Visible states, or their means.

    Returns:
        The hidden means of each row.
    """
    return model.hidden.mean(model.hidden_drive(as_floats("v", v, model.sizes[0])))


@jax.jit
def reconstruct(model: Bipartite, v: Shaped[ArrayLike, "... visible"]) -> Float[Array, "... visible"]:
    """The mean-field reconstruction of `v`: `E[v | h]` at `h = E[h | v]`, with no sampling.

    Args:
        model: An `RBM`, or any other `Bipartite` model.
        v: Visible states, or their means.

    Returns:
        The visible means of each row.
    """
    return model.visible.mean(model.visible_drive(features(model, v)))


def sweep(key: Key, model: Bipartite, v: Array) -> Array:
    """One step of block Gibbs sampling: h from v, then v from h."""
    hidden_key, visible_key = jax.random.split(key)
    return model.sample_visible(visible_key, model.sample_hidden(hidden_key, v))


def mean_sweep(key: Key, model: Bipartite, v: Array) -> Array:
    """A `sweep` that ends in the visible means, not a sample."""
    return model.visible.mean(model.visible_drive(model.sample_hidden(key, v)))


@functools.partial(jax.jit, static_argnames="mean")
def gibbs(
    key: Key, model: Bipartite, v: Shaped[ArrayLike, "... visible"], *, sweeps: Scalar, mean: bool = False
) -> Float[Array, "... visible"]:
    """Block Gibbs sampling, with one chain from each row of `v`.

    A sweep draws `h ~ p(h | v)` and then `v ~ p(v | h)`. A chain may never leave the mode that it starts in:
    `rbm.sample` draws modes in their right proportions.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model.
        v: The visible states at which the chains start.
        sweeps: The number of sweeps. It may be traced.
        mean: Whether the last sweep gives the visible means instead of a sample, which look smoother.

    Returns:
        The visible states after the last sweep.
    """
    # The zeros give the start the shape and type that a sweep returns.
    start = as_floats("v", v, model.sizes[0]) + jnp.zeros((*model.batch_shape, 1), float_type(model))
    count = sweeps - 1 if mean else sweeps
    end = jax.lax.fori_loop(0, count, lambda i, v: sweep(jax.random.fold_in(key, i), model, v), start)
    return mean_sweep(jax.random.fold_in(key, count), model, end) if mean else end


@jax.jit
def base_rates(
    units: Units, data: Shaped[ArrayLike, "rows visible"], *, weights: Shaped[ArrayLike, " rows"] | None = None
) -> Float[Array, " visible"]:
    """The bias at which independent units match the data's means: for Bernoulli units, the logit of each mean.

    One more row, of the units' means at zero bias, keeps it finite.

    Args:
        units: The type of the visible units.
        data: Rows, with NaN for missing entries.
        weights: How many rows each counts as. By default 1.

    Returns:
        A pre-activation for each unit, to use as an initial visible bias or as the `base_bias` of AIS.
    """
    rows = jnp.asarray(data)
    counts = 1 if weights is None else jnp.asarray(weights)[:, None]
    sums, seen = jnp.nansum(rows * counts, 0, float), jnp.sum(~jnp.isnan(rows) * counts, 0)
    return units.drive_for((sums + units.mean(jnp.zeros(rows.shape[1]))) / (seen + 1))


def row_shares(weights: ArrayLike | None, v: Array) -> Array:
    """The weights of the rows of `v`, scaled to sum to 1."""
    if v.ndim != 2 or not len(v):
        raise ValueError(f"`v` must be a matrix with at least one row, not of shape {v.shape}")
    if weights is None:
        return jnp.full(len(v), 1 / len(v), float_type(v))
    if np.shape(weights) != (len(v),):
        raise ValueError(f"`weights` must hold one number for each of {len(v)} rows, not shape {np.shape(weights)}")
    if not isinstance(weights, jax.core.Tracer):
        given = np.asarray(weights)
        if not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
            raise InputError("`weights` must be finite and not negative, and not all 0")
    shares = jnp.asarray(weights, float_type(v))
    return shares / shares.sum()


def sample_missing(key: Key, units: Units, pre_activation: Array, known: Array | None) -> Array:
    """A sample that agrees with `known` where that is not NaN."""
    if known is None:
        return units.sample(key, pre_activation)
    return jnp.where(jnp.isnan(known), units.sample(key, _clamped(pre_activation, known)), known)


def _clamped(pre_activation: Array, known: Array) -> Array:
    """What is known of a softmax group bears on the rest of it."""
    return jnp.where(jnp.isnan(known), pre_activation, jnp.where(known > 0, 1e9, -1e9))


@functools.partial(jax.jit, static_argnames="sweeps")
def inpaint(
    key: Key, model: Bipartite, v: Shaped[ArrayLike, "... visible"], *, sweeps: int = 200
) -> Float[Array, "... visible"]:
    """Imputes missing entries: replaces each NaN by its conditional mean given the rest of its row.

    `E[v_missing | v_observed]` is averaged over the second half of a Gibbs chain with the observed units clamped.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model.
        v: Rows, with NaN for missing entries.
        sweeps: The length of the chain, in Gibbs sweeps.

    Returns:
        `v` with its NaNs filled in, and its other entries unchanged.
    """
    check_counts(sweeps=sweeps)
    v = as_floats("v", v, model.sizes[0])
    missing = jnp.isnan(v)

    def step(index: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
        hidden_key, visible_key = jax.random.split(jax.random.fold_in(key, index))
        pre_activation = model.visible_drive(model.sample_hidden(hidden_key, carried[0]))
        total = carried[1] + (index >= sweeps // 2) * model.visible.mean(_clamped(pre_activation, v))
        return sample_missing(visible_key, model.visible, pre_activation, v), total

    start = jnp.where(missing, model.visible.mean(model.visible_drive(features(model, jnp.nan_to_num(v)))), v)
    _, total = jax.lax.fori_loop(0, sweeps, step, (start, jnp.zeros_like(start)))
    return jnp.where(missing, total / (sweeps - sweeps // 2), v)
