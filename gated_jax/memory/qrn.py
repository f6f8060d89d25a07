"""The query-reduction network (Seo, Min, Farhadi and Hajishirzi 2017): a memory that reasons by gating.

A layer passes over the facts `x_t`, each with a query `q_t`, and rewrites the query into an easier one:

    z_t = sigmoid(w_z.(x_t * q_t))        r_t = sigmoid(w_r.(x_t * q_t))
    h_t = z_t r_t tanh(W [x_t; q_t]) + (1 - z_t) h_{t-1}

The next layer's query is the sum of a forward and a backward pass. The last layer runs forwards only, with no `r`, and
its final state gives the answer. Layers share their weights. No gate depends on `h`, so a pass is one matrix product.

Our addition is `matching`: a fact's embedding also says which of its words the question holds, and where. Then a rule
that is learned for one name serves for all of them.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gated_jax._checks import check_batch, check_counts
from gated_jax._kernels import normal
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Leaf, Metrics, Node, Tree
from gated_jax.layers import Linear, linear
from gated_jax.memory.reading import Reading
from gated_jax.memory.sentences import Encoding, Sentences, check_words, matches, story
from gated_jax.noise import Noise, clean

__all__ = ["QRN", "init", "loss", "prepare", "read"]

_FIRST_UPDATE_BIAS = -2.5  # a fresh network mostly keeps its state


class QRN(Node):
    """The parameters of a query-reduction network (Seo et al. 2017), which all its layers share. Build one with `init`.

    Attributes:
        words: Embeddings, `(vocabulary, d)`.
        places: With matching, embeddings of a word's place in the question, from its start and from its end.
        gates: From `x * q` to the pre-activations of the update gate z, and of the reset gate r forwards and backwards.
        candidate: From `[x; q]`, a fact and a query, to the pre-activations of the reduced query.
        output: From the last layer's final state to the answer's logits.
        encoding: The position encoding of words within a sentence.
        layers: The number of layers.
    """

    words: Leaf
    places: Leaf | None
    gates: Linear
    candidate: Linear
    output: Linear
    encoding: Encoding
    layers: int = struct.field(pytree_node=False)


@builder
def init(
    key: Key,
    vocabulary: int,
    *,
    words: int,
    size: int = 50,
    layers: int = 3,
    matching: bool = True,
    dtype: DType = None,
) -> QRN:
    """Initialises a query-reduction network (Seo et al. 2017), which answers questions about stories by gating.

    Args:
        key: A PRNG key.
        vocabulary: The number of words and answers, the padding included.
        words: The length of the longest training sentence.
        size: The dimension of the embeddings and the state.
        layers: The number of layers, which share their weights.
        matching: Whether a fact's embedding also says which of its words the question holds, and where. Then a rule
            that is learned for one name serves for all of them. This is our addition.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An untrained network, to train on `loss`.
    """
    check_counts(vocabulary=vocabulary, words=words, size=size, layers=layers)
    word_key, place_key, gate_key, candidate_key, output_key = jax.random.split(key, 5)
    return QRN(
        words=normal(word_key, (vocabulary, size)) * size**-0.5,
        places=normal(place_key, (2 * words, size)) * size**-0.5 if matching else None,
        gates=linear(gate_key, size, 3).replace(bias=jnp.array([_FIRST_UPDATE_BIAS, 0, 0])),
        candidate=linear(candidate_key, 2 * size, size),
        output=linear(output_key, size, vocabulary),
        encoding=Encoding("code", words),
        layers=layers,
    )


def prepare(model: QRN, batch: Tree) -> tuple:
    """Precomputes the position-weighted words of stories, which each call of `read` or `loss` would otherwise redo.

    It uses no weights, so one call serves all of training. A word id out of range raises `InputError`, or under `jit`
    gives NaN.

    Args:
        model: The network, for its vocabulary, position encoding and matching.
        batch: `(memory, question, ...)`: word ids of shape `(..., slots, words)` and `(..., words)`, as from
            `data.encode`.

    Returns:
        The batch with its first two items replaced, to use in place of it.
    """
    memory, question, *rest = batch
    _check(model, memory, question)
    return *_prepare(model, memory, question), *rest


def read(model: QRN, memory: Tree, question: Tree) -> Reading:
    """Answers questions about stories with a query-reduction network (Seo et al. 2017).

    A layer passes over the facts `x_t`, each with a query `q_t`:
    `h_t = z_t r_t tanh(W [x_t; q_t]) + (1 - z_t) h_{t-1}`, where the gates z and r are sigmoids of affine maps of
    `x_t * q_t`. The next layer's query is the sum of a forward and a backward pass. The last layer runs forwards only,
    with no r, and its final state gives the logits. A word id out of range raises `InputError`, or under `jit` gives
    NaN.

    Args:
        model: From `init`.
        memory: Word ids as from `data.encode`, `(..., slots, words)`, with the most recent fact first and 0 for
            padding; or from `prepare`.
        question: Word ids, `(..., words)`; or from `prepare`.

    Returns:
        A `Reading`, with `logits`, `(..., vocabulary)`, and `attention`, `(..., layers, slots)`. That is each layer's
        z, and for the last layer each fact's share in the final state.
    """
    _check(model, memory, question)
    return _read(model, memory, question)


def loss(key: Key, model: QRN, batch: Tree, *, noise: Noise = clean) -> tuple[Array, Metrics]:
    """The cross-entropy of a query-reduction network's answers.

    Args:
        key: A PRNG key, for the noise.
        model: From `init`.
        batch: `(memory, question, answer)`, from `data.encode` or `prepare`.
        noise: `(key, x) -> x`, such as dropout, applied to the facts' embeddings.

    Returns:
        The mean cross-entropy in nats, and the metric `error`, the percentage of wrong answers.
    """
    memory, question, target = batch
    _check(model, memory, question)
    x, q, present = _embed(model, memory, question)
    return _reduce(model, noise(key, x), q, present).loss(target)


def _check(model: QRN, memory: Tree, question: Tree) -> None:
    if isinstance(question, Sentences):
        check_batch({"memory": memory[0].present, "question": question.present})
    else:
        check_words(memory, question, len(model.words))


@jax.jit
def _prepare(model: QRN, memory: Tree, question: Tree) -> tuple[Tree, Sentences]:
    if isinstance(question, Sentences):
        return memory, question
    facts, asked = story(memory, question, model.encoding, len(model.words))
    return (facts, None if model.places is None else matches(memory, question, model.encoding)), asked


@jax.jit
def _read(model: QRN, memory: Tree, question: Tree) -> Reading:
    return _reduce(model, *_embed(model, memory, question))


def _embed(model: QRN, memory: Tree, question: Tree) -> tuple[Array, Array, Array]:
    (facts, matched), asked = _prepare(model, memory, question)
    x, q = (each.embed(model.words, model.encoding).vectors() for each in (facts, asked))
    x = x if model.places is None else x + matched.embed(model.places, model.encoding).vectors()
    return x, q, facts.present


def _reduce(model: QRN, x: Array, q: Array, present: Array) -> Reading:
    of_fact, of_query = jnp.split(model.candidate.weights, 2)
    from_facts, older, attention = model.candidate.replace(weights=of_fact)(x), ~jnp.tri(x.shape[-2], dtype=bool), []
    for depth in range(model.layers):
        update, forwards, backwards = jnp.unstack(model.gates(x * q), axis=-1)
        z, fading = jax.nn.sigmoid(update) * present, jax.nn.softplus(update) * present  # fading is -log(1 - z)
        candidate = jnp.tanh(from_facts + q @ of_query)
        # Slot 0 is the newest fact. What slot s writes fades by all slots between it and the reader t, and by t's own.
        through = jnp.cumsum(fading, -1)
        before = through - fading
        if depth == model.layers - 1:
            z *= jnp.exp(-before)
            q = jnp.einsum("...s,...sd->...d", z, candidate)
        else:
            ahead, behind = (z * jax.nn.sigmoid(reset) for reset in (forwards, backwards))
            faded = jnp.where(older, _across(before), -_across(through))
            written = ahead[..., None, :] * ~older.T + behind[..., None, :] * ~older
            q = (jnp.exp(-faded) * written) @ candidate
        attention.append(z)
    return Reading(model.output(q), jnp.stack(attention, -2))


def _across(totals: Array) -> Array:
    """`totals[s] - totals[t]` at `[t, s]`."""
    return totals[..., None, :] - totals[..., None]
