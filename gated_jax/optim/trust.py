"""What the second-order optimizers share: the weights that they train, their damping, and when they stop."""

import enum
import operator
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gated_jax._precision import cast, float_type
from gated_jax._types import Leaf, Metrics, Scalar, Tree
from gated_jax.training.learner import STOPPED_BY
from gated_jax.training.variables import carried, trainable

Whole = Callable[[Tree], Tree]  # from the trained weights to the model

_IDLE_STEPS = 5  # in a row, since one minibatch may be solved by chance


class Reason(enum.IntEnum):
    """Why a step was idle."""

    SMALL_GAIN = 1
    SMALL_STEP = 2
    NOT_FINITE = 3


class Progress(NamedTuple):
    """The loss that the last step reached, how many steps in a row have been idle, and the last one's `Reason`."""

    loss: Leaf
    idle_steps: Leaf
    reason: Leaf

    @classmethod
    def start(cls, weights: Tree) -> "Progress":
        return cls(jnp.array(jnp.nan, float_type(weights)), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))

    def after(self, loss: Array, reason: Array) -> "Progress":
        return Progress(loss, jnp.where(reason > 0, self.idle_steps + 1, 0), reason.astype(jnp.int32))

    def has_reached(self, loss: Array) -> Array:
        """Whether a step starts where the last one ended, as it does unless the batch or its noise has changed."""
        return jnp.abs(loss - self.loss) <= 1e-3 * jnp.abs(self.loss)

    def is_over(self, loss: Array) -> Array:
        """Whether a step at this loss would only be idle again."""
        return (self.idle_steps >= _IDLE_STEPS) & self.has_reached(loss)

    def flags(self) -> dict[str, Array]:
        stopped = self.idle_steps >= _IDLE_STEPS
        return {STOPPED_BY + each.name.lower(): stopped & (self.reason == int(each)) for each in Reason}


def idle_reason(
    weights: Tree, move: Tree, loss: Array, trial: Array, foretold: Array, tolerance: float | None
) -> Array:
    """The `Reason` why a move, with its `foretold` change of the loss, is too small to make; or 0."""
    tolerance = float(jnp.finfo(loss.dtype).eps) if tolerance is None else tolerance
    pairs = zip(jax.tree.leaves(move), jax.tree.leaves(weights), strict=True)
    small_step = jnp.array([(jnp.abs(change) <= tolerance * jnp.abs(old)).all() for change, old in pairs]).all()
    small_gain = jnp.abs(foretold) <= tolerance * jnp.abs(loss)
    reason = jnp.select([small_gain, small_step], [int(Reason.SMALL_GAIN), int(Reason.SMALL_STEP)], 0)
    return jnp.where((reason > 0) & ~jnp.isfinite(trial), int(Reason.NOT_FINITE), reason)


def reduction_ratio(loss: Array, trial: Array, foretold: Array) -> Array:
    """The loss's change over that which its quadratic model foretold, or 0 where either is of no use."""
    return jnp.where((foretold < 0) & jnp.isfinite(trial), (trial - loss) / foretold, 0)


def adapted(damping: Array, ratio: Array, *, factor: Scalar) -> Array:
    """Levenberg and Marquardt's rule: times `factor` after a reduction ratio under 1/4, and over it above 3/4."""
    return damping * jnp.where(ratio > 3 / 4, 1 / factor, jnp.where(ratio >= 1 / 4, 1, factor)).astype(damping.dtype)


def check_damping(damping: Scalar | None, tolerance: float | None) -> None:
    if isinstance(damping, int | float) and not damping > 0:
        raise ValueError(f"`damping` must be positive, not {damping}")
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"`tolerance` cannot be negative, and is {tolerance}")


def weights_of(params: Tree) -> tuple[Tree, Whole]:
    """The trained arrays, in one type of at least 32 bits, and the way back to the model."""
    weights, whole = trainable(params)
    return cast(jax.tree.map(jnp.asarray, weights), float_type(weights)), whole


def called(function: Callable[[Tree], Tree], whole: Whole, weights: Tree) -> Tree:
    """`function(model)`, which a step calls many times, and which therefore must leave the model as it was."""
    outputs = function(params := whole(weights))
    after = trainable(carried(before := whole(weights), params))[1](weights)
    if any(map(operator.is_not, jax.tree.leaves(before), jax.tree.leaves(after))):
        raise ValueError(
            "a second-order optimizer cannot train a model whose state changes as it runs, as with BatchNorm or "
            "Dropout: call `model.eval()` first, or use `training.gradient`"
        )
    return outputs


def unless_over(over: Array, work: Callable[[], tuple[Tree, Metrics]], unchanged: Tree) -> tuple[Tree, Metrics]:
    """The result of a step's `work` or, at no cost once the run is over, `unchanged` and metrics of 0."""
    work = jax.jit(work)  # so that its shapes and its branch share one trace
    return jax.lax.cond(over, lambda: (unchanged, optax.tree.zeros_like(jax.eval_shape(work)[1])), work)
