"""The unit types. The rule that they all follow is in the package's docstring."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array
from jax.scipy.special import logit, spence

from gated_jax import _truncated
from gated_jax._checks import check_counts, check_width
from gated_jax._kernels import normal, uniform
from gated_jax._precision import DType, builder, cast, float_type
from gated_jax._types import Key, Leaf, Node


class Units(Node):
    """The base class of unit types, each of which gives a layer its activation function, loss and distribution.

    A layer in state `s` with pre-activation `a` (the argument `drive`) has energy `self_energy(s) - a.s`. Stochastic
    units follow `p(s | a) = exp(a.s - self_energy(s) - potential(a))`, and deterministic ones take the state of least
    energy. Arrays are `(..., units)`. A type is a pytree, so one with parameters is trained with its model.
    """

    def mean(self, drive: Array) -> Array:
        """The activation function: the mean state given the pre-activation `drive`, and the gradient of `potential`."""
        raise NotImplementedError

    def potential(self, drive: Array) -> Array:
        """The log-partition function, or for deterministic units the antiderivative of `mean`, summed over units."""
        raise NotImplementedError

    def self_energy(self, state: Array) -> Array:
        """The part of the layer's energy that does not depend on its pre-activation, summed over units."""
        return jnp.zeros(state.shape[:-1], float_type(state))

    def loss(self, drive: Array, target: Array) -> Array:
        """Computes the cost of reconstructing `target`: its negative log-probability, unless a type says otherwise.

        Args:
            drive: The pre-activations, `(..., units)`.
            target: The states to reconstruct, `(..., units)`.

        Returns:
            The cost of each example, `(...)`, summed over units. A log-probability is in nats.
        """
        return self.potential(drive) + self.self_energy(target) - (drive * target).sum(-1)

    def drive_for(self, mean: Array) -> Array:
        """Inverts `mean`: a pre-activation that gives this mean, so that biases can start from the data's rates.

        Deterministic units raise `TypeError`.
        """
        raise TypeError(f"{type(self).__name__} units are deterministic, and have no base rates")

    def sample(self, key: Key, drive: Array) -> Array:
        """Draws a state given the pre-activation `drive`, in its shape. Deterministic units raise `TypeError`."""
        raise TypeError(f"{type(self).__name__} units are deterministic: use `mean`")


class Bernoulli(Units):
    """Binary units with states 0 and 1, mean `sigmoid(a)` for pre-activation `a`, and the cross-entropy as loss."""

    def mean(self, drive: Array) -> Array:
        return jax.nn.sigmoid(drive)

    def potential(self, drive: Array) -> Array:
        return _quick_softplus(drive).sum(-1)

    def drive_for(self, mean: Array) -> Array:
        return logit(mean)

    def sample(self, key: Key, drive: Array) -> Array:
        # Not a comparison: XLA would turn each product with one into a choice, and draw the numbers again for each.
        return jnp.ceil(jnp.maximum(self.mean(drive) - uniform(key, drive.shape), 0)).astype(drive.dtype)


class Spin(Units):
    """Binary units with states -1 and 1, mean `tanh(a)` for pre-activation `a`, and the cross-entropy as loss."""

    def mean(self, drive: Array) -> Array:
        return jnp.tanh(drive)

    def potential(self, drive: Array) -> Array:
        return jnp.logaddexp(drive, -drive).sum(-1)

    def drive_for(self, mean: Array) -> Array:
        return jnp.arctanh(mean)

    def sample(self, key: Key, drive: Array) -> Array:
        return 2 * Bernoulli().sample(key, 2 * drive) - 1


class Softmax(Units):
    """A layer with one-hot states, mean `softmax(a)` for pre-activation `a`, and the cross-entropy as loss.

    It is the "soft one-hot" layer of Sigaud et al. (2016), eq. 14.
    """

    def mean(self, drive: Array) -> Array:
        return jax.nn.softmax(drive)

    def potential(self, drive: Array) -> Array:
        return jax.nn.logsumexp(drive, -1)

    def drive_for(self, mean: Array) -> Array:
        return jnp.log(mean)

    def sample(self, key: Key, drive: Array) -> Array:
        return jax.nn.one_hot(jax.random.categorical(key, drive), drive.shape[-1], dtype=drive.dtype)


class Categorical(Units):
    """Potts units: sites side by side, each a one-hot categorical variable, as for the letters of a sequence.

    The layer is `(..., sites * states)`. Its mean is a softmax within each site, and its loss the summed cross-entropy.

    Attributes:
        states: The number of categories at each site.
    """

    states: int = struct.field(pytree_node=False)

    def __post_init__(self) -> None:
        check_counts(states=self.states)

    def by_site(self, array: Array) -> Array:
        """Reshapes `(..., sites * states)` to `(..., sites, states)`."""
        if array.shape[-1] % self.states:
            raise ValueError(f"{array.shape[-1]} units are no whole number of sites with {self.states} states")
        return array.reshape(*array.shape[:-1], array.shape[-1] // self.states, self.states)

    def mean(self, drive: Array) -> Array:
        return Softmax().mean(self.by_site(drive)).reshape(drive.shape)

    def potential(self, drive: Array) -> Array:
        return Softmax().potential(self.by_site(drive)).sum(-1)

    def drive_for(self, mean: Array) -> Array:
        return jnp.log(mean)

    def sample(self, key: Key, drive: Array) -> Array:
        # One random number a site, and running sums as a product, are ten times as fast on a CPU as Gumbel's trick.
        logits, ones = self.by_site(drive), np.triu(np.ones((self.states, self.states), np.float32))
        sums = jnp.matmul(jnp.exp(logits - logits.max(-1, keepdims=True)), ones, precision="highest")
        chosen = (sums[..., :-1] <= uniform(key, (*sums.shape[:-1], 1)) * sums[..., -1:]).sum(-1)
        return jax.nn.one_hot(chosen, self.states, dtype=drive.dtype).reshape(drive.shape)


class AtMostOne(Units):
    """Binary units in groups, of which at most one is on: the probabilistic max-pooling of Lee et al. (2009).

    For pre-activations `a`, `p(unit i is on) = exp(a_i) / (1 + sum_j exp(a_j))`, with the sum over its group.

    Attributes:
        size: The number of adjacent units in a group. It must divide the layer's size.
    """

    size: int = struct.field(pytree_node=False)

    def __post_init__(self) -> None:
        check_counts(size=self.size)

    def mean(self, drive: Array) -> Array:
        return Softmax().mean(self._with_off(drive))[..., 1:].reshape(drive.shape)

    def potential(self, drive: Array) -> Array:
        return Softmax().potential(self._with_off(drive)).sum(-1)

    def sample(self, key: Key, drive: Array) -> Array:
        probabilities = self._by_group(self.mean(drive))
        passed = probabilities.cumsum(-1) > uniform(key, (*probabilities.shape[:-1], 1))
        return jnp.diff(passed.astype(drive.dtype), prepend=0).reshape(drive.shape)

    def drive_for(self, mean: Array) -> Array:
        groups = self._by_group(mean)
        return jnp.log(groups / (1 - groups.sum(-1, keepdims=True))).reshape(mean.shape)

    def _by_group(self, array: Array) -> Array:
        if array.shape[-1] % self.size:
            raise ValueError(f"{array.shape[-1]} units are no whole number of groups of `size` {self.size}")
        return array.reshape(*array.shape[:-1], array.shape[-1] // self.size, self.size)

    def _with_off(self, a: Array) -> Array:
        """Each group's logits, after a 0 for the state in which all its units are off."""
        groups = self._by_group(a)
        return jnp.concatenate([jnp.zeros_like(groups[..., :1]), groups], -1)


class Gaussian(Units):
    """Real-valued units of fixed variance `v`, with mean `v a` for pre-activation `a`. At `v = 1` they are linear.

    `self_energy(s) = s^2 / (2 v)`. The loss is `((target - v a)^2 / v + log v) / 2` for each unit, the negative
    log-density less its constant `log(2 pi) / 2`: at `v = 1`, half the squared error.

    Attributes:
        variance: `v`, one positive number for all units. It is not trained.
    """

    variance: float = struct.field(pytree_node=False, default=1.0)

    def __post_init__(self) -> None:
        if not self.variance > 0:
            raise ValueError(f"`variance` must be positive, not {self.variance}")

    def variances(self) -> Array:
        """The variance of each unit, or one for all."""
        return jnp.asarray(self.variance)

    def mean(self, drive: Array) -> Array:
        return self.variances() * drive

    def potential(self, drive: Array) -> Array:
        return (self.variances() * drive**2 + jnp.log(2 * math.pi * self.variances())).sum(-1) / 2

    def drive_for(self, mean: Array) -> Array:
        return mean / self.variances()

    def self_energy(self, state: Array) -> Array:
        return (state**2 / self.variances()).sum(-1) / 2

    def loss(self, drive: Array, target: Array) -> Array:
        return ((target - self.mean(drive)) ** 2 / self.variances() + jnp.log(self.variances())).sum(-1) / 2

    def sample(self, key: Key, drive: Array) -> Array:
        return self.mean(drive) + jnp.sqrt(self.variances()) * normal(key, drive.shape, drive.dtype)


class LearnedGaussian(Gaussian):
    """Gaussian units that each learn a variance, `v = variance + exp(log_excess)`. Build them with `create`.

    A unit's mean is `v a` for pre-activation `a`.

    Attributes:
        variance: The fixed floor under every unit's variance.
        log_excess: The log of each unit's variance above the floor, `(units,)`.
    """

    log_excess: Leaf = struct.field(kw_only=True)

    @classmethod
    @builder
    def create(cls, size: int, *, floor: float = 0.01, dtype: DType = None) -> "LearnedGaussian":
        """Builds `size` units that start at variance 1, and never fall below `floor`, which is between 0 and 1."""
        if not 0 < floor < 1:
            raise ValueError(f"`floor` must lie between 0 and the starting variance of 1, not {floor}")
        return cls(variance=floor, log_excess=jnp.full(size, math.log(1 - floor), float))

    def variances(self) -> Array:
        return self.variance + jnp.exp(self.log_excess)


class DReLU(Units):
    """Double rectified linear units: real states, whose energy is a parabola on each side of 0.

    `self_energy(h) = gamma_plus max(h, 0)^2 / 2 + gamma_minus min(h, 0)^2 / 2 + theta |h|`, so that given its
    pre-activation a unit is a mixture of two truncated Gaussians. From Tubiana et al. (2019), whose two thresholds are
    `theta` less and plus the layer's bias.

    Build them with `create`. Each unit learns its three parameters, and any real values of them are valid. Its scale
    trades against its weights: see `rbm.normalise_hidden`.

    Attributes:
        log_gamma_plus: The log of the curvature on the positive side, `(units,)`.
        log_gamma_minus: The log of the curvature on the negative side, `(units,)`.
        theta: `(units,)`. A positive value makes a unit sparse, and a negative one gives it two modes.
    """

    log_gamma_plus: Leaf
    log_gamma_minus: Leaf
    theta: Leaf

    @classmethod
    @builder
    def create(cls, size: int, *, dtype: DType = None) -> "DReLU":
        """Builds `size` units that start as Gaussians of variance 1."""
        return cls(jnp.zeros(size), jnp.zeros(size), jnp.zeros(size))

    def mean(self, drive: Array) -> Array:
        (plus, minus), (above, below) = self._side_probabilities(drive), self._side_means(drive)
        return plus * above - minus * below

    def variance(self, drive: Array) -> Array:
        """The variance of each unit, given its pre-activation."""
        (plus, minus), (above, below) = self._side_probabilities(drive), self._side_means(drive)
        upper, lower = (scale**2 * _truncated.variance(cut) for scale, cut in self._sides(drive))
        return plus * upper + minus * lower + plus * minus * (above + below) ** 2

    def potential(self, drive: Array) -> Array:
        return _quick_logaddexp(*self._log_masses(drive)).sum(-1)

    def self_energy(self, state: Array) -> Array:
        gamma = jnp.exp(jnp.where(state > 0, self.log_gamma_plus, self.log_gamma_minus))
        return (gamma * state**2 / 2 + self.theta * jnp.abs(state)).sum(-1)

    def drive_for(self, mean: Array) -> Array:
        def halve(step: Array, guess: Array) -> Array:  # a search over `asinh(a)`, which spans every scale
            return guess + jnp.sign(mean - self.mean(jnp.sinh(guess))) * 16 * 0.5 ** step.astype(guess.dtype)

        return jnp.sinh(jax.lax.fori_loop(0, 56, halve, jnp.zeros(mean.shape, float_type(self, mean))))

    def sample(self, key: Key, drive: Array) -> Array:
        side, share = uniform(key, (2, *drive.shape))
        (up, up_cut), (down, down_cut) = self._sides(drive)
        positive = side < self._side_probabilities(drive)[0]
        size = _truncated.exceeded(share + 2.0**-24, jnp.where(positive, up_cut, down_cut))
        return (jnp.where(positive, up, -down) * size).astype(drive.dtype)

    def rescaled(self, factor: Array) -> "DReLU":
        """The units whose states are these over `factor`, under a pre-activation that is `factor` times as large."""
        change = 2 * jnp.log(factor)
        return DReLU(self.log_gamma_plus + change, self.log_gamma_minus + change, self.theta * factor)

    def _sides(self, a: Array) -> list[tuple[Array, Array]]:
        """For the positive and the negative side: the Gaussian's deviation, and where it is cut, in deviations."""
        units, a = cast((self, jnp.asarray(a)), float_type(self, a))
        up, down = jnp.exp(-units.log_gamma_plus / 2), jnp.exp(-units.log_gamma_minus / 2)
        return [(up, (units.theta - a) * up), (down, (units.theta + a) * down)]

    def _log_masses(self, a: Array) -> list[Array]:
        return [_truncated.log_mass(cut) + jnp.log(scale) for scale, cut in self._sides(a)]

    def _side_probabilities(self, a: Array) -> tuple[Array, Array]:
        plus, minus = self._log_masses(a)
        return jax.nn.sigmoid(plus - minus), jax.nn.sigmoid(minus - plus)

    def _side_means(self, a: Array) -> list[Array]:
        """The mean of `|h|` on each side."""
        return [scale * _truncated.mean(cut) for scale, cut in self._sides(a)]


class Mixed(Units):
    """A layer of groups of units of different types side by side, such as pixels and a label, or several softmaxes.

    `Mixed((Bernoulli(), Softmax()), (784, 10))` is one. Means and samples are concatenated over the groups, and losses
    and energies are summed.

    Attributes:
        parts: Each group's unit type, in order.
        sizes: The number of units in each group.
    """

    parts: tuple[Units, ...]
    sizes: tuple[int, ...] = struct.field(pytree_node=False)

    def split(self, array: Array) -> list[Array]:
        """Splits the last axis into an array for each group."""
        check_width("a mixed layer", array, sum(self.sizes))
        return jnp.split(array, list(itertools.accumulate(self.sizes))[:-1], -1)

    def mean(self, drive: Array) -> Array:
        return jnp.concatenate(self._each("mean", drive), -1)

    def potential(self, drive: Array) -> Array:
        return jnp.stack(self._each("potential", drive)).sum(0)

    def self_energy(self, state: Array) -> Array:
        return jnp.stack(self._each("self_energy", state)).sum(0)

    def loss(self, drive: Array, target: Array) -> Array:
        return jnp.stack(self._each("loss", drive, target)).sum(0)

    def drive_for(self, mean: Array) -> Array:
        return jnp.concatenate(self._each("drive_for", mean), -1)

    def sample(self, key: Key, drive: Array) -> Array:
        groups = zip(self.parts, jax.random.split(key, len(self.parts)), self.split(drive), strict=True)
        return jnp.concatenate([part.sample(part_key, group) for part, part_key, group in groups], -1)

    def _each(self, method: str, *arrays: Array) -> list[Array]:
        groups = zip(self.parts, *map(self.split, arrays), strict=True)
        return [getattr(part, method)(*group) for part, *group in groups]


class Categoricals(Mixed):
    """A `Mixed` layer of `Categorical` groups with different numbers of states, which compiles as a single group.

    Inside, every site is padded to the largest number of states. The layer's own arrays have no padding.

    Attributes:
        parts: A `Categorical` for each group, in order.
        sizes: The number of units in each group: its sites times its states.
    """

    self_energy, loss, drive_for = Units.self_energy, Units.loss, Categorical.drive_for

    @property
    def states(self) -> np.ndarray:
        """The number of states of each site."""
        each = np.array([part.states for part in self.parts])  # type: ignore[attr-defined]
        return each.repeat(self.sizes // each)

    def by_site(self, drive: Array) -> Array:
        """Pads pre-activations with `-inf` to `(..., sites, most states)`.

        The impossible states come first, where no rounding can choose one.
        """
        check_width("a mixed layer", drive, sum(self.sizes))
        places = (self._possible.cumsum() - 1).clip(0).reshape(self._possible.shape)
        return jnp.where(self._possible, drive[..., places], -jnp.inf)

    def mean(self, drive: Array) -> Array:
        return Softmax().mean(self.by_site(drive))[..., self._possible]

    def potential(self, drive: Array) -> Array:
        return Softmax().potential(self.by_site(drive)).sum(-1)

    def sample(self, key: Key, drive: Array) -> Array:
        return Categorical(self._possible.shape[1]).sample(key, self.by_site(drive))[..., self._possible]

    @property
    def _possible(self) -> np.ndarray:
        return np.arange(self.states.max(), 0, -1) <= self.states[:, None]


class _Rectifier(Units):
    """Deterministic, non-negative units, with half the squared error as loss."""

    def loss(self, drive: Array, target: Array) -> Array:
        return optax.l2_loss(self.mean(drive) - target).sum(-1)


class ReLU(_Rectifier):
    """Deterministic rectified linear units, `max(a, 0)` for pre-activation `a`, with half the squared error as loss."""

    def mean(self, drive: Array) -> Array:
        return jax.nn.relu(drive)

    def potential(self, drive: Array) -> Array:
        return self.self_energy(self.mean(drive))

    def self_energy(self, state: Array) -> Array:
        return (state**2).sum(-1) / 2


class Softplus(_Rectifier):
    """Deterministic softplus units, `log(1 + exp(a))` for pre-activation `a`, with half the squared error as loss."""

    def mean(self, drive: Array) -> Array:
        return jax.nn.softplus(drive)

    def potential(self, drive: Array) -> Array:
        return _softplus_integral(drive).sum(-1)

    def self_energy(self, state: Array) -> Array:
        state = jnp.maximum(state, jnp.finfo(jnp.result_type(state, float)).tiny)
        a = state + jnp.log(-jnp.expm1(-state))  # the inverse of softplus
        return (a * state).sum(-1) - self.potential(a)


@jax.custom_jvp
def _quick_softplus(a: Array) -> Array:
    """Right to 1e-7 in absolute terms, which is all that a sum over units keeps. `log1p` is three times slower."""
    return jnp.maximum(a, 0) + jnp.log(1 + jnp.exp(-jnp.abs(a)))


_quick_softplus.defjvps(lambda tangent, _, a: tangent * jax.nn.sigmoid(a))


def _quick_logaddexp(a: Array, b: Array) -> Array:
    """From the larger of the two, so that no digits cancel. The choice has no kink where they are equal."""
    return jnp.where(a > b, a, b) + _quick_softplus(jnp.where(a > b, b - a, a - b))


@jax.custom_jvp
def _softplus_integral(a: Array) -> Array:
    """The dilogarithm `-Li2(-exp(a))`, reflected for positive `a` so that nothing overflows."""
    tail = -spence(1 + jnp.exp(-jnp.abs(a)))
    return jnp.where(a > 0, a**2 / 2 + math.pi**2 / 6 - tail, tail)


_softplus_integral.defjvps(lambda tangent, _, a: tangent * jax.nn.softplus(a))
