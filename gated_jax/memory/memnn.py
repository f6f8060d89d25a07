"""The memory network (Weston, Chopra and Bordes 2015), which learns from the facts that support each answer.

I turns sentences into features, G stores them, O retrieves the supporting facts one hop at a time, and R responds. Each
is a function in `Parts` that you can replace. O and R pick the best candidate y for a context x by the score
`s(x, y) = (U phi(x)).(U phi(y))`. The question, the retrieved facts and the candidate each have their own part of U.

O compares two facts at a time, so that it can use their order: `s(x, y) - s(x, y')` plus a learned weight for each of
"x is older than y", "x is older than y'" and "y is older than y'". Here x is as old as the last retrieved fact.

The variants of Weston et al. (2015, appendix A) are `adaptive` and `non_linear` in `init`, and `data.with_ngrams`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import ArrayLike, Float, Integer

from gated_jax._checks import check_batch, check_counts, check_indices, in_range, unless_nan
from gated_jax._kernels import normal, uniform
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key, Leaf, Metrics, Node, Scalar, Tree
from gated_jax.memory.sentences import check_words

__all__ = ["MemNN", "Memory", "Parts", "answer", "bag_of_words", "init", "loss", "respond", "retrieve", "store"]

_STOP = -1  # the slot of the fact that ends retrieval


class Scorer(Node):
    """One U. The last part of `retrieved` serves all later hops; `hidden` is the W of `tanh(W tanh(U phi))`."""

    question: Leaf
    retrieved: Leaf
    candidate: Leaf
    hidden: Leaf | None

    def embed(self, summed: Array) -> Array:
        return summed if self.hidden is None else jnp.tanh(jnp.tanh(summed) @ self.hidden)

    def contexts(self, question: Array, facts: Array) -> Array:
        """`(hops + 1, d)`, before `embed`: the question with none of the facts, with the first, and so on."""
        parts = jnp.einsum("hf,pfd->hpd", facts, self.retrieved)
        hops = jnp.arange(len(facts))
        own = parts[hops, jnp.minimum(hops, len(self.retrieved) - 1)]
        return jnp.cumsum(jnp.concatenate([(question @ self.question)[None], own]), 0)


class MemNN(Node):
    """The parameters of a strongly supervised memory network (Weston et al. 2015). Build one with `init`.

    Attributes:
        output: The embeddings with which the output module O scores facts.
        response: The embeddings with which the response module R scores words. Word 0 ends an adaptive answer.
        times: The embeddings of the three write-time features.
        stop: With adaptive memory, the embedding of the fact that ends retrieval.
        said: With adaptive memory, the embeddings of the words that R has already given.
        hops: The number of facts to retrieve or, with adaptive memory, the most.
        answer_words: The most words in an answer.
    """

    output: Scorer
    response: Scorer
    times: Leaf
    stop: Leaf | None
    said: Leaf | None
    hops: int = struct.field(pytree_node=False)
    answer_words: int = struct.field(pytree_node=False)


class Memory(NamedTuple):
    """The stored sentences of one story.

    Attributes:
        features: `(slots, features)`, with the most recent sentence first.
        present: Whether each slot holds a sentence, `(slots,)`.
    """

    features: Leaf
    present: Leaf

    def at(self, slots: Array) -> Array:
        """The features in these slots, and zeros for -1."""
        return self.features[slots] * (slots != _STOP)[..., None]


def bag_of_words(model: MemNN, ids: Integer[ArrayLike, "sentences words"]) -> Float[Array, "sentences features"]:
    """Counts the words of each sentence: a memory network's default input module, I.

    Args:
        model: The network, for the number of features.
        ids: Word ids, with 0 for padding. One out of range raises `InputError`, or under `jit` puts a NaN in its row.

    Returns:
        Each sentence's count of each word. Padding is not counted.
    """
    features = len(model.output.question)
    check_indices("word numbers", ids, features)
    ids = jnp.asarray(ids, int)
    each = jnp.where(in_range(ids, features), (ids > 0).astype(dtype := float_type(model)), jnp.nan)
    return jnp.zeros((len(ids), features), dtype).at[jnp.arange(len(ids))[:, None], ids].add(each, mode="clip")


def store(features: Array, present: Array) -> Memory:
    """Gives each sentence a slot of its own, unchanged: a memory network's default generalisation module, G.

    Args:
        features: One story's sentences, `(slots, features)`, with the most recent first.
        present: Whether each slot holds a sentence, `(slots,)`.

    Returns:
        A `Memory` of those two.
    """
    return Memory(features, present)


def retrieve(model: MemNN, question: Array, memory: Memory) -> Array:
    """Retrieves the facts that support one question, one in each hop: a memory network's default output module, O.

    A hop scans the slots from the oldest, and keeps the winner of each comparison. That is by `s(x, y) - s(x, y')` plus
    write-time terms, where `s(x, y) = (U phi(x)).(U phi(y))`, and x is the question with the facts found so far.

    Args:
        model: From `init`.
        question: The question's features, `(features,)`.
        memory: The story, from `store`.

    Returns:
        The slot that each hop retrieves, `(hops,)`, and -1 once an adaptive memory has stopped.
    """
    slots = _with_stop(model, jnp.arange(len(memory.present))[::-1])

    def hop(index: Array, found: Array) -> Array:
        context = model.output.embed(model.output.contexts(question, memory.at(found))[index])
        scores = _fact_scores(model, context, memory, slots)
        times, last = model.times @ context, found[index - 1]  # -1 at the first hop

        def duel(winner: Array, rival: Array) -> tuple[Array, None]:
            lead = _preference(times, last, (scores[rival], slots[rival]), (scores[winner], slots[winner]))
            wins = _available(memory, slots[rival]) & ((lead > 0) | ~_available(memory, slots[winner]))
            return jnp.where(wins, rival, winner), None

        winner, _ = jax.lax.scan(duel, jnp.zeros((), int), jnp.arange(len(slots)))
        return found.at[index].set(jnp.where((index > 0) & (last == _STOP), _STOP, slots[winner]))

    return jax.lax.fori_loop(0, model.hops, hop, jnp.full(model.hops, _STOP))


def respond(model: MemNN, question: Array, facts: Array) -> Array:
    """Picks the best-scoring words of one question's answer, in turn: a memory network's default response module, R.

    Args:
        model: From `init`.
        question: The question's features, `(features,)`.
        facts: The retrieved facts' features, `(hops, features)`, as from `memory.at(slots)`.

    Returns:
        The word ids, `(answer_words,)`, with 0 after the answer's end.
    """
    words = jnp.zeros(model.answer_words, int)
    for index in range(model.answer_words):
        scores = _word_scores(model, question, facts, words)[index]
        words = words.at[index].set(scores.argmax() * (words[index - 1] > 0) if index else scores[1:].argmax() + 1)
    return words


class Parts(NamedTuple):
    """The four replaceable modules of a memory network, I, G, O and R, each a function of one story.

    To use your own word vectors: `Parts(input=lambda _, ids: vectors[ids].sum(1))`.

    Attributes:
        input: I, `(model, word ids) -> features`, with a row for each sentence.
        generalise: G, `(features, present) -> Memory`.
        output: O, `(model, question, memory) -> slots`.
        respond: R, `(model, question, facts) -> word ids`.
    """

    input: Callable[[MemNN, Array], Array] = bag_of_words
    generalise: Callable[[Array, Array], Memory] = store
    output: Callable[[MemNN, Array, Memory], Array] = retrieve
    respond: Callable[[MemNN, Array, Array], Array] = respond

    def hear(self, model: MemNN, story: Array, question: Array) -> tuple[Memory, Array]:
        """The stored story and the question's features, from their word ids."""
        return self.generalise(self.input(model, story), (story > 0).any(-1)), self.input(model, question[None])[0]


@builder
def init(
    key: Key,
    vocabulary: int,
    *,
    features: int | None = None,
    size: int = 100,
    hops: int = 2,
    answer_words: int = 1,
    adaptive: bool = False,
    non_linear: bool = False,
    ordered: int = 3,
    dtype: DType = None,
) -> MemNN:
    """Initialises a strongly supervised memory network (Weston et al. 2015), with weights of standard deviation 0.1.

    It scores a candidate fact or word y for a context x by `s(x, y) = (U phi(x)).(U phi(y))`, where phi gives features.

    Args:
        key: A PRNG key.
        vocabulary: The number of words that can be answers, the padding included.
        features: The width of the input module's features, by default `vocabulary`.
        size: The embeddings' dimension.
        hops: The facts to retrieve or, if `adaptive`, the most.
        answer_words: The most words in an answer. Only an adaptive network gives more than one.
        adaptive: Whether retrieval and the answer go on until the network chooses to stop.
        non_linear: Whether both sides of a score are embedded as `tanh(W tanh(U phi))`.
        ordered: How many of the retrieved facts have a part of U to themselves. With 1, as in the paper, their order is
            lost.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained network, to train on `loss`.
    """
    features = vocabulary if features is None else features
    check_counts(features=features, size=size, hops=hops, answer_words=answer_words, ordered=ordered)
    if answer_words > 1 and not adaptive:
        raise ValueError("only an adaptive network answers in several words")
    keys = iter(jax.random.split(key, 11))

    def weights(*shape: int) -> Array:
        return 0.1 * normal(next(keys), (*shape, size))

    output, response = (
        Scorer(
            weights(features),
            weights(min(ordered, hops), features),
            weights(count),
            weights(size) if non_linear else None,
        )
        for count in (features, vocabulary)
    )
    stop, said = (weights(), weights(vocabulary)) if adaptive else (None, None)
    return MemNN(output, response, weights(3), stop, said, hops, answer_words)


def answer(
    model: MemNN,
    memory: Integer[ArrayLike, "questions slots words"],
    question: Integer[ArrayLike, "questions _"],
    *,
    parts: Parts = Parts(),
) -> tuple[Integer[Array, "questions answer_words"], Integer[Array, "questions hops"]]:
    """Answers questions about stories with a memory network: retrieves supporting facts, and then picks the words.

    With the default input module, a word id out of range raises `InputError`. Under `jit`, its question gets -1
    throughout.

    Args:
        model: From `init`.
        memory: Word ids as from `data.encode`, with the most recent fact first and 0 for padding.
        question: Word ids, `(questions, words)`.
        parts: The four modules, to replace any of them.

    Returns:
        The answers' word ids, with 0 after their end, and the retrieved slots, with -1 once retrieval has stopped.
    """
    _check_words(model, parts, memory, question)
    return _answer(model, memory, question, parts)


@functools.partial(jax.jit, static_argnames="parts")
def _answer(model: MemNN, memory: Array, question: Array, parts: Parts) -> tuple[Array, Array]:
    def one(example: Tree) -> tuple[Array, Array]:
        stored, asked = parts.hear(model, *example)
        found = parts.output(model, asked, stored)
        words, spoilt = parts.respond(model, asked, stored.at(found)), _spoilt(stored, asked)[None]
        return unless_nan(words, spoilt), unless_nan(found, spoilt)

    return jax.lax.map(one, (memory, question), batch_size=50)


def loss(
    key: Key,
    model: MemNN,
    batch: Tree,
    *,
    parts: Parts = Parts(),
    margin: Scalar = 0.1,
    rivals: int = 16,
) -> tuple[Array, Metrics]:
    """The margin ranking loss of a memory network (Weston et al. 2015), from answers and their supporting facts.

    It sums `max(0, margin - s(right) + s(wrong))` over hops and words. Each hop is given the true earlier facts. The
    right fact must beat each rival in both orders of comparison, and the right word must beat every other.

    A word id or slot out of range raises `InputError`, or under `jit` gives NaN. An input module of your own must check
    the words that it reads.

    Args:
        key: A PRNG key, to draw the rivals.
        model: From `init`.
        batch: `(memory, question, answer words, supporting slots)`, from `data.supervised`.
        parts: The modules. Only `input` and `generalise` are used: the loss is that of `retrieve` and `respond`.
        margin: The lead in score that the right candidate needs.
        rivals: How many facts to draw from each story as negatives. With no more slots than this, all are taken.

    Returns:
        The mean loss of a question, and its two terms as the metrics `retrieval` and `response`.
    """

    def one(key: Key, story: Array, question: Array, words: Array, support: Array) -> tuple[Array, Array]:
        stored, asked = parts.hear(model, story, question)
        valid = in_range(words, vocabulary).all() & (in_range(support, slots) | (support == _STOP)).all()
        spoilt = jnp.where(valid, _spoilt(stored, asked), jnp.nan)
        if model.stop is None:  # a fixed number of hops finds the last fact again
            support = support[jnp.clip((support != _STOP).sum() - 1, 0, jnp.arange(model.hops))]
        scores = _word_scores(model, asked, stored.at(support), words)
        shortfall = jax.nn.relu(margin - jnp.take_along_axis(scores, words[:, None], 1) + scores)
        counted = (jnp.arange(scores.shape[1]) != words[:, None]) & (jnp.roll(words, 1).at[0].set(1) > 0)[:, None]
        retrieval = _retrieval_loss(key, model, asked, stored, support, margin, rivals)
        return retrieval + spoilt, (shortfall * counted).sum()

    memory, question, words, support = batch
    check_batch({"memory": memory, "question": question, "answer": words, "support": support}, (2, 1, 1, 1))
    if words.shape[1:] != (model.answer_words,) or support.shape[1:] != (model.hops,):
        wanted = f"{model.answer_words} answer words and {model.hops} supporting slots"
        raise ValueError(f"each question needs {wanted}, not arrays of shape {words.shape} and {support.shape}")
    vocabulary, slots = len(model.response.candidate), memory.shape[1]
    _check_words(model, parts, memory, question)
    check_indices("answers", words, vocabulary)
    check_indices("supporting slots other than -1", support, slots, support != _STOP)
    batch = [jnp.asarray(ids, int) for ids in batch]
    retrieval, response = (cost.mean() for cost in jax.vmap(one)(jax.random.split(key, len(words)), *batch))
    return retrieval + response, {"retrieval": retrieval, "response": response}


def _check_words(model: MemNN, parts: Parts, memory: ArrayLike, question: ArrayLike) -> None:
    if parts.input is bag_of_words:  # another I may know any number of words
        check_words(memory, question, len(model.output.question))


def _spoilt(memory: Memory, question: Array) -> Array:
    """NaN if any feature is, and else 0. A fact that is never drawn or retrieved would otherwise go unnoticed."""
    return jnp.where(jnp.isnan(memory.features).any() | jnp.isnan(question).any(), jnp.nan, 0.0)


def _retrieval_loss(
    key: Key, model: MemNN, question: Array, memory: Memory, support: Array, margin: Scalar, rivals: int
) -> Array:
    count = len(memory.present)
    drawn = jnp.arange(count)
    if count > rivals:
        drawn = jnp.concatenate([support, (uniform(key, (rivals,)) * memory.present.sum()).astype(int)])
    slots = _with_stop(model, drawn)
    contexts = model.output.embed(model.output.contexts(question, memory.at(support))[:-1])
    last, scores = jnp.roll(support, 1).at[0].set(_STOP)[:, None], _fact_scores(model, contexts, memory, slots)
    times, is_right = (contexts @ model.times.T).T[..., None], slots == support[:, None]
    right, wrong = (
        (jnp.take_along_axis(scores, is_right.argmax(1, keepdims=True), 1), support[:, None]),
        (scores, slots),
    )
    shortfall = jax.nn.relu(margin - _preference(times, last, right, wrong))
    shortfall += jax.nn.relu(margin + _preference(times, last, wrong, right))
    going = (last != _STOP).at[0].set(support[0] != _STOP)
    return (shortfall * (going & ~is_right & _available(memory, slots))).sum()


def _with_stop(model: MemNN, slots: Array) -> Array:
    return slots if model.stop is None else jnp.append(slots, _STOP)


def _fact_scores(model: MemNN, contexts: Array, memory: Memory, slots: Array) -> Array:
    """`(..., slots)`: the score of the fact in each of these slots, or of the stop fact, for each embedded context."""
    scorer = model.output
    if scorer.hidden is None:  # then no fact need be embedded
        scores = (memory.features @ (scorer.candidate @ contexts.T))[slots].T
    else:
        scores = contexts @ scorer.embed(memory.features[slots] @ scorer.candidate).T
    return jnp.where(
        slots == _STOP, 0 if model.stop is None else (contexts @ scorer.embed(model.stop))[..., None], scores
    )


def _available(memory: Memory, slots: Array) -> Array:
    return memory.present[slots] | (slots == _STOP)


def _preference(times: Array, last: Array, first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
    """`s(x, y, y')` for two `(score, slot)`. It is positive if the first is the better. A higher slot is older."""
    (score, slot), (other_score, other_slot) = first, second
    older = last > slot, last > other_slot, slot > other_slot
    return score - other_score + sum(weight * (2 * bit - 1) for weight, bit in zip(times, older, strict=True))


def _word_scores(model: MemNN, question: Array, facts: Array, words: Array) -> Array:
    """`(answer words, vocabulary)`: the scores at each place in the answer, given the words before it."""
    context = model.response.contexts(question, facts)[-1:]
    if model.said is not None:
        context += jnp.cumsum(model.said[words], 0) - model.said[words]
    return model.response.embed(context) @ model.response.embed(model.response.candidate).T
