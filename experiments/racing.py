"""Optimizers against the clock on an `Equation`, each in the same plain loop."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.equations import Equation
from experiments.stopwatch import Curve
from gated_jax import optim, training


class Runner(NamedTuple):
    """`start(network, points)` gives a state that begins with the network, and `advance(state, points)` the next."""

    start: Callable[[Any, Any], Any]
    advance: Callable[[Any, Any], Any]


def of_learner(learner: training.Learner, steps: int = 1) -> Runner:
    """So many steps to a call, so that the loop costs a quick optimizer nothing."""

    def advance(state: training.State, points: Any) -> training.State:
        return jax.lax.fori_loop(0, steps, lambda _, state: learner.step(jax.random.key(0), state, points)[0], state)

    return Runner(lambda network, _: learner.init(network), jax.jit(advance))


def least_squares(equation: Equation) -> Runner:
    return of_learner(optim.least_squares(equation.residuals()))


def descent(equation: Equation, optimizer: optax.GradientTransformation) -> Runner:
    return of_learner(
        training.gradient(lambda key, *given: jnp.square(stacked(equation, *given)).sum() / 2, optimizer), 10
    )


def stacked(equation: Equation, network: Any, points: Any) -> jax.Array:
    """The residuals that `optim.least_squares` has, as one vector."""
    groups = equation.residuals().items()
    return jnp.concatenate([each(None, network, points[name]) / len(points[name]) ** 0.5 for name, each in groups])


def compiled(runner: Runner, equation: Equation) -> tuple[float, float]:
    """The seconds that a runner takes to compile, and those of a call after that."""
    points, times = equation.points(0), [time.perf_counter()]
    state = runner.start(equation.init(0), points)
    for _ in range(3):
        state = jax.block_until_ready(runner.advance(state, points))
        times.append(time.perf_counter())
    return times[2] - times[0] - 2 * (times[3] - times[2]), times[3] - times[2]


def timed(runner: Runner, equation: Equation, seed: int, seconds: float) -> Curve:
    """The error after some of the calls of `advance`, which alone is on the clock."""
    points, spent, kept = equation.points(seed), 0.0, list[tuple[float, Any]]()
    state = runner.start(equation.init(seed), points)
    while spent < seconds:
        start = time.perf_counter()
        state = jax.block_until_ready(runner.advance(state, points))
        spent += time.perf_counter() - start
        if not kept or spent > 1.07 * kept[-1][0] or spent >= seconds:
            kept.append((spent, state[0]))
    return Curve(np.array([at for at, _ in kept]), np.array([equation.error(network) for _, network in kept]))


def tuned(runners: list[Runner], equation: Equation, seconds: float) -> Runner:
    """The one that ends best from a seed that no figure uses."""

    def final_error(runner: Runner) -> float:
        compiled(runner, equation)
        return float(np.nan_to_num(timed(runner, equation, 999, seconds).scores[-1], nan=np.inf))

    return min(runners, key=final_error) if len(runners) > 1 else runners[0]
