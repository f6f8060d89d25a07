"""Knowledge graphs: a gate whose x and y are entities, with one bank of filters, and whose h is the relation.

A triple is the numbers of a head, a relation and a tail. Of R relations, the h layer has 2R: each one's inverse is R
further on, and a head is predicted as the inverse's tail (Lacroix, Usunier and Obozinski 2018).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import ArrayLike, Float, Integer

from gated_jax import gating
from gated_jax._checks import check_counts, check_indices, in_range
from gated_jax._precision import DType, builder, precise
from gated_jax._sharding import split_rows
from gated_jax._types import Key, Metrics, Scalar, Tree
from gated_jax.gating import Gate, H, Indices, X, Y
from gated_jax.training.learner import Learner, State, gradient
from gated_jax.units import Softmax

__all__ = ["both_ways", "init", "learner", "loss", "tail_logits"]

Model = Literal["complex", "distmult", "tucker", "rescal"]

_SCALE, _TUCKER_RELATION_RANK = 1e-3, 30


@builder
def init(key: Key, sizes: tuple[int, int], *, model: Model = "complex", rank: int = 200, dtype: DType = None) -> Gate:
    """A gate for a graph, with small random embeddings. Row i of `gate.core.filters(X)` is that of entity i.

    Args:
        key: A random key.
        sizes: The number of entities, and of relations without their inverses.
        model: `complex` is the rotational core (Trouillon et al. 2016), and `distmult` the factored one (Yang et al.
            2015). `tucker` has up to 30 factors for relations (Balazevic et al. 2019). `rescal` is the Tucker core with
            an identity bank for them, so that each has a matrix (Nickel et al. 2011).
        rank: The length of an embedding, in complex numbers for `complex`.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A gate whose x and y are entities, and whose h is a relation or its inverse.
    """
    entities, relations = sizes[0], 2 * sizes[1]
    form: dict = {
        "sizes": (entities, entities, relations),
        "units": Softmax(),
        "shared": True,
        "tied": True,
        "scale": _SCALE,
    }
    if model == "complex":
        return gating.rotational(key, factors=2 * rank, **form)
    if model == "distmult":
        return gating.factored(key, factors=rank, **form)
    if model == "tucker":
        return gating.tucker(key, factors=(rank, rank, min(rank, _TUCKER_RELATION_RANK)), **form)
    if model != "rescal":
        raise ValueError(f"`model` must be 'complex', 'distmult', 'tucker' or 'rescal', not {model!r}")
    gate: Tree = gating.tucker(key, factors=(rank, rank, relations), **form)
    return gate.replace(core=gate.core.replace(inward=(*gate.core.inward[:H], jnp.eye(relations))))


def both_ways(triples: Integer[ArrayLike, "rows 3"], relations: int) -> Any:
    """Adds each triple's inverse, so that predicting tails also predicts heads.

    Args:
        triples: Numbers of heads, relations and tails.
        relations: The number of relations without their inverses.

    Returns:
        `(2 rows, 3)`: the triples, and then each as `(tail, relation + relations, head)`.
    """
    xp = jnp if isinstance(triples, Array) else np
    return xp.concatenate([triples, xp.asarray(triples)[:, ::-1] + np.array([0, relations, 0], np.int32)])


@precise
def tail_logits(
    gate: Gate, head: Integer[ArrayLike, "..."], relation: Integer[ArrayLike, "..."]
) -> Float[Array, "... entities"]:
    """Scores every entity as the tail: `log p(tail | head, relation)`, up to a constant.

    Args:
        gate: From `init`.
        head: Numbers of entities. To score heads instead, give the tails here.
        relation: Numbers of relations. To score heads, add the number of relations to each, for its inverse.

    Returns:
        A logit for each entity.
    """
    return gating.drive(gate, Indices(head), None, Indices(relation))


def loss(
    key: Key,
    gate: Gate,
    triples: Integer[ArrayLike, "rows 3"],
    *,
    n3: Scalar = 0.0,
    relation_weight: Scalar = 0.0,
    inverses: bool = True,
    offsets: Float[ArrayLike, " entities"] | None = None,
) -> tuple[Array, Metrics]:
    """`-log p(tail | head, relation) - relation_weight log p(relation | head, tail) + n3 sum |embedding|^3`.

    The mean is over the triples and their inverses, and the sum over a triple's three embeddings. With the second term
    this is the survey's symmetric loss (Chen et al. 2021). The third is Lacroix et al.'s N3.

    Args:
        key: Unused.
        gate: From `init`.
        triples: Numbers of heads, relations and tails. One out of range raises `InputError`, or under `jit` gives NaN.
        n3: The weight of the penalty.
        relation_weight: The weight of predicting the relation.
        inverses: Whether to add the inverses. Without, give batches from `both_ways` of the graph. That learns a little
            better, since a triple and its inverse then fall in different batches.
        offsets: Added to the logits of all entities but the triple's own, for a softmax over a sample of the entities.

    Returns:
        The loss, and its first term as `cross_entropy`.
    """
    rows: Any = both_ways(triples, gate.sizes[H] // 2) if inverses else triples
    indices = dict(zip((X, H, Y), rows.T, strict=True))
    factors = {layer: gate.factors(layer, Indices(each)) for layer, each in indices.items()}

    def cross_entropy(layer: int, offsets: ArrayLike | None = None) -> Array:
        # From the factors, the true logit needs no pass over all the others, and nor does its gradient.
        logits, bias = gate.drive_from_factors(layer, factors), gate.biases[layer][indices[layer]]
        others = {other: each for other, each in factors.items() if other != layer}
        true = (gate.core.contract(layer, dict(sorted(others.items()))) * factors[layer]).sum(-1) + bias
        if offsets is not None:
            # The head is often the likeliest wrong tail, so it is always counted, and never left to chance.
            own = (jnp.arange(logits.shape[-1]) == rows[:, ::2, None]).any(1)
            logits = jnp.where(own, logits, logits + offsets)
        return (jax.nn.logsumexp(logits, -1) - true).mean()

    tails, penalty = cross_entropy(Y, offsets), sum(_cubed_moduli(gate, each) for each in factors.values())
    unweighted = isinstance(relation_weight, int | float) and not relation_weight
    return tails + (0 if unweighted else relation_weight * cross_entropy(H)) + n3 * penalty, {"cross_entropy": tails}


def learner(
    optimizer: optax.GradientTransformation,
    *,
    model: Model = "complex",
    n3: Scalar = 0.0,
    relation_weight: Scalar = 0.0,
    inverses: bool = True,
    negatives: int | None = None,
) -> Learner:
    """Builds a learner that descends `loss` on batches of triples.

    The biases stay as they are: the published models have none, and learning them ranks worse. On a mesh, the entities
    are split over the devices.

    Args:
        optimizer: Any Optax optimizer. `optax.adagrad(0.1, 0.0, 1e-20)` is that of Lacroix et al. (2018).
        model: The one given to `init`. That of `rescal` keeps its identity bank.
        n3: The weight of the penalty on the embeddings' cubes.
        relation_weight: The weight of predicting the relation.
        inverses: Whether to add each batch's inverses. Without, train on `both_ways` of the graph.
        negatives: For a large graph, the softmax is over so many random entities, and a step reads and updates only
            those and the batch's. The optimizer must then treat each weight alone, as Adagrad and Adam do.

    Returns:
        A learner for `training.fit`.
    """

    def frozen(gate: Tree) -> Tree:
        return gate.biases, gate.core.inward[H] if model == "rescal" else None

    cost = functools.partial(loss, n3=n3, relation_weight=relation_weight, inverses=inverses)
    if negatives is None:
        return gradient(
            lambda key, gate, triples: cost(key, _shard_entities(gate), triples),
            optimizer,
            frozen=frozen,
            project=_shard_entities,
        )
    check_counts(negatives=negatives)
    inner = gradient(lambda key, gate, batch: cost(key, gate, batch[0], offsets=batch[1]), optimizer, frozen=frozen)

    def step(key: Key, state: State, triples: Array) -> tuple[State, Metrics]:
        """A sampled softmax: a step of the smaller gate whose entities are those drawn and those of the batch."""
        entities = state.params.sizes[X]
        check_indices("entities", triples[:, ::2], entities)
        drawn = jax.random.randint(key, (negatives,), 0, entities)
        named = jnp.concatenate([drawn, triples[:, ::2].ravel()])
        rows, places = jnp.unique(named, return_inverse=True, size=len(named), fill_value=entities)
        offsets = jnp.log(jnp.zeros(len(rows)).at[places[:negatives]].add(1)) + math.log(entities / negatives)
        offsets = jnp.where(in_range(named, entities).all(), offsets, jnp.nan)  # renumbering would hide a wrong one
        local = triples.at[:, ::2].set(places[negatives:].reshape(-1, 2).astype(triples.dtype))
        part = _map_entities(lambda whole: whole.at[rows].get(mode="fill", fill_value=0), state)
        part, metrics = inner.step(key, part, (local, offsets))
        return _map_entities(lambda new, whole: split_rows(whole.at[rows].set(new, mode="drop")), part, state), metrics

    return Learner(inner.init, step)


def _cubed_moduli(gate: Gate, factors: Array) -> Array:
    squares = factors**2
    squares = jnp.add(*jnp.split(squares, 2, -1)) if isinstance(gate.core, gating.Rotational) else squares
    return (squares * jnp.sqrt(squares + 1e-30)).sum(-1).mean()


def _shard_entities(gate: Gate) -> Gate:
    return _map_entities(split_rows, gate)


def _map_entities(function: Callable[..., Array], tree: Tree, *others: Tree) -> Tree:
    """Maps the arrays with a row for each entity, in every gate of a tree. An optimizer's state holds gates too."""

    def is_gate(node: Tree) -> bool:
        return isinstance(node, Gate)

    def of_gate(gate: Tree, *rest: Tree) -> Tree:
        if not is_gate(gate):
            return gate
        bank, *biases = map(function, *((each.core.inward[X], *each.biases[:H]) for each in (gate, *rest)))
        return gate.replace(
            core=gate.core.replace(inward=(bank, *gate.core.inward[Y:])), biases=(*biases, gate.biases[H])
        )

    return jax.tree.map(of_gate, tree, *others, is_leaf=is_gate)
