"""Data frames from users' files, and the order of their columns for a model that goes by position."""

import os
from pathlib import Path

import pandas as pd

from gated_jax.data.cells import has_names
from gated_jax.data.formats import UNNAMED, contents
from gated_jax.data.schema import plain_columns
from gated_jax.data.tables import Table
from gated_jax.errors import InputError


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Every column of a CSV, TSV, Excel or Parquet file, as the command reads it. With no header, they are 1, 2, ..."""
    with contents(Path(path)) as found:
        if not isinstance(table := found.get(UNNAMED), Table):
            raise InputError(f"{path} holds arrays, not a table")
        return table.frame()


def column_names(data: object) -> list[list[str]]:
    """Those of a table's features, in lower case. Other data has none, nor has a pipe, which cannot be read twice."""
    if isinstance(data, Path) and data.is_file():
        with contents(data) as found:
            data = table.frame(head=True) if isinstance(table := found.get(UNNAMED), Table) else None
    return (
        [[name.lower()] for name in plain_columns(data)[0]]
        if isinstance(data, pd.DataFrame) and has_names(data)
        else []
    )


def check_columns(data: object, trained_on: list[list[str]]) -> None:
    """Refuses a table that has a column of the training table in another place."""
    places = {name: place for place, names in enumerate(trained_on, 1) for name in names}
    found = column_names(data) if places else []
    for place, (name,) in enumerate(found if len(found) == len(trained_on) else [], 1):  # another width fails later
        if place != (was := places.get(name, place)):
            source = data if isinstance(data, Path) else "the data"
            raise InputError(f"{source} has {name!r} as column {place}, and training had it as column {was}: move it")
