"""From what a user gives, be it a file, a data frame or arrays, to a recipe's data."""

import contextlib
import dataclasses
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gated_jax.data.cells import tidied
from gated_jax.data.formats import UNNAMED, contents
from gated_jax.data.outliers import gross
from gated_jax.data.rows import Arrays, row_count, take
from gated_jax.data.schema import Schema, listed
from gated_jax.data.tables import Table
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Recipe
from gated_jax.recipes.settings import Settings
from gated_jax.recipes.settings.base import TableSettings
from gated_jax.recipes.tabular import TableRecipe, schema_of

Given: TypeAlias = Path | pd.DataFrame | dict[str, np.ndarray]

_IN_MEMORY = "the data"


class Datasets(NamedTuple):
    """The data to learn from and the test data. Of a table, also its schema and how it was read, in words."""

    rest: Arrays
    test: Arrays
    schema: Schema | None = None
    summary: str = ""


def given(data: Any) -> Given:
    """A path, a frame or named arrays. An array alone is `x`, or a table if it holds words."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    named = dict(data) if isinstance(data, Mapping) else {"x": data}
    if "x" in named and not isinstance(x := named["x"], pd.DataFrame):
        x = np.asarray(x, None if hasattr(x, "dtype") or np.asarray(x).dtype.kind != "U" else object)
        named["x"] = pd.DataFrame(x).infer_objects() if x.dtype.kind in "OU" and x.ndim == 2 else x
    if isinstance(named.get("x"), pd.DataFrame) and named.keys() <= {"x", "label"}:
        frame = tidied(named["x"])
        if "label" in named and np.shape(named["label"]) != (len(frame),):
            raise InputError(f"label must have one class for each of {len(frame)} rows, not {np.shape(named['label'])}")
        return frame.assign(label=np.asarray(named["label"])) if "label" in named else frame
    arrays = {name: np.asarray(each) for name, each in named.items()}
    return {name: np.array(each.tolist()) if each.dtype == object else each for name, each in arrays.items()}


def datasets(kind: type[Recipe], settings: Settings, data: Given | None, test: Given | None) -> Datasets:
    """What `Recipe.datasets` gives, for any source."""
    is_rows = issubclass(kind, TableRecipe) and (not isinstance(data, Path) or kind.takes_as_rows(data))
    if data is None or not is_rows:
        with _as_file(kind, data) as path, _as_file(kind, test) as test_path:
            return Datasets(*kind.datasets(dataclasses.replace(settings, data=path, test_data=test_path)))
    assert issubclass(kind, TableRecipe) and isinstance(settings, TableSettings)
    source, schema, summary = _name(data), None, ""
    if isinstance(data := _loaded(data), pd.DataFrame):
        arrays, schema, summary = _tabulated(kind, settings, data, source)
    elif options := [name for name, value in settings.of_columns().items() if value]:
        raise InputError(f"--{options[0]} names a table's columns, and {source} holds arrays")
    else:
        arrays = _read(kind, kind.read, data)
        usual = _usual_rows(settings, arrays, None, source)
        arrays = arrays if usual.all() else take(arrays, usual)
    parts = kind.split(arrays) if test is None else (arrays, _rows(kind, kind.read, schema, test))
    return Datasets(*parts, schema, summary)


def to_evaluate(recipe: Recipe, data: Given) -> Arrays:
    """Data like that on which a recipe was trained."""
    if isinstance(recipe, TableRecipe):
        return _rows(type(recipe), recipe.read, recipe.schema, data)
    return _read(type(recipe), recipe.read, data)


def to_predict(recipe: Recipe, data: Given) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """The inputs of `Recipe.predict` and, for a run on a table, the frame that they came from."""
    if (schema := schema_of(recipe)) is None:
        return data if isinstance(data, dict) else _read(type(recipe), recipe.read_inputs, data), None
    source = _name(data)
    if not isinstance(data := _loaded(data), pd.DataFrame):
        data = data if isinstance(data, dict) else recipe.read_inputs(data)
        if not schema.has_words or np.ndim(data.get("x", ())) != 2:
            return data, None
        data = tidied(pd.DataFrame(data["x"]))
    frame = schema.matched(data, source)
    return {"x": schema.matrix(frame, source)}, frame


def _tabulated(
    kind: type[TableRecipe], settings: TableSettings, frame: pd.DataFrame, source: str
) -> tuple[Arrays, Schema, str]:
    """A training table's data, its schema, and the words for that."""
    schema = Schema.of(frame, source, **settings.of_columns())
    arrays, usable = _arrays(kind, schema, frame, source)
    summary, usual = schema.summary(arrays, usable, source), _usual_rows(settings, arrays, schema, source)
    if not usual.all():  # an outlier may have hidden its column's kind
        frame = frame[usual]
        schema = Schema.of(frame, source, **settings.of_columns())
        arrays, usable = _arrays(kind, schema, frame, source)
        summary = schema.summary(arrays, usable, source, frame.index.to_numpy())
    return _for_model(kind, arrays, usable), schema, summary


def _rows(kind: type[TableRecipe], read: Callable[[Path], Arrays], schema: Schema | None, data: Given) -> Arrays:
    """Other data than that of training."""
    source = _name(data)
    if isinstance(data := _loaded(data), pd.DataFrame) and schema:
        return _for_model(kind, *_arrays(kind, schema, schema.matched(data, source), source))
    if schema and schema.has_words:
        raise InputError(f"the training table had categories, so {source} must be a table too, not arrays")
    return _read(kind, read, data, source)


def _arrays(kind: type[TableRecipe], schema: Schema, frame: pd.DataFrame, source: str) -> tuple[Arrays, np.ndarray]:
    """A frame's `x` and any `label`, and which rows have what the model needs."""
    arrays = {"x": schema.matrix(frame, source, narrow=True)}
    usable = ~np.isnan(np.fmax.reduce(arrays["x"], 1))
    if schema.label and schema.label.name in frame:
        label, known = schema.labels(frame, source)
        usable &= known | (kind.label_is != "required")
        arrays |= {"label": label} if known[usable].all() else {}
    elif kind.label_is == "required":
        if schema.label:
            raise InputError(f"{source} lacks the classes, which training had in column {schema.label.name}")
        choices = f"one of {listed(frame)}" if schema.has_names else f"its number, from 1 to {frame.shape[1]}"
        raise InputError(f"{source} has no column named label: give the one with the classes as --label, {choices}")
    if not usable.any():
        raise InputError(f"{source} has no row with {'a class and ' * (kind.label_is == 'required')}a value")
    return arrays, usable


def _for_model(kind: type[TableRecipe], arrays: Arrays, usable: np.ndarray) -> Arrays:
    arrays = {"x": arrays["x"]} if kind.label_is == "unused" else arrays
    return arrays if usable.all() else take(arrays, usable)


def _usual_rows(settings: TableSettings, data: Arrays, schema: Schema | None, source: str) -> np.ndarray:
    """Which rows hold no gross outlier. The others are named."""
    usual, x = np.ones(row_count(data), bool), data.get("x", np.empty(0))
    if settings.keep_outliers or x.ndim != 2 or (schema and schema.images):
        return usual
    places = [place for place in range(x.shape[1]) if not (schema and schema.features[place].levels)]
    found = {int(row): place for place in reversed(places) for row in gross(x[:, place])}
    if "label" in data:  # a rare class may rightly lie far out
        classes = data["label"][[*found]]
        typical = [name for name in set(classes) if 2 <= (data["label"] == name).sum() < 2 * (classes == name).sum()]
        found = {row: place for row, place in found.items() if data["label"][row] not in typical}
    usual[[*found]] = False
    if told := listed(
        f"row {row + 1} ({x[row, place]:g} in column {schema.features[place].name if schema else place + 1})"
        for row, place in sorted(found.items())
    ):
        warnings.warn(f"{source}: left out as gross outliers {told}; --keep-outliers keeps them", stacklevel=1)
    return usual


def _loaded(data: Given) -> Given:
    """A table as its frame. Other files stay where they are, except a pipe, which cannot be read twice."""
    if not isinstance(data, Path) or data.is_dir():
        return data
    with contents(data) as found:
        if isinstance(table := found.get(UNNAMED), Table):
            return table.frame()
        return data if data.is_file() else {name or "x": read() for name, read in found.items()}


def _read(
    kind: type[Recipe], read: Callable[[Path], dict[str, Any]], data: Given, source: str = _IN_MEMORY
) -> dict[str, Any]:
    with _as_file(kind, data, source) as path:
        assert path
        return read(path)


@contextlib.contextmanager
def _as_file(kind: type[Recipe], data: Given | None, source: str = _IN_MEMORY) -> Iterator[Path | None]:
    """A recipe checks data as it reads it, so arrays reach it through a scratch file, which its errors do not name."""
    if data is None or isinstance(data, Path):
        yield data
        return
    arrays: dict[str, Any] = kind.from_frame(data, source) if isinstance(data, pd.DataFrame) else data
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(path := Path(scratch, "data.npz"), **arrays)
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), source)) from None


def _name(data: Given) -> str:
    return str(data) if isinstance(data, Path) else _IN_MEMORY
