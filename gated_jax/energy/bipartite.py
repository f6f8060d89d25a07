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
    """`E(v, h) = self_energy(v) + self_energy(h) - b.v - c.h - up(v).h`. `up` is linear, and `down` its transpose."""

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
        """The leading axes that a context gives the view."""
        return jax.eval_shape(self.visible_drive, self.hidden_bias).shape[:-1]

    def hidden_drive(self, v: Array) -> Array:
        return self.up(v) + self.hidden_bias

    def visible_drive(self, h: Array) -> Array:
        return self.down(h) + self.visible_bias

    def sample_hidden(self, key: Key, v: Array) -> Array:
        return self.hidden.sample(key, self.hidden_drive(v))

    def sample_visible(self, key: Key, h: Array) -> Array:
        return self.visible.sample(key, self.visible_drive(h))

    def flipped(self) -> "Bipartite":
        """The same distribution, with the layers' roles exchanged."""
        return _Flipped(self.hidden, self.visible, self.hidden_bias, self.visible_bias, self)

    def tempered(self, beta: Scalar, base_bias: Scalar = 0.0) -> "Bipartite":
        """The way from independent visible units with `base_bias`, at `beta = 0`, to this model, at 1."""
        beta = jnp.asarray(beta, float_type(self))
        visible_bias = beta * (self.visible_bias - base_bias) + base_bias
        return _Tempered(self.visible, self.hidden, visible_bias, beta * self.hidden_bias, self, beta)

    def rounded(self) -> "Bipartite":
        """A model very near this one, whose sweeps are faster; or this one itself."""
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
    """`F(v) = -log sum_h exp(-E(v, h))`, so that `log p(v) = -F(v) - log Z`."""
    v = as_floats("v", v, model.sizes[0])
    return (
        model.visible.self_energy(v) - (v * model.visible_bias).sum(-1) - model.hidden.potential(model.hidden_drive(v))
    )


@jax.jit
def features(model: Bipartite, v: Shaped[ArrayLike, "... visible"]) -> Float[Array, "... hidden"]:
    """The mean of the hidden units given `v`."""
    return model.hidden.mean(model.hidden_drive(as_floats("v", v, model.sizes[0])))


@jax.jit
def reconstruct(model: Bipartite, v: Shaped[ArrayLike, "... visible"]) -> Float[Array, "... visible"]:
    """The mean of the visible units given the `features` of `v`."""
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
    """Runs a chain from each row of `v`. With `mean`, the last sweep gives the visible means, which look smoother."""
    # The zeros give the start the shape and type that a sweep returns.
    start = as_floats("v", v, model.sizes[0]) + jnp.zeros((*model.batch_shape, 1), float_type(model))
    count = sweeps - 1 if mean else sweeps
    end = jax.lax.fori_loop(0, count, lambda i, v: sweep(jax.random.fold_in(key, i), model, v), start)
    return mean_sweep(jax.random.fold_in(key, count), model, end) if mean else end


def base_rates(
    units: Units, data: Shaped[ArrayLike, "rows visible"], *, weights: Shaped[ArrayLike, " rows"] | None = None
) -> Float[Array, " visible"]:
    """The bias with which independent units match the data's means. One more, neutral row keeps it finite.

    A NaN is a missing entry, and `weights` says how much each row counts.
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


def sample_missing(key: Key, units: Units, drive: Array, known: Array | None) -> Array:
    """A sample that agrees with `known` where that is not NaN."""
    if known is None:
        return units.sample(key, drive)
    return jnp.where(jnp.isnan(known), units.sample(key, _clamped(drive, known)), known)


def _clamped(drive: Array, known: Array) -> Array:
    """What is known of a softmax group bears on the rest of it."""
    return jnp.where(jnp.isnan(known), drive, jnp.where(known > 0, 1e9, -1e9))


@functools.partial(jax.jit, static_argnames="sweeps")
def inpaint(
    key: Key, model: Bipartite, v: Shaped[ArrayLike, "... visible"], *, sweeps: int = 200
) -> Float[Array, "... visible"]:
    """Replaces each NaN by its mean given the rest of its row.

    The mean is taken over the second half of a Gibbs chain in which the known units are clamped.
    """
    check_counts(sweeps=sweeps)
    v = as_floats("v", v, model.sizes[0])
    missing = jnp.isnan(v)

    def step(index: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
        hidden_key, visible_key = jax.random.split(jax.random.fold_in(key, index))
        drive = model.visible_drive(model.sample_hidden(hidden_key, carried[0]))
        total = carried[1] + (index >= sweeps // 2) * model.visible.mean(_clamped(drive, v))
        return sample_missing(visible_key, model.visible, drive, v), total

    start = jnp.where(missing, model.visible.mean(model.visible_drive(features(model, jnp.nan_to_num(v)))), v)
    _, total = jax.lax.fori_loop(0, sweeps, step, (start, jnp.zeros_like(start)))
    return jnp.where(missing, total / (sweeps - sweeps // 2), v)
