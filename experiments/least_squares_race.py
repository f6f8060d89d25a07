"""Time to a result on Poisson's equation, against three other libraries' Gauss-Newton solvers.

The problem is that of `physics_informed`, with the same residuals for all, in float64. Each library gets 20 seconds,
and ours 4, from each of 10 seeds, with compiling off the clock. Its figure is the median of the least relative errors
that it reaches, and beside that is the median time in which `optim.least_squares` reaches the same. Optimistix has the
better of two linear solvers, and python-somax of two limits on conjugate gradient, by one further seed. The latter's
direct solver takes many seconds for a step here, and is left out.

The second table is against the library with the least error. There our clock includes compiling, as in the other races,
and the peer's does not. The plot is of the first seed.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments import racing
from experiments.equations import EQUATIONS, Equation
from experiments.outcome import COMPILED, Outcome
from experiments.stopwatch import Curve, standing
from gated_jax import plots

NEEDS_PACKAGE = "nlls_gram"
ERROR, NEEDED = "Relative error", "Ours reaches that in, s"


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 10
    seconds: float = 20.0


QUICK = Settings(seeds=1, seconds=0.2)


def optimistix(equation: Equation) -> list[racing.Runner]:
    """With its default QR solve, and with Cholesky on the normal equations."""
    import lineax
    import optimistix as optx

    def function(network: Any, points: Any) -> tuple[jax.Array, None]:
        return racing.stacked(equation, network, points), None

    def runner(solver: Any) -> racing.Runner:
        import equinox

        def start(network: Any, points: Any) -> Any:
            shape = jax.eval_shape(function, network, points)[0]
            return network, solver.init(function, network, points, {}, shape, None, frozenset())

        return racing.Runner(
            start,
            equinox.filter_jit(
                lambda state, points: solver.step(function, state[0], points, {}, state[1], frozenset())[:2]
            ),
        )

    solves = lineax.QR(), lineax.Normal(lineax.Cholesky())
    return [runner(optx.LevenbergMarquardt(0.0, 0.0, linear_solver=each)) for each in solves]


def nlls_gram(equation: Equation) -> list[racing.Runner]:
    """With its defaults."""
    from nlls_gram import LevenbergMarquardt

    solver = LevenbergMarquardt(functools.partial(racing.stacked, equation))
    advance = jax.jit(lambda state, points: solver.update(*state, points)[:2])
    return [racing.Runner(lambda network, points: (network, solver.init(network, points)), advance)]


def somax(equation: Equation) -> list[racing.Runner]:
    """Its conjugate-gradient solver, at two limits. It takes one kind of row, so a last column says which it is."""
    import somax

    groups, total = equation.residuals(), equation.inner + equation.edge * len(equation.faces)

    def predict(network: Any, rows: jax.Array) -> jax.Array:
        x, kind = rows[:, :-1], rows[:, -1]
        inner, edge = (groups[name](None, network, x) for name in ("inner", "edge"))
        return jnp.where(kind, edge / (total - equation.inner) ** 0.5, inner / equation.inner**0.5) * total**0.5

    def runner(method: Any) -> racing.Runner:
        def advance(state: Any, points: Any) -> Any:
            x = jnp.c_[jnp.r_[points["inner"], points["edge"]], jnp.arange(total) >= equation.inner]
            return method.step(state[0], {"x": x, "y": jnp.zeros(total)}, state[1], jax.random.key(0))[:2]

        return racing.Runner(lambda network, _: (network, method.init(network)), jax.jit(advance))

    options = {"predict_fn": predict, "lam_policy": "trust_region", "lam_kwargs": {"min_lam": 1e-14, "every_k": 1}}
    return [runner(somax.sgn_mse(**options, maxiter=limit)) for limit in (30, 200)]


def run(settings: Settings) -> Outcome:
    equation = EQUATIONS["Poisson"]

    def curves(runner: racing.Runner, seconds: float) -> list[Curve]:
        return [racing.timed(runner, equation, seed, seconds) for seed in range(settings.seeds)]

    with jax.enable_x64():
        compiling, _ = racing.compiled(runner := racing.least_squares(equation), equation)
        ours, theirs = curves(runner, settings.seconds / 5), {}
        rows = {"gated_jax": {ERROR: np.median([each.scores[-1] for each in ours]), "Compiling, s": compiling}}
        for name, peer in {"Optimistix": optimistix, "python-somax": somax, "nlls-gram": nlls_gram}.items():
            setup = {each: racing.compiled(each, equation)[0] for each in peer(equation)}
            best = racing.tuned([*setup], equation, settings.seconds)
            theirs[name] = curves(best, settings.seconds)
            error = np.median([np.nanmin(each.scores) for each in theirs[name]])
            rows[name] = {ERROR: error, NEEDED: np.median([each.time_to(error) for each in ours])}
            rows[name]["Compiling, s"] = setup[best]
    rival = min(theirs, key=lambda name: rows[name][ERROR])
    result, needed = float(rows[rival][ERROR]), float(rows[rival][NEEDED])
    taken = float(np.median([min(each.time_to(result), settings.seconds) for each in theirs[rival]]))
    race = standing("Least squares, Poisson", result, taken, compiling + needed, **{COMPILED: needed})
    lines = {name: each[0] for name, each in (theirs | {"ours, compiled": ours}).items()}
    figure = plots.comparison(lines, x="seconds", y="relative error", log_x=True)
    figure.axes[0].set_yscale("log")
    return Outcome({"Median over seeds": rows} | race, {"poisson": figure})
