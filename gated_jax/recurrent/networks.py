"""Three recurrent networks. A field such as `fx` is the matrix `W_fx`, from the input x to the factors f.

An input is a vector, or a symbol's number, which stands for its one-hot vector.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gated_jax._checks import as_floats, check_counts
from gated_jax._kernels import normal
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key, Node, Tree
from gated_jax.layers import Linear, linear, lstm
from gated_jax.units import Softmax, Units


class Recurrent(Node):
    """The base class of recurrent networks, whose outputs have the pre-activations `W_oh h_t + b_o`.

    A subclass defines `parts` and `cell`. What depends on the input alone stays out of `cell`.

    Attributes:
        units: The type of the outputs, which sets their loss.
        hx: The affine layer from the input to the hidden pre-activations.
        oh: The affine layer from the hidden state to the outputs.
    """

    units: Units
    hx: Linear
    oh: Linear

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The number of inputs, hidden units and outputs."""
        return self.hx.weights.shape[-2], self.oh.weights.shape[-2], self.oh.weights.shape[-1]

    def parts(self) -> tuple[tuple[Linear, ...], tuple[Linear, ...]]:
        """The layers that read the input, and those that `cell` calls."""
        raise NotImplementedError

    @staticmethod
    def cell(layers: Any, state: Tree, drives: Any) -> tuple[Tree, Array]:
        """The next state and h, given the outputs of the layers that read the input."""
        raise NotImplementedError

    def start(self, batch_shape: Sequence[int] = ()) -> Tree:
        """The state before a sequence."""
        return jnp.zeros((*batch_shape, self.sizes[1]), float_type(self))

    def step(self, state: Tree, x: ArrayLike) -> tuple[Tree, Array]:
        """The next state and the output's pre-activations, for one input vector."""
        (readers, layers), x = self.parts(), as_floats("x", x, self.sizes[0]).astype(float_type(self))
        state, h = self.cell(layers, state, tuple(layer(x) for layer in readers))
        return state, self.oh(h)


class RNN(Recurrent):
    """A plain recurrent network, `h_t = tanh(W_hh h_{t-1} + W_hx x_t + b)`. Build one with `rnn`.

    Attributes:
        hh: The recurrent layer, with no bias.
    """

    hh: Linear

    def parts(self) -> tuple[tuple[Linear, ...], tuple[Linear, ...]]:
        return (self.hx,), (self.hh,)

    @staticmethod
    def cell(layers: Any, state: Tree, drives: Any) -> tuple[Tree, Array]:
        (hh,), (hx,) = layers, drives
        h = jnp.tanh(hh(state) + hx)
        return h, h


class MRNN(Recurrent):
    """A multiplicative RNN (Sutskever et al. 2011), whose input chooses its transition matrix. Build one with `mrnn`.

    `f_t = (W_fx x_t + b_f) * (W_fh h_{t-1})` and `h_t = tanh(W_hf f_t + W_hx x_t + b)`. The paper has no `b_f`.

    Attributes:
        fx: The layer from the input to the factors' gates.
        fh: The layer from the previous hidden state to the factors, with no bias.
        hf: The layer from the factors to the hidden pre-activations, with no bias.
    """

    fx: Linear
    fh: Linear
    hf: Linear

    def parts(self) -> tuple[tuple[Linear, ...], tuple[Linear, ...]]:
        return (self.fx, self.hx), (self.fh, self.hf)

    @staticmethod
    def cell(layers: Any, state: Tree, drives: Any) -> tuple[Tree, Array]:
        (fh, hf), (fx, hx) = layers, drives
        h = jnp.tanh(hf(fx * fh(state)) + hx)
        return h, h


class MLSTM(MRNN):
    """A multiplicative LSTM (Krause et al. 2017), whose state is `(h, cell)`. Build one with `mlstm`.

    Its gates see `f_t = (W_fx x_t + b_f) * (W_fh h_{t-1})` in place of `h_{t-1}`. It has the fields of `MRNN`, and `hf`
    and `hx` have four outputs for each hidden unit.
    """

    @staticmethod
    def cell(layers: Any, state: Tree, drives: Any) -> tuple[Tree, Array]:
        (fh, hf), (h, memory), (fx, hx) = layers, state, drives
        h, memory = lstm(hf(fx * fh(h)) + hx, memory)
        return (h, memory), h

    def start(self, batch_shape: Sequence[int] = ()) -> Tree:
        return super().start(batch_shape), super().start(batch_shape)


@builder
def rnn(
    key: Key,
    sizes: tuple[int, int, int],
    *,
    units: Units = Softmax(),
    connections: int | None = None,
    gain: float = 0.9,
    dtype: DType = None,
) -> RNN:
    """Initialises a plain recurrent network, `h_t = tanh(W_hh h_{t-1} + W_hx x_t + b)`.

    Args:
        key: A PRNG key.
        sizes: The number of symbols or of input features, of hidden units, and of outputs.
        units: What the outputs are: `Softmax` for symbols, `Gaussian` for real values, `Bernoulli` for bits.
        connections: For sparse initialisation, the non-zero recurrent weights into each unit; Martens has 15. By
            default the recurrent weights start orthogonal.
        gain: About how much the recurrent weights stretch a state at first: their spectral radius.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained `RNN`, for `run` and `loss`.
    """
    end_key, key = jax.random.split(key)
    return RNN(units, *_ends(end_key, sizes, sizes[1]), _recurrent(key, sizes[1], sizes[1], connections, gain))


@builder
def mrnn(
    key: Key,
    sizes: tuple[int, int, int],
    *,
    factors: int | None = None,
    units: Units = Softmax(),
    connections: int | None = None,
    dtype: DType = None,
) -> MRNN:
    """Initialises a multiplicative RNN (Sutskever et al. 2011), whose input chooses its transition matrix.

    `f_t = (W_fx x_t + b_f) * (W_fh h_{t-1})` and `h_t = tanh(W_hf f_t + W_hx x_t + b)`. The gates `W_fx x_t + b_f`
    start near 1, so a fresh network is nearly a plain one.

    Args:
        key: A PRNG key.
        sizes: The number of symbols or of input features, of hidden units, and of outputs.
        factors: The size of f, by default the number of hidden units.
        units: What the outputs are: `Softmax` for symbols, `Gaussian` for real values, `Bernoulli` for bits.
        connections: For sparse initialisation, the non-zero recurrent weights into each unit or factor; the paper has
            15. By default the recurrent weights start orthogonal.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained `MRNN`, for `run` and `loss`.

    Example:
        >>> import jax, numpy as np
        >>> from gated_jax import recurrent
        >>> model = recurrent.mrnn(jax.random.key(0), (5, 8, 5))
        >>> logits, hiddens, state = recurrent.run(model, np.array([[0, 3, 1], [4, 4, 2]]))
        >>> logits.shape, hiddens.shape, state.shape
        ((2, 3, 5), (2, 3, 8), (2, 8))
    """
    return MRNN(units, *_gated_layers(key, sizes, sizes[1], factors, connections))


@builder
def mlstm(
    key: Key,
    sizes: tuple[int, int, int],
    *,
    factors: int | None = None,
    units: Units = Softmax(),
    connections: int | None = None,
    dtype: DType = None,
) -> MLSTM:
    """Initialises a multiplicative LSTM (Krause et al. 2017).

    Its gates see `f_t = (W_fx x_t + b_f) * (W_fh h_{t-1})` in place of `h_{t-1}`. The first factor starts near 1.

    Args:
        key: A PRNG key.
        sizes: The number of symbols or of input features, of hidden units, and of outputs.
        factors: The size of f, by default the number of hidden units.
        units: What the outputs are: `Softmax` for symbols, `Gaussian` for real values, `Bernoulli` for bits.
        connections: For sparse initialisation, the non-zero recurrent weights into each gate or factor. By default the
            recurrent weights start orthogonal.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained `MLSTM`, for `run` and `loss`.
    """
    return MLSTM(units, *_gated_layers(key, sizes, 4 * sizes[1], factors, connections))


def _gated_layers(
    key: Key, sizes: tuple[int, int, int], pre_activations: int, factors: int | None, connections: int | None
) -> tuple[Linear, ...]:
    (inputs, hidden, _), keys = sizes, jax.random.split(key, 4)
    check_counts(factors=(factors := hidden if factors is None else factors))
    fx = Linear(0.1 * normal(keys[1], (inputs, factors)), jnp.ones(factors))
    fh, hf = (
        _recurrent(keys[2], hidden, factors, connections, 1),
        _recurrent(keys[3], factors, pre_activations, connections, 0.9),
    )
    return *_ends(keys[0], sizes, pre_activations), fx, fh, hf


def _ends(key: Key, sizes: tuple[int, int, int], pre_activations: int) -> tuple[Linear, Linear]:
    (inputs, hidden, outputs), (input_key, output_key) = sizes, jax.random.split(key)
    check_counts(inputs=inputs, hidden=hidden, outputs=outputs)
    hx = Linear(0.1 * normal(input_key, (inputs, pre_activations)), jnp.zeros(pre_activations))
    return hx, linear(output_key, hidden, outputs)


def _recurrent(key: Key, inputs: int, outputs: int, connections: int | None, gain: float) -> Linear:
    if connections is None:
        return Linear(gain * jax.random.orthogonal(key, inputs, m=outputs), None)
    check_counts(connections=connections)
    (weight_key, place_key), count = jax.random.split(key), min(connections, inputs)
    chosen = jax.random.permutation(place_key, jnp.tile(jnp.arange(inputs)[:, None] < count, outputs), independent=True)
    return Linear(chosen * normal(weight_key, (inputs, outputs)) * gain / count**0.5, None)
