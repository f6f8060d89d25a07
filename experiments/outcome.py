"""What an experiment hands back."""

import dataclasses

import numpy as np
from matplotlib.animation import Animation
from matplotlib.figure import Figure
from numpy.typing import ArrayLike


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
    pictures: dict[str, Figure | Animation] = dataclasses.field(default_factory=dict)

    @classmethod
    def joined(cls, parts: "list[Outcome]") -> "Outcome":
        """All the rows and pictures of several."""
        pictures = {name: picture for part in parts for name, picture in part.pictures.items()}
        return cls([row for part in parts for row in part.rows], pictures)


def spread(values: ArrayLike, digits: int) -> str:
    """The mean over seeds, and their range."""
    each = np.asarray(values)
    return f"{each.mean():.{digits}f}" + (
        f" ({each.min():.{digits}f} to {each.max():.{digits}f})" if each.size > 1 else ""
    )
