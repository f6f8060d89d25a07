"""The bipartite view: two layers, each of which is independent given the other.

Gibbs sampling, contrastive learning and likelihoods are written on this view alone. An RBM is one. A conditional model
has a method `given(*context)` that returns one, whose biases and couplings may differ from row to row.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, check_counts
from gated_jax._precision import float_type, precise
from gated_jax._types import Key, Leaf, Node, Scalar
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


@functools.partial(jax.jit, static_argnames=("count", "sweeps", "mean"))
def sample(
    key: Key,
    model: Bipartite,
    count: int,
    *,
    sweeps: int = 5000,
    base_bias: ArrayLike = 0.0,
    mean: bool = False,
) -> Float[Array, "{count} ... visible"]:
    """Independent samples, each annealed from independent units with `base_bias` (see `base_rates`) to the model.

    Annealing spreads the chains over the modes far better than Gibbs sampling from one place does.
    """
    check_counts(sweeps=sweeps)
    start_key, anneal_key, last_key = jax.random.split(key, 3)

    def anneal(index: Array, v: Array) -> Array:
        beta = jnp.minimum(1.25 * index / sweeps, 1)  # the last fifth is spent at the model itself
        return sweep(jax.random.fold_in(anneal_key, index), model.tempered(beta, base_bias), v)

    v = jax.lax.fori_loop(1, sweeps + (not mean), anneal, sample_base(start_key, model, count, base_bias))
    return mean_sweep(last_key, model, v) if mean else v


def sample_base(key: Key, model: Bipartite, count: int, base_bias: ArrayLike) -> Array:
    """Visible states drawn from independent units."""
    drive = jnp.zeros((count, *model.batch_shape, model.sizes[0]), float_type(model)) + base_bias
    return model.visible.sample(key, drive)


def base_rates(units: Units, data: Shaped[ArrayLike, "rows visible"]) -> Float[Array, " visible"]:
    """The bias with which independent units match the data's means. One more, neutral row keeps it finite."""
    rows, size = jnp.shape(data)
    return units.drive_for((jnp.sum(jnp.asarray(data), 0, float) + units.mean(jnp.zeros(size))) / (rows + 1))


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
    clamp = jnp.where(v > 0, 1e9, -1e9)  # what is known of a softmax group bears on the rest of it

    def step(index: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
        hidden_key, visible_key = jax.random.split(jax.random.fold_in(key, index))
        drive = jnp.where(missing, model.visible_drive(model.sample_hidden(hidden_key, carried[0])), clamp)
        total = carried[1] + (index >= sweeps // 2) * model.visible.mean(drive)
        return jnp.where(missing, model.visible.sample(visible_key, drive), v), total

    start = jnp.where(missing, model.visible.mean(model.visible_drive(features(model, jnp.nan_to_num(v)))), v)
    _, total = jax.lax.fori_loop(0, sweeps, step, (start, jnp.zeros_like(start)))
    return jnp.where(missing, total / (sweeps - sweeps // 2), v)
