"""Physics-informed networks by least squares, against tuned Adam and L-BFGS in the same time.

Poisson's equation on the unit square, the heat equation, and Poisson's in five dimensions have the solutions and the
networks of 64 tanh units of Muller and Zeinhofer (2023), on fixed Halton points. Burgers's equation has a viscosity of
0.1 / pi, ten times the usual benchmark's, and a network of 2,211 weights. All is float64.

The error is measured at 10,000 other points. It and the time to reach 1e-6 are medians over 10 seeds.
`optim.least_squares` has its defaults, which were chosen on other seeds of Poisson's equation. Adam has a cosine decay
over the time allowed and the best of three learning rates, and `optax.lbfgs` the better of two memory sizes, both by
the error from one further seed. Every optimizer gets all the points at each step. Compiling is off the clock.
"""

import dataclasses

import jax
import numpy as np
import optax

from experiments import racing
from experiments.equations import EQUATIONS
from experiments.outcome import Outcome
from gated_jax import plots

RATES, MEMORIES = (3e-3, 1e-2, 3e-2), (10, 50)
SECONDS = dict(zip(EQUATIONS, (3, 3, 6, 20), strict=True))


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 10
    time_factor: float = 1.0
    equations: tuple[str, ...] = tuple(EQUATIONS)
    rivals: bool = True


QUICK = Settings(seeds=1, time_factor=0.03, equations=("Heat",), rivals=False)


def compared(settings: Settings, name: str) -> Outcome:
    equation, seeds, seconds = EQUATIONS[name], settings.seeds, settings.time_factor * SECONDS[name]
    runners = {"Least squares": (ours := racing.least_squares(equation))}
    compiling, _ = racing.compiled(ours, equation)
    if settings.rivals:
        steps = round(10 * seconds / racing.compiled(racing.descent(equation, optax.adam(1e-3)), equation)[1])
        rivals = {
            "Adam": [optax.adam(optax.cosine_decay_schedule(rate, steps, 1e-3)) for rate in RATES],
            "L-BFGS": [optax.lbfgs(memory_size=size) for size in MEMORIES],
        }
        for rival, choices in rivals.items():
            runners[rival] = racing.tuned([racing.descent(equation, each) for each in choices], equation, seconds)
    curves = {
        how: [racing.timed(each, equation, seed, seconds) for seed in range(seeds)] for how, each in runners.items()
    }
    errors = {how: float(np.median([curve.scores[-1] for curve in each])) for how, each in curves.items()}
    times = {"Allowed": seconds, "Compiling least squares": compiling}
    tables = {"Median relative error": {name: errors}, "Time, s": {name: times}}
    if name != "Poisson":
        return Outcome(tables)
    times["Least squares to 1e-6"] = float(np.median([each.time_to(1e-6) for each in curves["Least squares"]]))
    figure = plots.comparison({how: each[0] for how, each in curves.items()}, x="seconds", y="relative error")
    figure.axes[0].set_yscale("log")
    return Outcome(tables, {"poisson": figure})


def run(settings: Settings) -> Outcome:
    with jax.enable_x64():
        return Outcome.joined([compared(settings, name) for name in settings.equations])
