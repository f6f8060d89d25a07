"""What a network makes of a story and a question."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from gated_jax._types import Leaf, Metrics
from gated_jax.units import label_loss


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
        return label_loss(self.logits, target)[0], {"error": 100 * (self.answer != target).mean()}
