"""Learners: rules that take a model one step further on one batch."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from gated_jax._precision import in_training_step
from gated_jax._types import Key, Metrics, Tree


class State(NamedTuple):
    """All that training needs in order to go on."""

    params: Tree
    optimizer: Tree = None
    carry: Tree = None


class Learner(NamedTuple):
    """Two pure functions. `step` keeps the state's shapes and dtypes, and returns scalar metrics with a `loss`."""

    init: Callable[[Tree], State]
    step: Callable[[Key, State, Tree], tuple[State, Metrics]]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A learner whose hyperparameters differ between the members of a population. See `sweep`."""

    make: Callable[..., Learner]
    values: Mapping[str, Array]


def sweep(make: Callable[..., Learner], **values: ArrayLike | list) -> Sweep:
    """Gives member `i` of a population the learner `make(name=values[name][i], ...)`.

    The values reach `make` traced, so they can set rates and weights but not shapes.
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
    """Descends a loss with any Optax optimizer.

    Args:
        loss: `loss(key, params, batch)`, which returns a scalar or `(scalar, metrics)`. With `init_carry` it is
            `loss(key, params, carry, batch) -> (scalar, (carry, metrics))`.
        optimizer: An Optax optimizer. One that asks for the loss or its gradient, as a line search does, gets them.
        init_carry: From the parameters, the first value of whatever the loss passes from step to step.
        project: Applied to the parameters after each update.
        frozen: Picks the parts of the parameters that must not change: `lambda gate: gate.core.inward[:2]`.
            Neither weight decay nor `project` moves them.
    """
    optimizer = optax.with_extra_args_support(optimizer)

    def init(params: Tree) -> State:
        return State(params, optimizer.init(params), init_carry(params) if init_carry else None)

    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        def thawed(params: Tree) -> Tree:
            return _keep(frozen, state.params, params) if frozen else params

        def objective(params: Tree) -> tuple[Array, tuple[Tree, Metrics]]:
            if init_carry:
                return loss(key, thawed(params), state.carry, batch)
            result = loss(key, thawed(params), batch)
            value, metrics = result if isinstance(result, tuple) else (result, {})
            return value, (None, metrics)

        with in_training_step(True):
            (value, (carry, metrics)), grad = jax.value_and_grad(objective, has_aux=True)(state.params)
        updates, optimizer_state = optimizer.update(
            grad, state.optimizer, state.params, value=value, grad=grad, value_fn=lambda params: objective(params)[0]
        )
        params = optax.apply_updates(state.params, updates)
        return State(thawed(project(params) if project else params), optimizer_state, carry), {"loss": value, **metrics}

    return Learner(init, step)


def matrices(params: Tree) -> Tree:
    """Which leaves have two axes or more. As Optax's `mask`, it spares biases from weight decay."""
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _keep(pick: Callable[[Tree], Tree], old: Tree, new: Tree) -> Tree:
    """`new`, but with the parts of `old` that `pick` selects."""
    leaves, structure = jax.tree.flatten(new)
    picked = jax.tree.leaves(pick(jax.tree.unflatten(structure, range(len(leaves)))))
    if not picked:
        raise ValueError("`frozen` picks no array; a tied matrix is stored with its partner, so pick that one")
    old_leaves = jax.tree.leaves(old)
    return jax.tree.unflatten(structure, (old_leaves[i] if i in picked else leaf for i, leaf in enumerate(leaves)))
