"""The restricted Boltzmann machine: `E(v, h) = -b.v - c.h - v'Wh`, plus each layer's self-energy.

Train it with `contrastive.learner`, and measure it with `likelihood`. The other functions serve any bipartite view.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, check_width
from gated_jax._kernels import bfloat16_is_fast, normal
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key, Leaf, Scalar
from gated_jax.energy.annealing import sample
from gated_jax.energy.bipartite import (
    Bipartite,
    base_rates,
    features,
    free_energy,
    gibbs,
    inpaint,
    reconstruct,
    row_shares,
)
from gated_jax.energy.sites import is_discrete, parts
from gated_jax.errors import InputError
from gated_jax.noise import Noise, clean
from gated_jax.training.learner import cast_like
from gated_jax.units import Bernoulli, DReLU, Mixed, Units

__all__ = [
    "RBM",
    "autoencoder_loss",
    "base_rates",
    "check_data",
    "features",
    "free_energy",
    "gibbs",
    "init",
    "inpaint",
    "normalise_hidden",
    "reconstruct",
    "sample",
]

_FEWEST_ROUNDED = 10_000  # weights; with fewer, the random numbers take the time


class RBM(Bipartite):
    """A restricted Boltzmann machine, with every visible unit joined to every hidden one. Build one with `init`.

    `E(v, h) = -b.v - c.h - v'Wh`, plus each layer's self-energy, which is 0 for binary units and quadratic for Gaussian
    ones.

    Attributes:
        visible: The type of the visible units.
        hidden: The type of the hidden units.
        visible_bias: b, of shape `(visible,)`.
        hidden_bias: c, of shape `(hidden,)`.
        weights: W, of shape `(visible, hidden)`.
    """

    weights: Leaf

    def up(self, v: Array) -> Array:
        return v @ self.weights

    def down(self, h: Array) -> Array:
        return jnp.einsum("...h,vh->...v", h, self.weights)

    def rounded(self) -> Bipartite:
        """A copy with bfloat16 weights, whose Gibbs sweeps are faster, or this model itself where that does not apply.

        It applies to a float32 model with at least 10,000 weights, on a device with fast bfloat16 products, if both
        layers are discrete: their states are exact in that type. Biases and sums stay float32.
        """
        plain = type(self).up is RBM.up and float_type(self) == jnp.float32 and self.weights.size >= _FEWEST_ROUNDED
        if not (plain and bfloat16_is_fast() and all(map(is_discrete, (self.visible, self.hidden), self.sizes))):
            return self
        weights = self.weights.astype(jnp.bfloat16)
        return _Rounded(self.visible, self.hidden, self.visible_bias, self.hidden_bias, weights)


class _Rounded(Bipartite):
    weights: Leaf

    def up(self, v: Array) -> Array:
        return self._product("...v,vh->...h", v)

    def down(self, h: Array) -> Array:
        return self._product("...h,vh->...v", h)

    def _product(self, axes: str, states: Array) -> Array:
        narrow = states.astype(jnp.bfloat16)
        return jnp.einsum(axes, narrow, self.weights, precision="default", preferred_element_type=jnp.float32)


@builder
def init(
    key: Key,
    sizes: tuple[int, int],
    *,
    visible: Units = Bernoulli(),
    hidden: Units = Bernoulli(),
    data: Shaped[ArrayLike, "rows visible"] | None = None,
    scale: float = 0.01,
    dtype: DType = None,
) -> RBM:
    """Initialises a restricted Boltzmann machine, with small Gaussian weights and a zero hidden bias.

    Args:
        key: A PRNG key.
        sizes: The number of visible and of hidden units.
        visible: The type of the visible units. It must be stochastic.
        hidden: The type of the hidden units. It must be stochastic.
        data: The training data, which is checked against the unit type. The visible bias starts at its `base_rates`.
            Without it that bias is 0, and the weights grow to do the bias's job and saturate the hidden units.
        scale: The weights' standard deviation.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained `RBM`, to train with `contrastive.learner`.

    Example:
        >>> import jax
        >>> from gated_jax.energy import rbm
        >>> data = jax.numpy.eye(6)
        >>> model = rbm.init(jax.random.key(0), (6, 3), data=data)
        >>> rbm.features(model, data).shape, rbm.free_energy(model, data).shape
        ((6, 3), (6,))
    """
    _check_stochastic(visible, hidden)
    bias = jnp.zeros(sizes[0])
    if data is not None:
        check_width("data", data, sizes[0])
        check_data(visible, data)
        bias = base_rates(visible, data)
    return RBM(visible, hidden, bias, jnp.zeros(sizes[1]), scale * normal(key, tuple(sizes)))


def check_data(units: Units, data: ArrayLike, *, states: bool = False, missing: bool = False) -> None:
    """Checks that data is valid for a type of visible unit. Traced data has no values to look at, and passes.

    Args:
        units: The type of the visible units.
        data: Rows, `(..., visible)`.
        states: Whether discrete units need exact states, as for a likelihood. Otherwise means, such as grey pixels,
            pass.
        missing: Whether NaN passes, as a missing entry.

    Raises:
        InputError: If the data is empty, not finite or outside the units' range, if a one-hot group does not sum to 1,
            or if the units are deterministic.
    """
    _check_stochastic(units)
    if isinstance(data, jax.core.Tracer):
        return
    data = np.atleast_1d(np.asarray(data))
    if not data.size:
        raise InputError("the data is empty")
    if np.isinf(data).any() or (not missing and np.isnan(data).any()):
        raise InputError("the data holds NaN or infinite values")
    if isinstance(units, Mixed):
        check_width("data", data, sum(units.sizes))
    for part in parts(units, data.shape[-1]):
        if not part.levels:
            continue
        values, name, low = data[..., part.span], type(part.units).__name__, part.levels[0]
        known = values[~np.isnan(values)] if missing else values
        if known.min(initial=low) < low or known.max(initial=1) > 1:
            remedy = "give one-hot codes" if part.one_hot else "rescale the data, or use Gaussian units"
            raise InputError(
                f"{name} units take values from {low} to 1, not {known.min():g} to {known.max():g}: {remedy}"
            )
        if states and ((known != low) & (known != 1)).any():
            raise InputError(f"a likelihood under {name} units needs values of exactly {low} or 1: binarise the data")
        if part.one_hot and (np.abs(values.reshape(-1, part.sites, part.width).sum(-1) - 1) > 1e-3).any():
            raise InputError(f"each row of a {name} group must sum to 1, as a one-hot code does")


def autoencoder_loss(key: Key, model: Bipartite, v: ArrayLike, *, noise: Noise = clean) -> Float[Array, ""]:
    """The reconstruction loss of an RBM that is used as an autoencoder with tied weights.

    It is the visible units' loss of `v` given `h = E[h | noise(v)]`: for Bernoulli units, the cross-entropy. Some
    textbooks present this as the way to train an RBM. It gives useful features, but no model of `p(v)`.

    Args:
        key: A PRNG key, for the noise.
        model: An `RBM`, or any other `Bipartite` model.
        v: The data, `(..., visible)`.
        noise: `(key, v) -> v`, a corruption of the input, which makes this a denoising autoencoder.

    Returns:
        The loss, summed over units and averaged over rows.
    """
    v = as_floats("v", v, model.sizes[0])
    return model.visible.loss(model.visible_drive(features(model, noise(key, v))), v).mean()


def normalise_hidden(
    model: RBM,
    v: Shaped[ArrayLike, "rows visible"],
    *,
    weights: Shaped[ArrayLike, " rows"] | None = None,
    rate: Scalar = 1.0,
) -> RBM:
    """Rescales each `DReLU` hidden unit to variance 1 over the data, without changing the distribution of `v`.

    Dividing such a unit's state by `s`, and multiplying its weights and bias by `s`, moves every free energy by one
    constant. So its weights can be compared or penalised only at a fixed scale. As in Tubiana et al. (2019),
    `s^2 = Var(E[h | v]) + E[Var(h | v)]` over the rows. Hidden states kept from before have the old scale.

    Args:
        model: Its hidden units of other types, in a `Mixed` layer or alone, stay as they are.
        v: Rows of data.
        weights: How much each row counts. By default all count alike.
        rate: The fraction of the way to go, in `log s`. A small one averages over batches.

    Returns:
        The rescaled model, which is differentiable in the given one.
    """
    v = as_floats("v", v, model.sizes[0])
    shares = row_shares(weights, v)

    def rescaled(units: Units, pre_activation: Array) -> tuple[Units, Array]:
        if isinstance(units, Mixed):
            groups, factors = zip(*map(rescaled, units.parts, units.split(pre_activation)), strict=True)
            return units.replace(parts=groups), jnp.concatenate(factors)
        if not isinstance(units, DReLU):
            return units, jnp.ones(pre_activation.shape[-1], pre_activation.dtype)
        means = units.mean(pre_activation)
        factor = (shares @ ((means - shares @ means) ** 2 + units.variance(pre_activation))) ** (rate / 2)
        return units.rescaled(factor), factor

    hidden, factor = rescaled(model.hidden, model.hidden_drive(v))
    changed = model.replace(hidden=hidden, hidden_bias=model.hidden_bias * factor, weights=model.weights * factor)
    return cast_like(model, changed)


def _check_stochastic(*layers: Units) -> None:
    for units in layers:
        if isinstance(units, Mixed):
            _check_stochastic(*units.parts)
        elif type(units).sample is Units.sample:
            raise InputError(f"{type(units).__name__} units are deterministic, so they cannot be a Boltzmann machine's")
