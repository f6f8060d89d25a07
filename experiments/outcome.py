"""What an experiment hands back."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.animation import Animation
from matplotlib.figure import Figure

PUBLISHED = "Published"
RACE, COMPILED = "Time to the peer's result", "Ours once compiled, s"

Table = Mapping[str, Mapping[str, Any]]
"""By row and then by column, a number, or an array with one for each seed. A cell may be left out.

A column whose name starts with `PUBLISHED` quotes a paper, in numbers or, where it shows only pictures, in words.
"""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """Tables by their captions, which say what is measured and in what unit; and pictures by their file names."""

    tables: Mapping[str, Table]
    pictures: Mapping[str, Figure | Animation] = dataclasses.field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Iterable["Outcome"]) -> "Outcome":
        """All the cells and pictures of several. Tables of one caption become one, and so do rows of one name."""
        tables: dict[str, dict[str, dict[str, Any]]] = {}
        pictures: dict[str, Figure | Animation] = {}
        for part in parts:
            pictures |= part.pictures
            for caption, table in part.tables.items():
                for row, cells in table.items():
                    tables.setdefault(caption, {}).setdefault(row, {}).update(cells)
        return cls(tables, pictures)
