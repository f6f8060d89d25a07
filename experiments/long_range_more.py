"""The multiplication task, with more steps (Martens and Sutskever 2011).

This is the run of the section above, with a higher limit. Nothing else differs. **It comes close, and is not solved.**
"""

import dataclasses

from experiments import long_range
from experiments.outcome import Outcome


@dataclasses.dataclass(frozen=True)
class Settings:
    length: int = 100
    steps: int = 200


QUICK = Settings(length=10, steps=1)


def run(settings: Settings) -> Outcome:
    only = long_range.Settings(tasks=("multiplication",), optimizers=long_range.OPTIMIZERS[:1])
    return long_range.run(dataclasses.replace(only, length=settings.length, steps=settings.steps))
