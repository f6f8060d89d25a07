"""The neural Turing machine (Graves, Wayne and Danihelka 2014), with the choices of Collier and Beel (2018).

In a step the controller sees the input and the last reads. Every head then addresses the memory as it stands, the read
heads read, and the write heads write. The output comes from the controller and the new reads.

Memory starts at a small constant, reads at zero and every head at slot 0. So no parameter depends on the number of
slots, and `model.replace(slots=512)` gives a trained machine a larger memory.
"""

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, check_counts
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key, Leaf, Metrics, Node, Tree
from gated_jax.layers import Linear, linear, lstm, unroll
from gated_jax.memory import addressing
from gated_jax.units import Bernoulli

__all__ = ["NTM", "State", "init", "loss", "lstm_baseline", "run", "start", "step", "trace"]

_MOVES = 3
_FIRST_MEMORY = 1e-6
_LARGEST_PRE_ACTIVATION = 20.0


class State(NamedTuple):
    """The recurrent state of a neural Turing machine, which a sequence carries from step to step.

    Attributes:
        controller: `(h, cell)` for each LSTM layer. It is empty for a feed-forward controller.
        memory: `(..., width, slots)`, with a slot in each column.
        weights: Each head's attention, `(..., heads, slots)`: the read heads' rows, then the write heads'.
        reads: The last read vectors, joined: `(..., reads * width)`.
    """

    controller: tuple[tuple[Leaf, Leaf], ...]
    memory: Leaf
    weights: Leaf
    reads: Leaf


class NTM(Node):
    """The parameters of a neural Turing machine (Graves et al. 2014). Build one with `init`.

    Attributes:
        controller: Its layers, from the bottom up.
        heads: From the controller to all that the heads emit, if there are any.
        output: From the controller and the reads to logits.
        recurrent: Whether the controller is an LSTM.
        slots: The number of memory locations. No weight depends on it, so `replace(slots=512)` enlarges the memory.
        width: The size of each location.
        reads: The number of read heads.
        writes: The number of write heads.
    """

    controller: tuple[Linear, ...]
    heads: Linear | None
    output: Linear
    recurrent: bool = struct.field(pytree_node=False)
    slots: int = struct.field(pytree_node=False)
    width: int = struct.field(pytree_node=False)
    reads: int = struct.field(pytree_node=False)
    writes: int = struct.field(pytree_node=False)

    @property
    def hidden(self) -> list[int]:
        """The units in each layer of the controller."""
        return [layer.weights.shape[-1] // (4 if self.recurrent else 1) for layer in self.controller]

    @property
    def inputs(self) -> int:
        """The width of an input."""
        return self.controller[0].weights.shape[-2] - self.reads * self.width - self.recurrent * self.hidden[0]

    def start(self, batch_shape: Sequence[int] = ()) -> State:
        """The state before a sequence."""
        zeros = functools.partial(jnp.zeros, dtype=float_type(self))
        return State(
            tuple((zeros((*batch_shape, units)),) * 2 for units in self.hidden if self.recurrent),
            zeros((*batch_shape, self.width, self.slots)) + _FIRST_MEMORY,
            zeros((*batch_shape, self.reads + self.writes, self.slots)).at[..., 0].set(1),
            zeros((*batch_shape, self.reads * self.width)),
        )

    def step(self, state: State, x: ArrayLike) -> tuple[State, Array]:
        """The next state, and the output's logits."""
        x = as_floats("x", x, self.inputs).astype(float_type(self))
        state, features = _cell(self.reads, (self.controller, self.heads), state, x)
        return state, self.output(features)


@builder
def init(
    key: Key,
    inputs: int,
    outputs: int,
    *,
    controller: Literal["lstm", "feed-forward"] = "lstm",
    hidden: Sequence[int] = (100,),
    slots: int = 128,
    width: int = 20,
    reads: int = 1,
    writes: int = 1,
    in_order: bool = False,
    dtype: DType = None,
) -> NTM:
    """Initialises a neural Turing machine (Graves et al. 2014), with the choices of Collier and Beel (2018).

    Args:
        key: A PRNG key.
        inputs: The width of an input.
        outputs: The number of output logits.
        controller: LSTM layers, or feed-forward tanh layers.
        hidden: The units in each layer of the controller.
        slots: The number of memory locations.
        width: The size of each location.
        reads: The number of read heads.
        writes: The number of write heads.
        in_order: Whether write heads start out moving on by one slot a step, and look-ups by content start out sharp.
            Training then need not discover how to store a sequence. This is our addition.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained machine, to train on `loss`.
    """
    check_counts(inputs=inputs, outputs=outputs, hidden=min(hidden, default=0), slots=slots, width=width)
    if controller not in ("lstm", "feed-forward") or min(reads, writes) < 0:
        raise ValueError(f"there is no machine with a {controller!r} controller, {reads} reads and {writes} writes")
    recurrent, (head_key, output_key, *keys) = controller == "lstm", jax.random.split(key, len(hidden) + 2)
    below = (inputs + reads * width, *hidden[:-1])
    layers = tuple(
        linear(each, size + units, 4 * units) if recurrent else linear(each, size, units)
        for each, size, units in zip(keys, below, hidden, strict=True)
    )
    heads = linear(head_key, hidden[-1], (reads + writes) * (width + 3 + _MOVES) + writes * 2 * width)
    if in_order:
        reading, writing = ([0] * width + each for each in ([5, 0, 1, 0, 0, 0], [0, -4, 2, -2, -2, 2]))
        heads = heads.replace(bias=jnp.array(reads * reading + writes * writing + writes * 2 * width * [0], float))
    output = linear(output_key, hidden[-1] + reads * width, outputs)
    return NTM(layers, heads if reads + writes else None, output, recurrent, slots, width, reads, writes)


@builder
def lstm_baseline(
    key: Key, inputs: int, outputs: int, *, hidden: Sequence[int] = (256, 256, 256), dtype: DType = None
) -> NTM:
    """Initialises a stack of LSTM layers with no external memory, as a baseline for the neural Turing machine.

    Args:
        key: A PRNG key.
        inputs: The width of an input.
        outputs: The number of output logits.
        hidden: The units in each layer.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An `NTM` with no heads, which `run`, `step` and `loss` take as any other.
    """
    return init(key, inputs, outputs, hidden=hidden, slots=1, width=1, reads=0, writes=0)


def start(model: NTM, batch_shape: Sequence[int] = ()) -> State:
    """The initial state of a neural Turing machine: memory at 1e-6, every head at slot 0, and all else zero.

    Args:
        model: From `init`.
        batch_shape: The leading axes of each array. By default none, for one sequence.

    Returns:
        A `State` for `step`.
    """
    return model.start(batch_shape)


def step(model: NTM, state: State, x: Shaped[ArrayLike, "... inputs"]) -> tuple[State, Float[Array, "... outputs"]]:
    """Advances a neural Turing machine by one time step.

    The controller sees the input and the last reads. Every head addresses the memory as it stands, the read heads read,
    and the write heads write. The output comes from the controller and the new reads.

    Args:
        model: From `init`.
        state: From `start` or the last step, with the leading axes of `x`.
        x: This step's input.

    Returns:
        The next state, and the output's logits.
    """
    return model.step(state, x)


@jax.jit
def run(
    model: NTM, x: Shaped[ArrayLike, "batch time inputs"], mask: Shaped[ArrayLike, "batch time"] | None = None
) -> Float[Array, "batch time outputs"]:
    """Runs a neural Turing machine over a batch of sequences, each from the initial state.

    Args:
        model: From `init`.
        x: The inputs.
        mask: Steps where it is 0 leave the state alone. Padding at the end needs no mask.

    Returns:
        The output's logits at each step.

    Example:
        >>> import jax
        >>> from gated_jax.memory import ntm
        >>> model = ntm.init(jax.random.key(0), 4, 3, hidden=(8,), slots=8, width=4)
        >>> ntm.run(model, jax.numpy.ones((2, 5, 4))).shape
        (2, 5, 3)
    """
    chex.assert_rank(x, 3, custom_message="`x` must have shape (batch, time, inputs)")
    steps = as_floats("x", x, model.inputs).astype(float_type(model)).swapaxes(0, 1)
    active = None if mask is None else jnp.transpose(mask)
    cell, layers = functools.partial(_cell, model.reads), (model.controller, model.heads)
    _, features = unroll(cell, layers, start(model, steps.shape[1:2]), steps, active)
    return model.output(features).swapaxes(0, 1)


@jax.jit
def trace(model: NTM, x: Shaped[ArrayLike, "time inputs"]) -> tuple[State, Float[Array, "time outputs"]]:
    """Runs a neural Turing machine over one sequence and records every state, to inspect its memory and heads.

    Args:
        model: From `init`.
        x: The inputs of one sequence, with no batch axis.

    Returns:
        The `State` after each step, with time as each array's first axis, and the output's logits.
    """

    def recording(state: State, x: Array) -> tuple[State, tuple[State, Array]]:
        state, logits = step(model, state, x)
        return state, (state, logits)

    return jax.lax.scan(recording, start(model), jnp.asarray(x))[1]


def loss(key: Key, model: NTM, batch: Tree) -> tuple[Array, Metrics]:
    """The binary cross-entropy of a neural Turing machine's outputs, in bits per sequence.

    Args:
        key: Unused. Every loss takes one.
        model: From `init` or `lstm_baseline`.
        batch: `(inputs, targets, scored)` as `tasks` gives them: two arrays of shape `(batch, time, channels)`, and a
            `(batch, time)` mask of the steps that count.

    Returns:
        The loss, summed over scored steps and averaged over sequences, and the metric `bit_error`, the percentage of
        scored bits that are wrong.
    """
    x, targets, scored = batch
    logits = run(model, x)
    chex.assert_shape(targets, logits.shape, custom_message="`targets` must have shape (batch, time, outputs)")
    chex.assert_shape(scored, logits.shape[:2], custom_message="`scored` must have shape (batch, time)")
    bits = (Bernoulli().loss(logits, jnp.asarray(targets, logits.dtype)) * scored).sum(-1).mean() / math.log(2)
    wrong = (((logits > 0) != (targets > 0.5)).mean(-1) * scored).sum()
    return bits, {"bit_error": 100 * wrong / jnp.maximum(scored.sum(), 1)}


def _cell(readers: int, layers: Tree, state: State, x: Array) -> tuple[State, Array]:
    (stack, heads), h, controller = layers, jnp.concatenate([x, state.reads], -1), []
    for depth, layer in enumerate(stack):
        if state.controller:
            last_h, cell = state.controller[depth]
            h, cell = lstm(layer(jnp.concatenate([h, last_h], -1)), cell)
            controller.append((h, cell))
        else:
            h = jnp.tanh(layer(h))
    if heads is None:
        return state._replace(controller=tuple(controller)), h
    emitted = jnp.clip(heads(h), -_LARGEST_PRE_ACTIVATION, _LARGEST_PRE_ACTIVATION)
    memory, weights, reads = _access(readers, state.memory, state.weights, emitted)
    return State(tuple(controller), memory, weights, reads), jnp.concatenate([h, reads], -1)


@functools.partial(jax.checkpoint, static_argnums=0, prevent_cse=False)  # so that a step stores one memory, not several
def _access(readers: int, memory: Array, previous: Array, emitted: Array) -> tuple[Array, Array, Array]:
    (*batch, heads, _), width = previous.shape, memory.shape[-2]
    addresses, contents = jnp.split(emitted, [heads * (width + 3 + _MOVES)], -1)
    key, scalars, moves = jnp.split(addresses.reshape(*batch, heads, width + 3 + _MOVES), np.cumsum([width, 3]), -1)
    strength, gate, exponent = jnp.unstack(scalars, axis=-1)
    erase, add = jnp.split(contents.reshape(*batch, heads - readers, 2 * width), 2, -1)

    weights = addressing.content(memory, jnp.tanh(key), jax.nn.softplus(strength))
    weights = addressing.interpolate(weights, previous, jax.nn.sigmoid(gate))
    weights = addressing.shift(weights, jax.nn.softmax(moves))
    weights = addressing.sharpen(weights, 1 + jax.nn.softplus(exponent))
    reads = addressing.read(memory, weights[..., :readers, :]).reshape(*batch, readers * width)
    return addressing.write(memory, weights[..., readers:, :], jax.nn.sigmoid(erase), jnp.tanh(add)), weights, reads
