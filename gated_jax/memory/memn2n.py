"""The end-to-end memory network (Sukhbaatar, Szlam, Weston and Fergus 2015), with Liu and Perez's gated hops (2017).

A hop attends to the memory with the state u, `p_i = softmax_i(u.m_i)`, reads `o = sum_i p_i c_i`, and moves on to
`u + o`. The answer is `softmax(W u)`. `m_i` and `c_i` are two embeddings of fact i, each plus one of its age.

Stories are word numbers, as `data.encode` gives them: the most recent fact first, and 0 for no word.
"""

from typing import Literal

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jaxtyping import ArrayLike, Integer

from gated_jax._checks import check_batch, check_counts
from gated_jax._kernels import normal, uniform
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Leaf, Metrics, Node, Scalar, Tree
from gated_jax.memory.reading import Reading
from gated_jax.memory.sentences import Encoding, Sentences, check_words, story
from gated_jax.training.learner import Learner, gradient

__all__ = ["MemN2N", "init", "learner", "loss", "prepare", "read"]


class MemN2N(Node):
    """The parameters of an end-to-end memory network (Sukhbaatar et al. 2015). Build one with `init`.

    A embeds facts for attention, C for reading, and B embeds the question. W gives the answer's logits.

    Attributes:
        words: Embeddings, `(vocabulary, d)`. With adjacent tying there is one more than there are hops: hop k has
            `A = words[k]` and `C = words[k + 1]`, B is the first and W the last. With layer-wise tying: B, A, C and W.
        ages: The temporal encodings, of a fact's age, `(slots, d)`, that go with each A and C.
        transition: H of layer-wise tying, under which a hop gives `H u + o`.
        gates: For each gated hop, the weights and bias of `T = sigmoid(W u + b)`. It gives `o T + u (1 - T)`. With
            layer-wise tying, `H u` stands for u in both.
        encoding: The position encoding of words within a sentence.
        hops: How many times it reads the memory.
        masked: Whether attention ignores empty slots.
        rectified: Whether a ReLU follows each hop.
    """

    words: tuple[Leaf, ...]
    ages: tuple[Leaf, ...]
    transition: Leaf | None
    gates: tuple[tuple[Leaf, Leaf], ...]
    encoding: Encoding
    hops: int = struct.field(pytree_node=False)
    masked: bool = struct.field(pytree_node=False)
    rectified: bool = struct.field(pytree_node=False)

    @property
    def vocabulary(self) -> int:
        """The number of words, the padding included."""
        return self.words[0].shape[-2]

    @property
    def slots(self) -> int:
        """The most facts that it can hold."""
        return self.ages[0].shape[-2]


@builder
def init(
    key: Key,
    vocabulary: int,
    *,
    words: int,
    slots: int = 50,
    size: int = 20,
    hops: int = 3,
    tying: Literal["adjacent", "layer-wise"] = "adjacent",
    encoding: Literal["code", "paper", "bag"] = "code",
    gated: bool = False,
    masked: bool = True,
    rectified: bool = False,
    dtype: DType = None,
) -> MemN2N:
    """Initialises an end-to-end memory network (Sukhbaatar et al. 2015), with weights of standard deviation 0.1.

    Args:
        key: A PRNG key.
        vocabulary: The number of words and answers, the padding included.
        words: The length of the longest training sentence.
        slots: The most facts that it can hold.
        size: The embeddings' dimension.
        hops: How many times it reads the memory.
        tying: `"adjacent"`: each hop's input embedding A is the output embedding C of the one before. `"layer-wise"`:
            all hops share one A and one C.
        encoding: The position encoding: that of the authors' `"code"`, which gave the published results, that of their
            `"paper"`, or none, a `"bag"` of words. `sentences.Encoding` has the equations.
        gated: Whether each hop has a gate (Liu and Perez 2017).
        masked: Whether empty slots are ignored. In the authors' code they score 0, and take a share of the attention.
        rectified: Whether a ReLU follows each hop.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained network, to train with `learner`.
    """
    check_counts(vocabulary=vocabulary, words=words, slots=slots, size=size, hops=hops)
    if tying not in ("adjacent", "layer-wise") or encoding not in ("code", "paper", "bag"):
        raise ValueError(f"there is no tying {tying!r} with encoding {encoding!r}")
    keys, adjacent = iter(jax.random.split(key, 5)), tying == "adjacent"

    def weights(*shape: int) -> Array:
        return 0.1 * normal(next(keys), shape)

    return MemN2N(
        words=tuple(weights(hops + 1 if adjacent else 4, vocabulary, size)),
        ages=tuple(weights(hops + 1 if adjacent else 2, slots, size)),
        transition=None if adjacent else weights(size, size),
        gates=tuple(zip(weights(hops, size, size), 0.5 + weights(hops, size), strict=True)) if gated else (),
        encoding=Encoding(encoding, words),
        hops=hops,
        masked=masked,
        rectified=rectified,
    )


def prepare(model: MemN2N, batch: Tree) -> tuple:
    """Precomputes the position-weighted words of stories, which each call of `read` or `loss` would otherwise redo.

    It uses no weights, so one call serves all of training. With a vocabulary of up to 256 words, the result takes
    `8 x slots x vocabulary` bytes for each question. A word id out of range raises `InputError`, or under `jit` gives
    NaN.

    Args:
        model: The network, for its vocabulary and position encoding.
        batch: `(memory, question, ...)`: word ids of shape `(..., slots, words)` and `(..., words)`, as from
            `data.encode`.

    Returns:
        The batch with its first two items replaced, to use in place of it.
    """
    memory, question, *rest = batch
    _check(model, memory, question)
    return *_prepare(model, memory, question), *rest


def _check(model: MemN2N, memory: Tree, question: Tree) -> None:
    if isinstance(memory, Sentences):
        check_batch({"memory": memory.present, "question": question.present})
    else:
        check_words(memory, question, model.vocabulary)


@jax.jit
def _prepare(model: MemN2N, memory: Tree, question: Tree) -> tuple[Sentences, Sentences]:
    if isinstance(memory, Sentences):
        return memory, question
    return story(memory, question, model.encoding, model.vocabulary)


def read(
    model: MemN2N,
    memory: Integer[ArrayLike, "... slots words"] | Sentences,
    question: Integer[ArrayLike, "... _"] | Sentences,
    *,
    linear: Scalar = False,
) -> Reading:
    """Answers questions about stories with an end-to-end memory network (Sukhbaatar et al. 2015).

    The state u starts as the question's embedding. Each hop attends, `p_i = softmax_i(u.m_i)`, reads
    `o = sum_i p_i c_i`, and moves on to `u + o`, or as `MemN2N` says for gates and layer-wise tying. `m_i` and `c_i`
    embed fact i and its age. The logits are `W u`. A word id out of range raises `InputError`, or under `jit` gives
    NaN.

    Args:
        model: From `init`.
        memory: Word ids as from `data.encode`, with the most recent fact first and 0 for padding; or from `prepare`.
        question: Word ids, `(..., words)`; or from `prepare`.
        linear: Whether attention has no softmax, as during the linear start of training.

    Returns:
        A `Reading`, with `logits`, `(..., vocabulary)`, `attention`, `(..., hops, slots)`, and the best `answer`.

    Example:
        >>> import jax, numpy as np
        >>> from gated_jax.memory import memn2n
        >>> model = memn2n.init(jax.random.key(0), 7, words=3, slots=2, size=4, hops=2)
        >>> reading = memn2n.read(model, np.array([[[1, 2, 3], [4, 2, 5]]]), np.array([[6, 1, 0]]))
        >>> reading.logits.shape, reading.attention.shape
        ((1, 7), (1, 2, 2))
    """
    _check(model, memory, question)
    return _read(model, memory, question, linear)


@jax.jit
def _read(model: MemN2N, memory: Tree, question: Tree, linear: Scalar) -> Reading:
    facts, asked = _prepare(model, memory, question)
    if facts.present.shape[-1] > model.slots:
        raise ValueError(f"`memory` has {facts.present.shape[-1]} slots, and the model holds {model.slots}")
    embedded = [facts.embed(table, model.encoding) for table in model.words]
    ages = [table[: facts.present.shape[-1]] for table in model.ages]
    u, attention = asked.embed(model.words[0], model.encoding).vectors()[..., 0, :], []
    for hop in range(model.hops):
        a, age = (hop, hop) if model.transition is None else (1, 0)
        scores = embedded[a].match(u) + u @ ages[age].T
        p = jnp.where(facts.present, jnp.where(linear, scores, _softmax(model, scores, facts.present)), 0)
        o = embedded[a + 1].blend(p) + p @ ages[age + 1]
        u = u if model.transition is None else u @ model.transition
        gate = jax.nn.sigmoid(u @ model.gates[hop][0] + model.gates[hop][1]) if model.gates else None
        u = u + o if gate is None else o * gate + u * (1 - gate)
        u = jax.nn.relu(u) if model.rectified else u
        attention.append(p)
    return Reading(u @ model.words[-1].T, jnp.stack(attention, -2))


def loss(
    key: Key, model: MemN2N, batch: Tree, *, linear: Scalar = False, gaps: Scalar | None = None
) -> tuple[Array, Metrics]:
    """The cross-entropy of an end-to-end memory network's answers.

    Args:
        key: A PRNG key, for `gaps`.
        model: From `init`.
        batch: `(memory, question, answer)`, from `data.encode` or `prepare`.
        linear: Whether attention has no softmax, as during the linear start of training.
        gaps: The time noise: the probability of an empty slot before each fact, drawn once for the whole batch.

    Returns:
        The mean cross-entropy in nats, and the metric `error`, the percentage of wrong answers.
    """
    memory, question, target = prepare(model, batch)
    if gaps is not None:
        ages = jnp.minimum(jnp.cumsum(1 + (uniform(key, (model.slots,)) < gaps)) - 1, model.slots - 1)
        moved = jax.nn.one_hot(ages[: memory.present.shape[-1]], model.slots, dtype=model.ages[0].dtype)
        model = model.replace(ages=tuple(table.at[: len(moved)].set(moved @ table) for table in model.ages))
    return read(model, memory, question, linear=linear).loss(target)


def learner(optimizer: optax.GradientTransformation, *, linear_steps: Scalar = 0, gaps: Scalar | None = 0.1) -> Learner:
    """A learner that descends an end-to-end memory network's `loss`, with a linear start and time noise.

    Args:
        optimizer: Any Optax optimizer.
        linear_steps: The number of first steps in which attention has no softmax (Sukhbaatar et al. 2015).
        gaps: The probability of an empty slot before each fact, or `None` for no time noise.

    Returns:
        A `Learner` for `training.fit`, on batches `(memory, question, answer)`.
    """

    def counting(key: Key, model: MemN2N, step: Array, batch: Tree) -> tuple[Array, tuple[Array, Metrics]]:
        cost, metrics = loss(key, model, batch, linear=step < linear_steps, gaps=gaps)
        return cost, (step + 1, metrics)

    return gradient(counting, optimizer, init_carry=lambda model: jnp.zeros((), int))


def _softmax(model: MemN2N, scores: Array, present: Array) -> Array:
    """Unmasked, each of the model's empty slots scores 0, however few of them this batch was padded with."""
    empty = -jnp.inf if model.masked else jnp.log(model.slots - present.sum(-1, scores.dtype, keepdims=True))
    scores = jnp.where(present, scores, jnp.finfo(scores.dtype).min)
    top = jax.lax.stop_gradient(jnp.maximum(scores.max(-1, keepdims=True), empty))
    weights = jnp.exp(scores - top)
    return weights / (weights.sum(-1, keepdims=True) + jnp.exp(empty - top))
