"""Learners: rules that take a model one step further on one batch."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from gated_jax._precision import in_training_step
from gated_jax._types import Key, Metrics, Tree
from gated_jax.training.variables import carried, trainable

STOPPED_BY = "stopped_by_"  # the start of a metric's name, with which a learner tells `fit` that it has converged

_POWER = 8.0


class State(NamedTuple):
    """The state of training: all that a `Learner` needs to take its next step.

    Attributes:
        params: The model's parameters.
        optimizer: The learner's own state, such as Adam's moments or a damping factor.
        carry: Whatever else passes from step to step, such as persistent Markov chains or a recurrent state.
    """

    params: Tree
    optimizer: Tree = None
    carry: Tree = None


class Learner(NamedTuple):
    """A training algorithm as a pair of pure functions, for `fit` or for a loop of your own.

    Attributes:
        init: `params -> state`, the first `State`.
        step: `(key, state, batch) -> (state, metrics)`, one update. It keeps the state's shapes and dtypes, and its
            metrics are a dict of scalars that includes `loss`.
    """

    init: Callable[[Tree], State]
    step: Callable[[Key, State, Tree], tuple[State, Metrics]]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A learner whose hyperparameters differ between the members of a population. Build one with `sweep`.

    Attributes:
        make: `(**hyperparameters) -> Learner`.
        values: For each hyperparameter's name, an array with one entry for each member.
    """

    make: Callable[..., Learner]
    values: Mapping[str, Array]


def sweep(make: Callable[..., Learner], **values: ArrayLike | list) -> Sweep:
    """Builds a hyperparameter sweep: member `i` of a population gets the learner `make(name=values[name][i], ...)`.

    Args:
        make: `(**hyperparameters) -> Learner`. The values reach it traced, so they can set learning rates and the
            weights of losses, but not shapes.
        **values: For each keyword of `make`, one value for each member. They are paired up, not crossed into a grid.

    Returns:
        A `Sweep`, to give to `fit` as its learner, with a vector of keys and parameters stacked by member.
    """
    return Sweep(make, {name: jnp.asarray(value) for name, value in values.items()})


def gradient(
    loss: Callable[..., Any],
    optimizer: optax.GradientTransformation,
    *,
    init_carry: Callable[[Tree], Tree] | None = None,
    project: Callable[[Tree], Tree] | None = None,
    frozen: Callable[[Tree], Tree] | None = None,
) -> Learner:
    """Builds a learner that minimises a loss by gradient descent, with any Optax optimizer.

    Of a Flax NNX model it trains the `nnx.Param`s, and carries the other variables, such as batch statistics and random
    streams, from step to step as the loss leaves them.

    Args:
        loss: `loss(key, params, batch)`, which returns a scalar or `(scalar, metrics)`. With `init_carry` it is
            `loss(key, params, carry, batch) -> (scalar, (carry, metrics))`.
        optimizer: An Optax optimizer. One that asks for the loss or its gradient, as a line search or SAM does, gets
            them. Under a schedule-free one, the parameters that you see are those to evaluate.
        init_carry: From the parameters, the first value of whatever the loss passes from step to step.
        project: `params -> params`, applied after each update, as to enforce a constraint.
        frozen: Picks the parts of the parameters that must not change: `lambda gate: gate.core.inward[:2]`.
            Neither weight decay nor `project` moves them.

    Returns:
        A `Learner`, for `fit` or for a loop of your own. A step reports the `loss` before its update, and any metrics
        that the loss returns.

    Example:
        >>> import jax, jax.numpy as jnp, optax
        >>> from gated_jax import training
        >>> def loss(key, w, batch):
        ...     return jnp.sum((w - batch) ** 2) / 2
        >>> learner = training.gradient(loss, optax.sgd(0.5))
        >>> state = learner.init(jnp.zeros(2))
        >>> state, metrics = learner.step(jax.random.key(0), state, jnp.array([2.0, 4.0]))
        >>> state.params.tolist(), float(metrics["loss"])
        ([1.0, 2.0], 10.0)
    """
    optimizer = optax.with_extra_args_support(optimizer)

    def init(params: Tree) -> State:
        return State(params, optimizer.init(trainable(params)[0]), init_carry(params) if init_carry else None)

    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        weights, whole = trainable(state.params)
        weights = _schedule_free(state.optimizer, weights, lambda x, z, b1: b1 * x + (1 - b1) * z)

        def thawed(params: Tree) -> Tree:
            return _keep(frozen, state.params, params) if frozen else params

        def objective(weights: Tree) -> tuple[Array, tuple[Tree, Tree, Metrics]]:
            params = thawed(whole(weights))
            with in_training_step(True):
                result = loss(key, params, state.carry, batch) if init_carry else loss(key, params, batch)
            value, rest = result if isinstance(result, tuple) else (result, {})
            carry, metrics = rest if init_carry else (None, rest)
            return value, (carried(state.params, params), carry, metrics)

        (value, (after, carry, metrics)), grad = jax.value_and_grad(objective, has_aux=True)(weights)
        update = functools.partial(optimizer.update, grad, state.optimizer, weights)
        updates, optimizer_state = _offering(update, lambda weights: objective(weights)[0], value, grad)
        weights = optax.apply_updates(weights, updates)
        params = trainable(after)[1](_schedule_free(optimizer_state, weights, lambda y, z, b1: (y - (1 - b1) * z) / b1))
        new = State(thawed(project(params) if project else params), optimizer_state, carry)
        return cast_like(state, new), {"loss": value, **metrics}

    return Learner(init, step)


def newest_share(count: Array, power: float = _POWER) -> Array:
    """What a new value weighs in an average of `count` others, for step t to weigh about as `t^power`."""
    return (power + 1) / (count + power + 1)


def averaged(learner: Learner, *, power: float = _POWER) -> Learner:
    """Wraps a learner so that its parameters are a polynomial-decay average of its iterates (Shamir and Zhang 2013).

    After step t, with iterate `w_t`, `average += (power + 1) / (t + power) * (w_t - average)`. Averaging removes noise
    as a decaying learning rate would, but needs no last step: so a run can be extended.

    Args:
        learner: The learner to wrap. It goes on from its own iterates, and never sees the average.
        power: Step t weighs about as `t^power`, so the average spans the last `1 / power` or so of a run of any length.
            0 gives the plain mean.

    Returns:
        A `Learner` whose `state.params` is the average. Its metrics are those of the iterates.
    """

    def widened(leaf: Array) -> Array | None:
        """In 16 bits the small changes to an average would round away, so those are summed in a float32 copy."""
        return leaf.astype(jnp.float32) if leaf.dtype in (jnp.bfloat16, jnp.float16) else None

    def init(params: Tree) -> State:
        inner = learner.init(jax.tree.map(jnp.asarray, params))
        return State(inner.params, (jnp.zeros((), jnp.int32), inner, [*map(widened, jax.tree.leaves(inner.params))]))

    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        count, inner, wide = state.optimizer
        inner, metrics = learner.step(key, inner, batch)
        (leaves, structure), share = jax.tree.flatten(state.params), newest_share(count, power)

        def moved(leaf: Array, copy: Array | None, new: Array) -> Array:
            mean = leaf if copy is None else copy
            return mean + share * (new - mean) if jnp.issubdtype(new.dtype, jnp.inexact) else new

        means = [*map(moved, leaves, wide, jax.tree.leaves(inner.params))]
        wide = [None if copy is None else mean for copy, mean in zip(wide, means, strict=True)]
        return cast_like(state, State(jax.tree.unflatten(structure, means), (count + 1, inner, wide))), metrics

    return Learner(init, step)


def cast_like(old: Tree, new: Tree) -> Tree:
    """`new`, with each float array in the type that it had, which data or a rate of another type may have promoted."""

    def cast(old: Array, new: Array) -> Array:
        both_float = all(jnp.issubdtype(jax.typeof(each).dtype, jnp.floating) for each in (old, new))
        return jnp.asarray(new, jax.typeof(old).dtype) if both_float else new

    return jax.tree.map(cast, old, new)


def matrices(params: Tree) -> Tree:
    """Marks the leaves that have two axes or more. As Optax's `mask`, it spares biases from weight decay.

    Args:
        params: Any pytree of arrays.

    Returns:
        A pytree of booleans with the same structure, as `optax.adamw(1e-3, mask=matrices)` needs.
    """
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _keep(pick: Callable[[Tree], Tree], old: Tree, new: Tree) -> Tree:
    """`new`, but with the parts of `old` that `pick` selects."""
    leaves, structure = jax.tree.flatten(new)
    picked = jax.tree.leaves(pick(jax.tree.unflatten(structure, range(len(leaves)))))
    if not picked:
        raise ValueError("`frozen` picks no array; a tied matrix is stored with its partner, so pick that one")
    old_leaves = jax.tree.leaves(old)
    return jax.tree.unflatten(structure, (old_leaves[i] if i in picked else leaf for i, leaf in enumerate(leaves)))


def _offering(update: Callable[..., Any], value_fn: Callable[[Tree], Array], value: Array, grad: Tree) -> Any:
    """Updates with what a line search asks for. SAM alone refuses that, and asks for something else."""
    try:
        return update(value=value, grad=grad, value_fn=value_fn)
    except TypeError as error:
        if "unexpected keyword argument 'value'" not in str(error):
            raise
    return update(grad_fn=lambda weights, _: jax.grad(value_fn)(weights))


def _schedule_free(optimizer_state: Tree, weights: Tree, convert: Callable[..., Array]) -> Tree:
    """A schedule-free optimizer takes gradients at `y = b1 x + (1 - b1) z`, while the model is x. Others have no z."""

    def is_free(node: Tree) -> bool:
        return isinstance(node, optax.contrib.ScheduleFreeState)

    def converted(b1: Array, leaf: Array, z: Tree) -> Array:
        return leaf if isinstance(z, optax.MaskedNode) else convert(leaf, z, b1)

    for free in filter(is_free, jax.tree.leaves(optimizer_state, is_free)):
        weights = jax.tree.map(functools.partial(converted, free.b1), weights, free.z)
    return weights
