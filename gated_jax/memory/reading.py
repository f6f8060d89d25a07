"""What a network makes of a story and a question."""

from typing import NamedTuple

import chex
from jax import Array
from jax.typing import ArrayLike

from gated_jax._checks import as_one_hot, unless_nan
from gated_jax._types import Leaf, Metrics
from gated_jax.units import Softmax


class Reading(NamedTuple):
    """The output of a question-answering network, as `memn2n.read` and `qrn.read` return it.

    Attributes:
        logits: Scores of the answers, `(..., vocabulary)`.
        attention: The weight that each hop or layer gave each fact, `(..., hops, slots)`.
    """

    logits: Leaf
    attention: Leaf

    @property
    def answer(self) -> Array:
        """The id of the most probable word, which is never the padding, or -1 where the logits are NaN."""
        return unless_nan(self.logits[..., 1:].argmax(-1) + 1, self.logits)

    def loss(self, target: ArrayLike) -> tuple[Array, Metrics]:
        """The mean cross-entropy, and the percentage `error`. A `target` id out of range raises `InputError`."""
        chex.assert_shape(target, self.logits.shape[:-1], custom_message="there must be one answer for each question")
        cost = Softmax().loss(self.logits, as_one_hot("answers", target, self.logits.shape[-1])).mean()
        return cost, {"error": 100 * (self.answer != target).mean()}
