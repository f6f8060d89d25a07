"""What an experiment hands back."""

import dataclasses

from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Row:
    """One measured figure, beside what the paper reports. A paper that shows only a picture is quoted in words."""

    name: str
    measured: float | str
    published: str = ""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The figures, and pictures by their file names."""

    rows: list[Row]
    pictures: dict[str, Figure] = dataclasses.field(default_factory=dict)
