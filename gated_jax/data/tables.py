"""A file that holds a table, as a data frame."""

import dataclasses
import io
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from gated_jax import _memory
from gated_jax.data.cells import tidied
from gated_jax.data.delimited import read_delimited
from gated_jax.data.schema import plain_matrix

_BYTES_A_PARQUET_CELL, _WORKBOOK_COPIES = 24, 50


@dataclasses.dataclass(frozen=True)
class Table:
    """An open file, in one of the formats. Calling it gives its matrix, as for any other of the `formats`."""

    file: io.BufferedIOBase
    path: Path
    format: Literal["text", "workbook", "parquet"]
    missing: bool = False

    def __call__(self) -> np.ndarray:
        return plain_matrix(self.frame(), str(self.path), missing=self.missing)

    def frame(self, *, head: bool = False) -> pd.DataFrame:
        """With `head`, the first rows are enough."""
        if self.format == "parquet":
            return _parquet(self.file, self.path)
        if self.format == "workbook":  # a sheet has titles and headers as text does, so it is read as that
            return read_delimited(_first_sheet(self.file, self.path), str(self.path), separator=",", head=head)
        return read_delimited(self.file, str(self.path), head=head)


def _parquet(file: io.BufferedIOBase, path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    shape = parquet.read_metadata(file)
    _memory.check_fits(f"reading {path}", _BYTES_A_PARQUET_CELL * shape.num_rows * shape.num_columns)
    return tidied(pd.read_parquet(file))


def _first_sheet(file: io.BufferedIOBase, path: Path) -> io.BufferedIOBase:
    from python_calamine import CalamineError

    _memory.check_fits(f"reading {path}", _WORKBOOK_COPIES * file.seek(0, io.SEEK_END))
    file.seek(0)
    try:
        with pd.ExcelFile(file, engine="calamine") as book:
            if len(names := book.sheet_names) > 1:
                warnings.warn(
                    f"{path} has {len(names)} sheets, and only the first, {names[0]!r}, is read", stacklevel=1
                )
            sheet = pd.read_excel(book, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise ValueError(f"it is no workbook that can be opened, so save it as CSV ({error})") from error
    sheet.loc[:, (sheet != "").any().cummax()].to_csv(text := io.BytesIO(), header=False, index=False)
    return text
