"""What a network makes of a story and a question."""

from typing import NamedTuple

import jax
import optax
from jax import Array
from jax.typing import ArrayLike

from gated_jax._types import Leaf, Metrics


class Reading(NamedTuple):
    """The `logits` over the vocabulary, and the weight that each hop gave each fact, `(..., hops, slots)`."""

    logits: Leaf
    attention: Leaf

    @property
    def answer(self) -> Array:
        """The number of the most probable word, which is never the padding."""
        return self.logits[..., 1:].argmax(-1) + 1

    def loss(self, target: ArrayLike) -> tuple[Array, Metrics]:
        """The mean cross-entropy, and the percentage of wrong answers."""
        cost = optax.softmax_cross_entropy(self.logits, jax.nn.one_hot(target, self.logits.shape[-1]))
        return cost.mean(), {"error": 100 * (self.answer != target).mean()}
