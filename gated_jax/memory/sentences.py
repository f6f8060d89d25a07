"""Sentences as sums of word embeddings, weighted by position: `m = sum_j l_j * A x_j`.

Every position encoding here has rank two, `l_kj = first(j) + second(j) slope(k)`. So a sentence is two weighted word
counts, and attention can run on those without ever embedding a memory. That is the faster way for a small vocabulary;
a large one looks its words up instead.
"""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from gated_jax._checks import check_indices, in_range
from gated_jax._precision import cast, float_type
from gated_jax._types import Leaf, Node

_MOST_COUNTED_WORDS = 256


class Encoding(Node):
    """The weight `l_kj` of dimension k of d, for word j of J, both counted from 1.

    Attributes:
        name: `"paper"`: `(1 - j/J) - (k/d)(1 - 2j/J)`, with J the sentence's length (Sukhbaatar et al. 2015).
            `"code"`: `1 + 4 (k - (d+1)/2)(j - (J+1)/2) / (dJ)`, with `J = words + 1`, as in their code, which gave the
            published results. `"bag"`: 1.
        words: The length of the longest training sentence.
    """

    name: Literal["code", "paper", "bag"] = struct.field(pytree_node=False)
    words: int = struct.field(pytree_node=False)

    def by_position(self, ids: Array) -> Array:
        """`(..., words, 2)`: `first` and `second`, and zero for padding."""
        j = jnp.arange(1, ids.shape[-1] + 1)
        if self.name == "paper":
            share = j / jnp.maximum((j * (ids > 0)).max(-1, keepdims=True), 1)
            pair = 1 - share, 2 * share - 1
        else:
            pair = jnp.ones(len(j)), (self.name == "code") * 4 * (j - (self.words + 2) / 2) / (self.words + 1)
        return jnp.stack(pair, -1) * (ids > 0)[..., None]

    def by_dimension(self, d: int) -> Array:
        """`(2, d)`: 1 and `slope`."""
        k = jnp.arange(1, d + 1)
        return jnp.stack([jnp.ones(d), k / d if self.name == "paper" else (k - (d + 1) / 2) / d])


class Embedded(NamedTuple):
    """Sentences as `(..., slots, n)` coordinates in an `(n, d)` basis or, with no basis, as vectors."""

    coordinates: Leaf
    basis: Leaf | None

    def vectors(self) -> Array:
        """`(..., slots, d)`."""
        return self._expanded(self.coordinates)

    def match(self, query: Array) -> Array:
        """`(..., slots)`: each sentence's dot product with its story's query."""
        return jnp.einsum("...sn,...n->...s", self.coordinates, query if self.basis is None else query @ self.basis.T)

    def blend(self, weights: Array) -> Array:
        """`(..., d)`: the weighted sum of each story's sentences."""
        return self._expanded(jnp.einsum("...sn,...s->...n", self.coordinates, weights))

    def _expanded(self, coordinates: Array) -> Array:
        return coordinates if self.basis is None else coordinates @ self.basis


class Sentences(Node):
    """`(..., slots)` sentences, and whether each slot has one `present`."""

    present: Leaf

    def embed(self, table: Array, encoding: Encoding) -> Embedded:
        """Under `(vocabulary, d)` word embeddings."""
        raise NotImplementedError


class _Counted(Sentences):
    counts: Leaf  # (..., slots, 2 x vocabulary)

    def embed(self, table: Array, encoding: Encoding) -> Embedded:
        counts, by_dimension = cast((self.counts, encoding.by_dimension(table.shape[-1])), float_type(table))
        return Embedded(counts, jnp.concatenate(by_dimension[:, None] * table))


class _Listed(Sentences):
    ids: Leaf  # (..., slots, words)
    weights: Leaf  # (..., slots, words, 2)

    def embed(self, table: Array, encoding: Encoding) -> Embedded:
        (first, second), (_, slope) = jnp.split(self.weights, 2, -1), encoding.by_dimension(table.shape[-1])
        return Embedded((table[self.ids] * (first + second * slope).astype(float_type(table))).sum(-2), None)


def check_words(memory: ArrayLike, question: ArrayLike, vocabulary: int) -> None:
    """Raises `InputError` for a word number outside the vocabulary, as `check_indices` does."""
    check_indices("the word numbers in `memory`", memory, vocabulary)
    check_indices("the word numbers in `question`", question, vocabulary)


def story(memory: Array, question: Array, encoding: Encoding, vocabulary: int) -> tuple[Sentences, Sentences]:
    """Facts and a question, from word numbers with 0 for none.

    A number outside the vocabulary raises `InputError`, or under `jit` gives NaN.
    """
    check_words(memory, question, vocabulary)
    if memory.ndim < 2 or memory.shape[:-2] != question.shape[:-1]:
        shapes = f"{memory.shape} and {question.shape}"
        raise ValueError(f"`memory` must be (..., slots, words) and `question` (..., words), not {shapes}")
    return _sentences(memory, encoding, vocabulary), _sentences(question[..., None, :], encoding, vocabulary)


def matches(memory: Array, question: Array, encoding: Encoding) -> Sentences:
    """The facts, with each word replaced by its places in the question, counted from the start and from the end."""
    places = jnp.arange(encoding.words)
    length = ((question > 0) * jnp.arange(1, question.shape[-1] + 1)).max(-1, keepdims=True)
    index = jnp.concatenate(jnp.broadcast_arrays(places, length - 1 - places), -1)
    listed = jnp.take_along_axis(question, index, -1, mode="fill", fill_value=0, wrap_negative_indices=False)
    return _counted(memory, encoding.by_position(memory), listed[..., None, :])


def _sentences(ids: Array, encoding: Encoding, vocabulary: int) -> Sentences:
    ids = jnp.asarray(ids, int)
    weights = jnp.where(in_range(ids, vocabulary).all(-1)[..., None, None], encoding.by_position(ids), jnp.nan)
    if vocabulary > _MOST_COUNTED_WORDS:
        return _Listed((ids != 0).any(-1), ids, weights)
    return _counted(ids, weights, jnp.arange(vocabulary))


def _counted(ids: Array, weights: Array, listed: Array) -> Sentences:
    # Both counts lie along one axis from the start, which a CPU runs eight times as fast as a stack of two.
    twice, is_first = jnp.concatenate([listed, listed], -1), jnp.repeat(jnp.array([True, False]), listed.shape[-1])
    counts = 0 * weights[..., 0, :1]  # NaN in, NaN out
    for word, pair in zip(jnp.unstack(ids, axis=-1), jnp.unstack(weights, axis=-2), strict=True):
        counts += jnp.where(word[..., None] == twice, jnp.where(is_first, pair[..., :1], pair[..., 1:]), 0)
    return _Counted((ids != 0).any(-1), counts)
