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
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Leaf, Node, Scalar
from gated_jax.energy import hopfield
from gated_jax.energy.enumeration import all_states
from gated_jax.energy.hopfield import (
    Hopfield,
    Temperatures,
    checked_among,
    checked_mask,
    checked_schedule,
    matmul,
    to_bits,
    to_spins,
)
from gated_jax.units import Bernoulli

__all__ = ["Boltzmann", "complete", "energy", "init", "kl", "log_probability", "loss", "sample"]

_COOLING = (4.0, 3.0, 2.0, 1.5, 1.2, 1.0, 1.0, 1.0, 1.0, 1.0)


class Boltzmann(Node):
    """Each connection is stored once, so no optimizer can break the symmetry or the mask. Build one with `init`.

    Attributes:
        couplings: A weight for each connection, in the order of `pairs`.
        biases: One for each unit.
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
    """A machine with zero biases, and weights of deviation `scale` where a symmetric `mask` allows: by default, all.

    The mask's diagonal is ignored, as no unit is connected to itself.
    """
    if visible < 1 or hidden < 0:
        raise ValueError(f"`visible` must be positive and `hidden` at least 0, not {visible} and {hidden}")
    size = visible + hidden
    allowed = np.ones((size, size), bool) if mask is None else np.asarray(mask, bool)
    if allowed.shape != (size, size) or (allowed != allowed.T).any():
        raise ValueError(f"`mask` must be a symmetric matrix of {size} by {size}; its shape is {allowed.shape}")
    upper = np.triu(allowed, 1)
    couplings = jax.random.normal(key, (int(upper.sum()),)) * scale
    return Boltzmann(couplings, jnp.zeros(size), visible, np.packbits(upper).tobytes().hex())


def energy(machine: Boltzmann, states: Shaped[ArrayLike, "*batch units"]) -> Float[Array, "*batch"]:
    """`E = -s'Ws/2 - b's`, for states of all the units. The paper's thresholds are `-b`."""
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
    """Runs chains on from `states`: unit i becomes 1 with probability `sigmoid(((Ws)_i + b_i) / T)`.

    The options, and the last states and energies that it returns, are those of `hopfield.sample`.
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
    """Holds the `clamped` ones of the `visible` units, and anneals all others from a random state, as `sample` does."""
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
    """The two-phase rule, for `training.gradient`: `(<E>_clamped - <E>_free) / T`, with the samples held fixed.

    Its gradient estimates that of `kl`: for a weight, `(<s_i s_j>_free - <s_i s_j>_clamped) / T`. Nothing is propagated
    back. Its value is not the KL, and only hovers about zero once training has converged.

    Each row gets a clamped chain and a free one. They anneal from a random state through `temperatures`, and are then
    counted for `sweeps` more at the last of them, T, which must be positive.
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
    """Exactly `log sum_h exp(-E(v, h) / T) - log Z`, for a machine of up to 20 units."""
    visible = _bits("visible", visible, machine.visible)
    return _log_marginal(machine, temperature)[_numbers(visible)] + 0 * visible.sum(-1)  # NaN in, NaN out


def kl(machine: Boltzmann, data: Shaped[ArrayLike, "rows visible"], *, temperature: Scalar = 1.0) -> Float[Array, ""]:
    """Exactly `sum_v q(v) log(q(v) / p(v))` in nats, where q is the share of `data`'s rows that are v.

    `jax.grad` of it is the two-phase rule with exact averages. The machine may have up to 20 units.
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
