"""Nonlinear least squares by Levenberg and Marquardt's method."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from gated_jax._checks import check_counts
from gated_jax._types import Key, Leaf, Metrics, Scalar, Tree
from gated_jax.optim import solvers, trust
from gated_jax.optim.residuals import Residual, Residuals
from gated_jax.training.learner import Learner, State, cast_like

_FACTOR, _TRIES = 3, 12
_MOST_BEND = 0.75  # twice the acceleration over the velocity, as Transtrum and Sethna have it
_AFTER_RISE, _AFTER_FALL = 2.1, 2.0  # the powers of a fresh batch's change of loss that lambda follows


class Memory(NamedTuple):
    """What one step leaves to the next: lambda, which is 0 until it is chosen, the last move, and how it went."""

    damping: Leaf
    move: Leaf
    ratio: Leaf
    progress: trust.Progress


class _Trial(NamedTuple):
    damping: Leaf
    move: Leaf
    loss: Leaf
    ratio: Leaf
    idle: Leaf
    tries: Leaf


def least_squares(
    residual: Residual | Mapping[str, Residual],
    *,
    damping: Scalar | None = None,
    solver: Literal["weights", "rows", "cg"] | None = None,
    geodesic: bool = True,
    momentum: Scalar = 0.0,
    tolerance: float | None = None,
    iterations: int = 100,
    coupled: bool = False,
) -> Learner:
    """Builds a Levenberg-Marquardt learner for nonlinear least squares: `L(w) = mean over rows of |r(w)|^2 / 2`.

    With J the Jacobian of the residuals, a step is `v = -(J'J + lambda I)^-1 J'r`, plus half the geodesic acceleration
    `a = -(J'J + lambda I)^-1 J' r_vv` (Transtrum and Sethna 2012). Here `r_vv` is the second derivative of r along v,
    and r and J are divided by the square root of the number of rows. Within a step, the damping lambda rises until the
    loss falls. It trains any pytree of floats, or the `nnx.Param`s of a Flax NNX model, in their own type of at least
    32 bits.

    Args:
        residual: `(key, params, batch) -> r`, a real array of shape `(rows, ...)`. Or a dict of such functions, which
            takes a dict of batches with the same names and any numbers of rows. Their losses add.
        damping: The first lambda. By default it is nearly 0, so that a linear problem takes one step.
        solver: `weights` factors `J'J + lambda I`, and `rows` factors `JJ' + lambda I`. `cg` forms neither, and uses
            conjugate gradient with a Nystrom preconditioner. By default, the smaller factor if it fits in about 2 GB.
        geodesic: Whether to add the acceleration, which needs forward-mode derivatives.
        momentum: For minibatches, try 0.9. Damping then pulls towards this fraction of the last move, not towards 0
            (Goldshlager, Abrahamsen and Lin 2024).
        tolerance: A step is idle if it could change the loss, or every weight, by no more than this fraction. Five idle
            steps in a row end the run. By default, the type's rounding error.
        iterations: The most iterations that conjugate gradient takes in a solve.
        coupled: Whether a row's residual depends on other rows, as through the batch's mean. The Jacobian is then
            that of the whole batch, which is much slower. Without it, each row may be a call with a key of its own.

    Returns:
        A `Learner`, for `fit` or for a loop of your own. A step reports the `loss` before it, its `damping`,
        `reduction_ratio` (the actual over the predicted change of the loss) and `tries` (the moves that it tried), a
        flag `solver_...`, and the flags `stopped_by_small_gain`, `stopped_by_small_step` and `stopped_by_not_finite`.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from gated_jax import optim
        >>> t = jnp.linspace(0, 1, 20)
        >>> def residual(key, w, batch):
        ...     return w[0] * jnp.exp(w[1] * batch[0]) - batch[1]
        >>> learner = optim.least_squares(residual)
        >>> state, step = learner.init(jnp.array([1.0, 0.0])), jax.jit(learner.step)
        >>> for _ in range(20):
        ...     state, metrics = step(jax.random.key(0), state, (t, 2 * jnp.exp(-1.5 * t)))
        >>> [round(w, 2) for w in state.params.tolist()]
        [2.0, -1.5]
    """
    trust.check_damping(damping, tolerance)
    check_counts(iterations=iterations)
    if solver not in (None, *get_args(solvers.Solver)):
        raise ValueError(f"`solver` must be 'weights', 'rows', 'cg' or None, not {solver!r}")
    if isinstance(momentum, int | float) and not 0 <= momentum < 1:
        raise ValueError(f"`momentum` must be at least 0 and below 1, not {momentum}")

    def init(params: Tree) -> State:
        flat = ravel_pytree(trust.weights_of(params)[0])[0]
        first, ratio = (jnp.asarray(each, flat.dtype) for each in (0 if damping is None else damping, 0.5))
        return State(params, Memory(first, jnp.zeros_like(flat), ratio, trust.Progress.start(flat)))

    def search(
        problem: Residuals, flat: Array, values: Array, linear: solvers.Linearisation, first: Array, drift: Array
    ) -> _Trial:
        """Raises the damping until a move lowers the loss, or is too small to matter."""
        loss, aimed = values @ values / 2, values + linear.push(drift)

        def attempt(last: _Trial) -> _Trial:
            damping = last.damping * 2.0 ** jnp.maximum(last.tries - drift.any(), 0).astype(flat.dtype)
            solve, kept = linear.damped(damping), last.tries == 0  # momentum is the first thing to be given up
            velocity = kept * drift - solve(jnp.where(kept, aimed, values))
            move, change, gentle = velocity, linear.push(velocity), True
            if geodesic:
                acceleration = -solve(_second_derivative(problem, flat, velocity))
                move = velocity + acceleration / 2
                gentle = 2 * jnp.linalg.norm(acceleration) <= _MOST_BEND * jnp.linalg.norm(velocity)
            foretold, trial = change @ (values + change / 2), problem.loss(flat + move)
            idle = trust.idle_reason(flat, move, loss, trial, foretold, tolerance)
            return _Trial(
                damping, move, trial, gentle * trust.reduction_ratio(loss, trial, foretold), idle, last.tries + 1
            )

        zero = jnp.zeros((), int)
        start = _Trial(first, drift, loss, jnp.zeros_like(loss), zero, zero)
        return jax.lax.while_loop(
            lambda last: (last.ratio <= 0) & (last.idle == 0) & (last.tries < _TRIES), attempt, start
        )

    @jax.default_matmul_precision("highest")
    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        (weights, whole), memory, (key, sketch_key) = (
            trust.weights_of(state.params),
            state.optimizer,
            jax.random.split(key),
        )
        (flat, unravel), problem = ravel_pytree(weights), Residuals.of(residual, key, weights, whole, batch, coupled)
        values, method = problem(flat), solver or solvers.chosen(problem, len(flat))
        faulty = jax.lax.cond(jnp.isnan(memory.progress.loss), problem.are_coupled, lambda _: jnp.array(False), flat)
        loss = jnp.where(faulty, jnp.nan, values @ values / 2)

        def work() -> tuple[Tree, Metrics]:
            linear = solvers.linearise(method, sketch_key, problem, flat, iterations)
            first = _damping(memory, problem, flat, loss, linear.scale)
            trial = search(problem, flat, values, linear, first, jnp.asarray(momentum, flat.dtype) * memory.move)
            taken = (trial.ratio > 0) & (trial.idle == 0) & ~faulty
            move, progress = (
                jnp.where(taken, trial.move, 0),
                memory.progress.after(jnp.where(taken, trial.loss, loss), trial.idle),
            )
            new = Memory(
                jnp.where(trial.idle > 0, first, trial.damping), move, jnp.where(taken, trial.ratio, 0.5), progress
            )
            return new, {"reduction_ratio": trial.ratio, "tries": trial.tries}

        new, metrics = trust.unless_over(memory.progress.is_over(loss), work, memory)
        metrics |= {"loss": loss, "damping": new.damping, f"solver_{method}": jnp.ones(())} | new.progress.flags()
        return cast_like(state, State(whole(unravel(flat + new.move)), new)), metrics

    return Learner(init, step)


def _damping(memory: Memory, problem: Residuals, flat: Array, loss: Array, scale: Array) -> Array:
    """The first to try. A move always looks good on its own minibatch, so the next one judges it.

    A rise there counts for a little more than a fall. So once only noise is left, the steps slowly shrink.
    """
    limits = jnp.finfo(flat.dtype)

    def judged(change: Array) -> Array:
        return jnp.where(change > 1, change**_AFTER_RISE, change**_AFTER_FALL).clip(1 / _FACTOR, _FACTOR)

    damping = jax.lax.cond(
        memory.move.any() & ~memory.progress.has_reached(loss),
        lambda: memory.damping * judged(loss / (problem.loss(flat - memory.move) + limits.tiny)),
        lambda: trust.adapted(memory.damping, memory.ratio, factor=_FACTOR),
    )
    first = limits.eps**0.75 * scale  # nearly Gauss-Newton, yet above the rounding in directions that J lacks
    return jnp.clip(jnp.where(damping > 0, damping, first), limits.eps**2 * scale + limits.tiny, limits.max**0.5)


def _second_derivative(problem: Residuals, flat: Array, direction: Array) -> Array:
    return jax.jvp(lambda at: jax.jvp(problem, (at,), (direction,))[1], (flat,), (direction,))[1]
