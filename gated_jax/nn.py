"""Flax NNX layers. Each takes a model as the pure functions build it, and holds its arrays as `nnx.Param`.

For example, `nn.Gate(gating.factored(rngs.params(), sizes=(20, 12, 6), factors=40))`.
"""

from typing import Any

import jax
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from gated_jax import gating
from gated_jax._types import Tree
from gated_jax.layers import SequenceModel

__all__ = ["Gate", "NTMCell", "RecurrentCell"]


class _Layer(nnx.Module):
    def __init__(self, model: Tree) -> None:
        self.params = nnx.data(jax.tree.map(nnx.Param, model))

    @property
    def model(self) -> Tree:
        """The present weights, for any of the pure functions."""
        return jax.tree.map(lambda param: param[...], self.params, is_leaf=lambda node: isinstance(node, nnx.Variable))


class Gate(_Layer):
    """A Flax NNX layer that holds a gate with any core, and infers the mean of the layer given as `None`.

    `layer(x, y, None)` is `gating.o`, `layer(None, y, h)` is `gating.p`, and `layer(x, None, h)` is `gating.q`.
    `layer.model` is the gate with its present weights, for the pure functions.

    Args:
        model: A gate, as from `gating.factored`. Its arrays become `nnx.Param`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gated_jax import gating, nn
        >>> layer = nn.Gate(gating.factored(jax.random.key(0), (5, 4, 3), factors=6))
        >>> layer(jnp.ones((2, 5)), jnp.ones((2, 4)), None).shape
        (2, 3)
    """

    def __call__(self, *layers: ArrayLike | None) -> Array:
        return gating.infer(self.model, *layers)


class _Cell(_Layer, nnx.RNNCellBase):
    def __init__(self, model: SequenceModel) -> None:
        super().__init__(model)

    @property
    def num_feature_axes(self) -> int:
        return 1

    def initialize_carry(self, input_shape: tuple[int, ...], rngs: Any = None, carry_init: Any = None) -> Tree:
        if carry_init is not None:
            raise ValueError("this cell has a first state of its own: give `nnx.RNN` an `initial_carry` instead")
        return self.model.start(input_shape[:-1])

    def __call__(self, carry: Tree, inputs: ArrayLike) -> tuple[Tree, Array]:
        return self.model.step(carry, inputs)


class RecurrentCell(_Cell):
    """A cell for Flax's `nnx.RNN` that holds a multiplicative RNN, a multiplicative LSTM or a plain RNN.

    `cell(carry, inputs)` maps input vectors to the next carry and the output's pre-activations. The initial carry is
    the model's own, so a `carry_init` raises `ValueError`: give `nnx.RNN` an `initial_carry` instead. `cell.model` is
    the network with its present weights, for the pure functions.

    Args:
        model: A network from `recurrent.mrnn`, `mlstm` or `rnn`. Its arrays become `nnx.Param`.
    """


class NTMCell(_Cell):
    """A cell for Flax's `nnx.RNN` that holds a neural Turing machine.

    `cell(carry, inputs)` maps input vectors to the next carry, an `ntm.State`, and the output's logits. The initial
    carry is the model's own, so a `carry_init` raises `ValueError`: give `nnx.RNN` an `initial_carry` instead.
    `cell.model` is the machine with its present weights, for the pure functions.

    Args:
        model: A machine from `ntm.init`. Its arrays become `nnx.Param`.
    """
