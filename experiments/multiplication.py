"""The multiplication task, with larger batches (Martens and Sutskever 2011).

The network, the stopping rule and the figure are those of the section above. The product needs more steps than the
other tasks, and a less noisy gradient: with that section's batches, 1.9% of the same test sequences stay wrong after
200 steps. No other batch size was tried. Under 1% counts as solved.
"""

import dataclasses

from experiments import long_range
from experiments.outcome import Outcome


@dataclasses.dataclass(frozen=True)
class Settings:
    length: int = 100
    steps: int = 250
    batch: int = 1500
    curvature_rows: int = 150


QUICK = Settings(length=10, steps=1, batch=20, curvature_rows=20)


def run(settings: Settings) -> Outcome:
    only = long_range.Settings(tasks=("multiplication",), optimizers=long_range.OPTIMIZERS[:1])
    return long_range.run(dataclasses.replace(only, **dataclasses.asdict(settings)))
