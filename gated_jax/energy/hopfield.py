"""The Hopfield network (Hopfield 1982): spins that fall into the nearest minimum of `E = -s'Ws/2 + b's`.

States are -1 and 1. In a probe, 0 marks a unit that is unknown. Other values are refused, or under `jit`, where they
cannot be seen in time, turn the answer into NaN. Recall and sampling have no gradient.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Shaped

from gated_jax._checks import check_width
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Leaf, Node, Scalar
from gated_jax.energy.arguments import (
    Temperatures,
    checked_mask,
    checked_patterns,
    checked_schedule,
    checked_spins,
    device_floats,
)

__all__ = ["Hopfield", "Settling", "energy", "is_stable", "recall", "sample", "store", "to_bits", "to_spins"]

matmul = functools.partial(jnp.matmul, precision="highest")  # a GPU's default would round the weights to 11 bits


class Hopfield(Node):
    """A Hopfield network (Hopfield 1982): spins s with `E = -s'Ws/2 + b's`. Build one with `store`, or by hand.

    Attributes:
        weights: W, of shape `(units, units)`, symmetric and with a zero diagonal.
        thresholds: b, of shape `(units,)`.
    """

    weights: Leaf
    thresholds: Leaf

    @property
    def size(self) -> int:
        """The number of units."""
        return self.weights.shape[-1]


class Settling(NamedTuple):
    """How the recall of each probe ended. One that neither converged nor is cycling ran out of sweeps.

    Attributes:
        sweeps: The number of sweeps that changed the state.
        converged: Whether the last sweep changed nothing.
        cycling: Whether it alternates between two states.
    """

    sweeps: Array
    converged: Array
    cycling: Array


def to_spins(bits: Shaped[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """Converts bits (0 and 1) to spins (-1 and 1), as floats of the same shape: `2 bits - 1`."""
    return 2 * jnp.asarray(bits, float) - 1


def to_bits(spins: Shaped[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """Converts spins (-1 and 1) to bits (0 and 1), as floats of the same shape: `(spins + 1) / 2`."""
    return (jnp.asarray(spins, float) + 1) / 2


@builder
def store(
    patterns: Shaped[ArrayLike, "..."], *, rule: str = "hebb", onto: Hopfield | None = None, dtype: DType = None
) -> Hopfield:
    """Stores patterns in a Hopfield network of N units (Hopfield 1982). Every rule leaves the diagonal at zero.

    Args:
        patterns: X, of shape `(patterns, N)`, whose rows x hold -1 and 1.
        rule: `"hebb"`: `W = X'X`, not divided by N, so weights are integers and their sums exact.
            `"storkey"` (Storkey 1997): for each x in turn, `w_ij += (x_i x_j - x_i h_ji - h_ij x_j) / N`, where `h_ij`
            is the sum of `w_ik x_k` over the other units k. It holds more patterns.
            `"pseudo-inverse"` (Personnaz et al. 1985): `W = pinv(X) X`, under which every pattern is stable, however
            correlated. Their basins vanish as their rank nears N.
        onto: A network, stored by the same rule, to add to. It keeps its thresholds, which otherwise are zero. The
            pseudo-inverse needs all patterns at once.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A network for `recall` and `sample`.
    """
    if rule not in _RULES:
        raise ValueError(f"`rule` must be one of {', '.join(_RULES)}, not {rule!r}")
    if onto is not None and rule == "pseudo-inverse":
        raise ValueError("the pseudo-inverse rule cannot add `onto` a network: store all the patterns at once")
    patterns = checked_patterns(patterns)
    size = patterns.shape[1]
    network = Hopfield(jnp.zeros((size, size)), jnp.zeros(size)) if onto is None else _checked(onto)
    check_width("patterns", patterns, network.size)
    return network.replace(weights=_RULES[rule](network.weights, patterns))


@jax.jit
def _hebb(weights: Array, patterns: Array) -> Array:
    return _hollow(weights + matmul(patterns.T, patterns))


@jax.jit
def _storkey(weights: Array, patterns: Array) -> Array:
    def add(weights: Array, x: Array) -> tuple[Array, None]:
        half = x / 2 - matmul(weights, x)  # h_ij = (Wx)_i - w_ij x_j, whose last term gives the 2W
        return _hollow(weights + (jnp.outer(x, half) + jnp.outer(half, x) + 2 * weights) / len(x)), None

    return jax.lax.scan(add, weights, patterns)[0]


@jax.jit
def _pseudo_inverse(weights: Array, patterns: Array) -> Array:
    _, strengths, directions = jnp.linalg.svd(patterns, full_matrices=False)
    rounding = 4 * math.sqrt(max(patterns.shape)) * jnp.finfo(patterns.dtype).eps
    basis = directions * (strengths > rounding * strengths[0])[:, None]
    projector = matmul(basis.T, basis)
    coupled = jnp.diag(projector) < 1 - rounding  # a unit that projects onto itself has only rounding for weights
    return _hollow((projector + projector.T) / 2 * jnp.outer(coupled, coupled))


_RULES = {"hebb": _hebb, "storkey": _storkey, "pseudo-inverse": _pseudo_inverse}


def _hollow(weights: Array) -> Array:
    return jnp.where(jnp.eye(len(weights), dtype=bool), 0, weights)


def energy(network: Hopfield, states: Shaped[ArrayLike, "*batch units"]) -> Float[Array, "*batch"]:
    """The energy of states under a Hopfield network, `E = -s'Ws/2 + b's`. Without the half, an update could raise it.

    Args:
        network: From `store`.
        states: -1, 1, or 0 for unknown.

    Returns:
        The energy of each state.
    """
    return _energy(_checked(network), checked_spins("states", states, network.size))


@jax.jit
def _energy(network: Hopfield, states: Array) -> Array:
    return ((network.thresholds - matmul(states, network.weights) / 2) * states).sum(-1)


def is_stable(network: Hopfield, states: Shaped[ArrayLike, "*batch units"]) -> Bool[Array, "*batch"]:
    """Tests whether states are fixed points of `recall`: for stored patterns, whether the network really holds them.

    Args:
        network: From `store`.
        states: -1 and 1. A state with an unknown unit, 0, is never stable.

    Returns:
        For each state, whether no unit would change.
    """
    states = checked_spins("states", states, network.size)
    return _recall(_checked(network), states, False, 1, synchronous=True)[1].converged


def recall(
    network: Hopfield,
    probes: Shaped[ArrayLike, "*batch units"],
    *,
    clamped: Bool[ArrayLike, "..."] = False,
    synchronous: bool = False,
    max_sweeps: int | Array = 100,
) -> tuple[Float[Array, "*batch units"], Settling]:
    """Retrieves stored patterns from probes, by descending a Hopfield network's energy. It has no gradient.

    It repeats `s_i <- sign((Ws)_i - b_i)` on the units in order, until a sweep changes nothing. On a tie, to within
    rounding, a unit keeps its state and an unknown one becomes 1.

    Args:
        network: From `store`.
        probes: The initial states: -1, 1, or 0 for unknown.
        clamped: A mask, broadcast against `probes`, of units to hold fixed. Unknown ones are never held, so `True`
            fills in just those.
        synchronous: Whether to update all units at once. The energy may then rise, and a probe may end in a cycle.
        max_sweeps: The most passes over the units.

    Returns:
        The final states, and a `Settling` that says whether each converged.

    Example:
        >>> import numpy as np
        >>> from gated_jax.energy import hopfield
        >>> network = hopfield.store(np.array([[1, 1, 1, -1, -1, -1]]))
        >>> state, info = hopfield.recall(network, np.array([1, -1, 1, -1, 0, -1]))  # one wrong, one unknown
        >>> print(state, info.converged)
        [ 1.  1.  1. -1. -1. -1.] True
    """
    probes = checked_spins("probes", probes, network.size)
    return _recall(_checked(network), probes, clamped, max_sweeps, synchronous=synchronous)


@functools.partial(jax.jit, static_argnames="synchronous")
def _recall(
    network: Hopfield, probes: Array, clamped: ArrayLike, max_sweeps: int | Array, *, synchronous: bool
) -> tuple[Array, Settling]:
    margin, held = _tie_margin(network), checked_mask(clamped, probes) & (probes != 0)

    def step(states: Array) -> Array:
        thresholds = _sticky(network.thresholds, states, margin, held)
        if synchronous:
            return _sign(matmul(states, network.weights) - thresholds)
        return _sweep(network.weights, thresholds, states)

    return settle(step, probes + 0 * margin, max_sweeps)  # so that NaN in the network shows in the answer


def sample(
    key: Key,
    network: Hopfield,
    probes: Shaped[ArrayLike, "*batch units"],
    *,
    temperatures: Temperatures,
    clamped: Bool[ArrayLike, "..."] = False,
    random_order: bool = False,
) -> tuple[Float[Array, "*batch units"], Float[Array, "*batch sweeps"]]:
    """Samples a Hopfield network by Glauber dynamics, at a fixed or a falling temperature. It has no gradient.

    Unit i becomes 1 with probability `sigmoid(2 ((Ws)_i - b_i) / T)`, so that `p(s)` tends to `exp(-E/T) / Z`.

    Args:
        key: A PRNG key.
        network: From `store`. Hebbian weights are not divided by N, so their memories melt at `T = N`, not at 1.
        probes: Where each chain starts: -1, 1, or 0 for unknown.
        temperatures: T for each sweep: a falling list anneals, and 0 is a sweep of `recall`. A scalar is one sweep.
        clamped: A mask, broadcast against `probes`, of units to hold fixed. Unknown ones are never held.
        random_order: Whether a sweep draws as many free units as there are, with replacement and for each chain anew.
            That is slower than taking them in order, and can miss an unknown unit.

    Returns:
        The last states, and the energy after each sweep.
    """
    probes, schedule = checked_spins("probes", probes, network.size), checked_schedule(temperatures)
    return _sample(key, _checked(network), probes, schedule, clamped, random_order=random_order)


@functools.partial(jax.jit, static_argnames="random_order")
def _sample(
    key: Key, network: Hopfield, probes: Array, temperatures: Array, clamped: ArrayLike, *, random_order: bool
) -> tuple[Array, Array]:
    tie_margin, held = _tie_margin(network), checked_mask(clamped, probes) & (probes != 0)
    spoilt = 0 * (probes + tie_margin).sum(-1, keepdims=True)  # NaN for a chain that was given any

    def step(states: Array, inputs: tuple[Key, Array]) -> tuple[Array, Array]:
        (noise_key, order_key), temperature = jax.random.split(inputs[0]), inputs[1]
        noise = temperature / 2 * jax.random.logistic(noise_key, states.shape)  # heat is a random threshold
        margin = jnp.where(temperature > 0, 0, tie_margin)
        if random_order:
            states = _random_sweep(order_key, network, states, noise, margin, held)
        else:
            states = _sweep(network.weights, _sticky(network.thresholds + noise, states, margin, held), states)
        return states + spoilt, _energy(network, states + spoilt)

    states, energies = jax.lax.scan(step, probes, (jax.random.split(key, len(temperatures)), temperatures))
    return states, jnp.moveaxis(energies, 0, -1)


def _sign(field: Array) -> Array:
    return jnp.where(field >= 0, 1, -1).astype(field.dtype)


def _tie_margin(network: Hopfield) -> Array:
    """For each unit, a local field so small that it may be rounding. Whole numbers add exactly, and need a half."""
    weights, thresholds = network.weights, network.thresholds
    rounding = jnp.finfo(weights.dtype).eps * (jnp.abs(weights).sum(-1) + jnp.abs(thresholds))
    whole = (weights == jnp.round(weights)).all(-1) & (thresholds == jnp.round(thresholds)) & (rounding < 1)
    return jnp.where(whole, 0.5, math.sqrt(network.size) * rounding)


def _sticky(thresholds: Array, states: Array, margin: Array, held: Array | bool) -> Array:
    """Thresholds that favour each unit's present state: just enough to win a tie, or without limit if it is held."""
    return thresholds - _sign(states) * jnp.where(held, jnp.inf, margin)


def _sweep(weights: Array, thresholds: Array, states: Array) -> Array:
    """Sets each unit in turn to `sign((Ws)_i - b_i)`, a block at a time."""
    size, block = len(weights), 64 if jax.default_backend() == "cpu" else 512

    def update(start: int | Array, states: Array, width: int = block) -> Array:
        own = functools.partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=width)
        rows = own(weights)
        field = matmul(states, rows.T) - own(thresholds, axis=-1)
        new = _in_turn(own(rows, axis=1), field, own(states, axis=-1))
        return jax.lax.dynamic_update_slice_in_dim(states, new, start, -1)

    if size >= block:
        states = jax.lax.fori_loop(0, size // block, lambda index, states: update(index * block, states), states)
    return update(size - size % block, states, size % block) if size % block else states


def _in_turn(weights: Array, field: Array, old: Array) -> Array:
    """What updating a block's units in order gives, found by correcting a guess for all of them at once.

    A unit feels the changes of earlier units only. So the first k are right after k rounds, and the one guess that
    needs no correction is the sequential result. A few rounds usually reach it.
    """
    earlier = jnp.tril(weights, -1).T

    def correct(guesses: tuple[Array, Array]) -> tuple[Array, Array]:
        return guesses[1], _sign(field + matmul(guesses[1] - old, earlier))

    return jax.lax.while_loop(lambda guesses: (guesses[0] != guesses[1]).any(), correct, (old, _sign(field)))[1]


def _random_sweep(key: Key, network: Hopfield, states: Array, noise: Array, margin: Array, held: Array) -> Array:
    """For each chain, as many updates of a random free unit as it has free units. Update t has the t-th `noise`."""
    free_so_far = jnp.cumsum(~held, -1)
    free, indices = free_so_far[..., -1:], jnp.arange(network.size)
    picks = jnp.where(indices < free, jax.random.uniform(key, states.shape) * free, jnp.inf)

    def update(states: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        pick, heat = turn
        unit = (free_so_far <= pick[..., None]).sum(-1)  # past the last unit, once a chain has had its turns
        field = (network.weights.take(unit, 0, mode="clip") * states).sum(-1) - heat
        new = _sign(field[..., None] - _sticky(network.thresholds, states, margin, False))
        return jnp.where(indices == unit[..., None], new, states), None

    return jax.lax.scan(update, states, (jnp.moveaxis(picks, -1, 0), jnp.moveaxis(noise, -1, 0)))[0]


def settle(
    step: Callable[[Array], Array], probes: Array, max_sweeps: int | Array, tolerance: Scalar = 0.0
) -> tuple[Array, Settling]:
    """Repeats `step` until each state rests or cycles. Each stops alone, so its batch does not affect it."""
    valid = jnp.isfinite(probes).all(-1)

    def moving(info: Settling) -> Array:
        return valid & ~info.converged & ~info.cycling

    def advance(loop: tuple) -> tuple:
        count, before, states, info = loop
        new = jnp.where(moving(info)[..., None], step(states), states)
        rests = (jnp.abs(new - states) <= tolerance).all(-1)
        returned = moving(info) & ~rests & (new == before).all(-1)
        info = Settling(info.sweeps + (valid & ~rests), info.converged | moving(info) & rests, info.cycling | returned)
        return count + 1, states, new, info

    no = jnp.zeros_like(valid)
    start = jnp.array(0), probes, probes, Settling(no.astype(int), no, no)
    *_, states, info = jax.lax.while_loop(lambda loop: (loop[0] < max_sweeps) & moving(loop[3]).any(), advance, start)
    return jnp.where(valid[..., None], states, jnp.nan), info


def _checked(network: Hopfield) -> Hopfield:
    shapes = np.shape(network.weights), np.shape(network.thresholds)
    if shapes != ((network.size, network.size), (network.size,)):
        raise ValueError(f"`network` must have square weights and a threshold for each unit, not shapes {shapes}")
    return Hopfield(device_floats(network.weights), device_floats(network.thresholds))
