"""The Boltzmann machine (Ackley, Hinton and Sejnowski 1985): bits with `p(s) = exp(-E/T) / Z`, some of them hidden.

States are 0 and 1, with the visible units first. Other values are refused, or under `jit` turn the answer into NaN.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.scipy.special import xlogy
from jaxtyping import ArrayLike, Bool, Float, Shaped

from gated_jax._checks import check_counts
from gated_jax._kernels import normal
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Leaf, Node, Scalar
from gated_jax.energy import hopfield
from gated_jax.energy.arguments import Temperatures, checked_among, checked_mask, checked_schedule
from gated_jax.energy.enumeration import all_states
from gated_jax.energy.hopfield import Hopfield, matmul, to_bits, to_spins
from gated_jax.units import Bernoulli

__all__ = ["Boltzmann", "complete", "energy", "init", "kl", "log_probability", "loss", "sample"]

_COOLING = (4.0, 3.0, 2.0, 1.5, 1.2, 1.0, 1.0, 1.0, 1.0, 1.0)


class Boltzmann(Node):
    """A Boltzmann machine (Ackley et al. 1985): bits s with `E = -s'Ws/2 - b's`. Build one with `init`.

    The visible units come first. Each connection is stored once, so no optimizer can break the symmetry or the mask.

    Attributes:
        couplings: A weight for each connection, in the order of `pairs`.
        biases: b, of shape `(units,)`.
        visible: The number of visible units.
        wiring: The upper triangle of the mask, as hexadecimal text so that it can be static and saved.
    """

    couplings: Leaf
    biases: Leaf
    visible: int = struct.field(pytree_node=False)
    wiring: str = struct.field(pytree_node=False, repr=False)

    @property
    def size(self) -> int:
        """The number of units, visible and hidden."""
        return self.biases.shape[-1]

    @property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """The indices `i < j` of the connected units."""
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(self.wiring), np.uint8), count=self.size**2)
        return bits.reshape(self.size, self.size).nonzero()

    @property
    def weights(self) -> Array:
        """The symmetric matrix W."""
        upper = jnp.zeros((*self.biases.shape, self.size)).at[..., *self.pairs].set(self.couplings)
        return upper + upper.mT


@builder
def init(
    key: Key,
    visible: int,
    hidden: int,
    *,
    mask: Shaped[ArrayLike, "..."] | None = None,
    scale: Scalar = 0.1,
    dtype: DType = None,
) -> Boltzmann:
    """Initialises a Boltzmann machine (Ackley et al. 1985), with Gaussian weights and zero biases.

    Args:
        key: A PRNG key.
        visible: The number of visible units, which come first in a state.
        hidden: The number of hidden units, which may be 0.
        mask: A symmetric `(units, units)` matrix of the pairs to connect, by default all. Its diagonal is ignored, as
            no unit is connected to itself.
        scale: The weights' standard deviation.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained machine, to train on `loss` or `kl`.
    """
    if visible < 1 or hidden < 0:
        raise ValueError(f"`visible` must be positive and `hidden` at least 0, not {visible} and {hidden}")
    size = visible + hidden
    allowed = np.ones((size, size), bool) if mask is None else np.asarray(mask, bool)
    if allowed.shape != (size, size) or (allowed != allowed.T).any():
        raise ValueError(f"`mask` must be a symmetric matrix of {size} by {size}; its shape is {allowed.shape}")
    upper = np.triu(allowed, 1)
    couplings = normal(key, (int(upper.sum()),)) * scale
    return Boltzmann(couplings, jnp.zeros(size), visible, np.packbits(upper).tobytes().hex())


def energy(machine: Boltzmann, states: Shaped[ArrayLike, "*batch units"]) -> Float[Array, "*batch"]:
    """The energy of states under a Boltzmann machine, `E = -s'Ws/2 - b's`. The thresholds of Ackley et al. are `-b`.

    Args:
        machine: From `init`.
        states: 0 and 1, for all the units, the visible ones first.

    Returns:
        The energy of each state.
    """
    states = _bits("states", states, machine.size)
    return -((matmul(states, machine.weights) / 2 + machine.biases) * states).sum(-1)


def sample(
    key: Key,
    machine: Boltzmann,
    states: Shaped[ArrayLike, "*batch units"],
    *,
    temperatures: Temperatures,
    clamped: Bool[ArrayLike, "..."] = False,
    random_order: bool = False,
) -> tuple[Float[Array, "*batch units"], Float[Array, "*batch sweeps"]]:
    """Gibbs sampling of a Boltzmann machine, one unit at a time, at a fixed or a falling temperature.

    Unit i becomes 1 with probability `sigmoid(((Ws)_i + b_i) / T)`.

    Args:
        key: A PRNG key.
        machine: From `init`.
        states: Where each chain starts: 0 and 1, for all the units, the visible ones first.
        temperatures: T for each sweep: a falling list anneals, and 0 is deterministic. A scalar is one sweep.
        clamped: A mask, broadcast against `states`, of units to hold fixed.
        random_order: Whether a sweep draws as many free units as there are, with replacement, instead of taking them in
            order. That is slower.

    Returns:
        The last states, and the energy after each sweep.
    """
    network, spins = _in_spins(machine), to_spins(_bits("states", states, machine.size))
    spins, energies = hopfield.sample(
        key, network, spins, temperatures=temperatures, clamped=clamped, random_order=random_order
    )
    return to_bits(spins), energies - hopfield.energy(network, -jnp.ones(machine.size))


def complete(
    key: Key,
    machine: Boltzmann,
    visible: Shaped[ArrayLike, "*batch visible"],
    *,
    clamped: Bool[ArrayLike, "..."] = True,
    temperatures: Temperatures = _COOLING,
    random_order: bool = False,
) -> tuple[Float[Array, "*batch units"], Float[Array, "*batch sweeps"]]:
    """Completes patterns: clamps some visible units of a Boltzmann machine, and anneals all others from a random state.

    Args:
        key: A PRNG key.
        machine: From `init`.
        visible: 0 and 1. The values of units that are not clamped are ignored, but must be bits too.
        clamped: A mask, broadcast against `visible`, of units to hold fixed. By default all, which infers the hidden
            units.
        temperatures: The temperature of each Gibbs sweep. By default 10 sweeps, which cool from 4 to 1.
        random_order: Whether a sweep draws its units with replacement, instead of taking them in order.

    Returns:
        The last states of all the units, the visible ones first, and the energy after each sweep.
    """
    start_key, key = jax.random.split(key)
    states, held = _start(start_key, machine, _bits("visible", visible, machine.visible), clamped)
    return sample(key, machine, states, temperatures=temperatures, clamped=held, random_order=random_order)


def loss(
    key: Key,
    machine: Boltzmann,
    batch: Shaped[ArrayLike, "rows visible"],
    *,
    temperatures: Temperatures = _COOLING,
    sweeps: int = 10,
    random_order: bool = False,
) -> Float[Array, ""]:
    """A loss whose gradient is the two-phase learning rule of a Boltzmann machine (Ackley et al. 1985).

    It is `(<E>_clamped - <E>_free) / T`, with the samples held fixed, so nothing is back-propagated through them. Its
    gradient estimates that of `kl`: for a weight, `(<s_i s_j>_free - <s_i s_j>_clamped) / T`.

    Args:
        key: A PRNG key.
        machine: From `init`.
        batch: Rows of 0 and 1. Each gets a clamped chain and a free one, which start from a random state.
        temperatures: The annealing schedule, with one for each sweep. The last is T, and must be positive.
        sweeps: The further sweeps at T over which statistics are collected.
        random_order: Whether a sweep draws its units with replacement, instead of taking them in order.

    Returns:
        A scalar for `training.gradient`. It is not the KL, and only hovers about zero once training has converged.
    """
    check_counts(sweeps=sweeps)
    cooling, batch = checked_schedule(temperatures), _bits("batch", batch, machine.visible)
    counts = _excess_counts(key, jax.lax.stop_gradient(machine), batch, cooling, sweeps, random_order)
    gain = (machine.couplings * counts[machine.pairs]).sum() + (machine.biases * jnp.diag(counts)).sum()
    return -gain / (len(batch) * sweeps * cooling[-1])


@functools.partial(jax.jit, static_argnums=(4, 5))
def _excess_counts(
    key: Key, machine: Boltzmann, batch: Array, cooling: Array, sweeps: int, random_order: bool
) -> Array:
    """How much more often each pair is on when clamped than when free. Whole counts make a draw exactly zero."""
    start_key, key = jax.random.split(key)
    states, held = _start(start_key, machine, jnp.stack([batch, batch]), np.array([True, False])[:, None, None])
    schedule = jnp.append(cooling, jnp.full(sweeps, cooling[-1]))

    def sweep(states: Array, inputs: tuple[Key, Array]) -> tuple[Array, Array]:
        states, _ = sample(inputs[0], machine, states, temperatures=inputs[1], clamped=held, random_order=random_order)
        return states, states

    path = jax.lax.scan(sweep, states, (jax.random.split(key, len(schedule)), schedule))[1][-sweeps:]
    clamped, free = jnp.moveaxis(path, 1, 0).reshape(2, -1, machine.size)
    return jax.lax.stop_gradient(matmul(clamped.T, clamped) - matmul(free.T, free))


def log_probability(
    machine: Boltzmann, visible: Shaped[ArrayLike, "*batch visible"], *, temperature: Scalar = 1.0
) -> Float[Array, "*batch"]:
    """The exact log-probability of visible states, `log sum_h exp(-E(v, h) / T) - log Z`, by enumeration.

    Args:
        machine: A Boltzmann machine of up to 20 units, visible and hidden.
        visible: 0 and 1.
        temperature: T, which must be positive.

    Returns:
        `log p(v)` of each state, in nats.
    """
    visible = _bits("visible", visible, machine.visible)
    return _log_marginal(machine, temperature)[_numbers(visible)] + 0 * visible.sum(-1)  # NaN in, NaN out


def kl(machine: Boltzmann, data: Shaped[ArrayLike, "rows visible"], *, temperature: Scalar = 1.0) -> Float[Array, ""]:
    """The exact KL divergence between data and a Boltzmann machine, `sum_v q(v) log(q(v) / p(v))`.

    `jax.grad` of it is the two-phase learning rule with exact averages.

    Args:
        machine: A Boltzmann machine of up to 20 units, visible and hidden.
        data: Rows of 0 and 1. `q(v)` is the fraction of them that are v.
        temperature: The T of `p(s) = exp(-E/T) / Z`, which must be positive.

    Returns:
        The divergence, in nats.
    """
    data = _bits("data", data, machine.visible)
    log_p = log_probability(machine, data, temperature=temperature)
    shares = jnp.bincount(_numbers(data), length=2**machine.visible) / len(log_p)
    return xlogy(shares, shares).sum() - log_p.mean()


def _log_marginal(machine: Boltzmann, temperature: Scalar) -> Array:
    states = all_states(Bernoulli(), machine.size)
    log_joint = jax.nn.log_softmax(-energy(machine, states) / temperature)
    return jax.nn.logsumexp(log_joint.reshape(2**machine.visible, -1), -1)


def _numbers(bits: Array) -> Array:
    return (bits.astype(int) << np.arange(bits.shape[-1])[::-1]).sum(-1)


def _in_spins(machine: Boltzmann) -> Hopfield:
    """The network whose energy at `2s - 1` is the machine's at s, but for a constant."""
    weights = machine.weights / 4
    return Hopfield(weights, -machine.biases / 2 - weights.sum(-1))


def _start(key: Key, machine: Boltzmann, visible: Array, clamped: ArrayLike) -> tuple[Array, Array]:
    """States of all units that are random except where clamped, and the mask of those."""
    hidden = [(0, 0)] * (visible.ndim - 1) + [(0, machine.size - machine.visible)]
    held = jnp.pad(checked_mask(clamped, visible), hidden)
    return jnp.where(held, jnp.pad(visible, hidden), jax.random.bernoulli(key, shape=held.shape)), held


def _bits(name: str, states: ArrayLike, size: int) -> Array:
    return checked_among(name, states, size, (0, 1))
