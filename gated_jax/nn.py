"""Flax NNX layers. Each takes a model as the pure functions build it, and holds its arrays as `nnx.Param`.

layer = nn.Gate(gating.factored(rngs.params(), sizes=(20, 12, 6), factors=40))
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
    """A gate with any core. `layer(x, y, None)` is `o`, `layer(None, y, h)` is `p`, and `layer(x, None, h)` is `q`."""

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
    """A network from `recurrent.mrnn`, `mlstm` or `rnn`, for `nnx.RNN`. It maps vectors to pre-activations."""


class NTMCell(_Cell):
    """A machine from `ntm.init`, for `nnx.RNN`. It maps vectors to logits, and carries an `ntm.State`."""
