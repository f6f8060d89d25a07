"""Between data frames and a model's named arrays."""

import math
import os
from pathlib import Path

import numpy as np
import pandas as pd

from gated_jax.data.cells import has_names, named
from gated_jax.data.formats import UNNAMED, contents
from gated_jax.data.schema import LABEL_NAMES, Schema, plain_columns, plain_matrix
from gated_jax.data.tables import Table
from gated_jax.errors import InputError


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Reads every column of a table, as the `gated-jax` command does.

    Args:
        path: A CSV, TSV, Excel or Parquet file. Of a workbook, only the first sheet is read.

    Returns:
        A pandas data frame. With no header, its columns are named 1, 2, ...
    """
    with contents(Path(path)) as found:
        if not isinstance(table := found.get(UNNAMED), Table):
            raise InputError(f"{path} holds arrays, not a table")
        return table.frame()


def plain_arrays(frame: pd.DataFrame, source: str) -> dict[str, np.ndarray]:
    """`x`, and any `label`, for a model that knows its columns by position only."""
    if not any(name.lower() in LABEL_NAMES for name in frame):
        return {"x": plain_matrix(frame, source, missing=True)}
    schema = Schema.of(frame, source)
    assert schema.label
    label, known = schema.labels(frame, source)
    x = plain_matrix(frame.drop(columns=schema.label.name), source, missing=True)
    return {"x": x, "label": label} if known.all() else {"x": x}


def as_table(
    arrays: dict[str, np.ndarray], schema: Schema | None = None, given: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Outputs side by side. One with several values a row gets the columns `h_1`, `h_2`, ..., or one for each class.

    With a `schema`, rows of features and labels are as in the training table, after any identifiers that were `given`.
    """
    own: dict[str, pd.Series] = {}
    if schema:
        for name in arrays.keys() & {"samples", "filled"}:
            own |= dict(schema.frame(arrays[name].reshape(len(arrays[name]), -1), rounded=name == "samples").items())
        own |= {schema.label.name: pd.Series(arrays["label"])} if schema.label and "label" in arrays else {}
        marks = [name for name, reason in schema.left_out if reason not in ("ignored", "empty")]
        own |= {name: given[name] for name in marks if given is not None and name in given}
        own = {name: own[name] for name in dict.fromkeys([*marks, *schema.names]) if name in own}
    prefix = "column_" * bool(schema and not schema.has_names)
    names, columns = [prefix + name for name in own], [*own.values()]
    for name, array in arrays.items():
        if name not in ("classes", "text", *(("samples", "filled", "label") if schema else ())):
            part = array.reshape(len(array), math.prod(array.shape[1:]))
            by_class = name == "probabilities" and "classes" in arrays
            ends = arrays["classes"] if by_class else range(1, part.shape[1] + 1)
            names += [name] if array.ndim == 1 else [f"{name}_{end}" for end in ends]
            columns += map(pd.Series, part.T)
    return named(columns, names)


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
