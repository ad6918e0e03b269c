"""Reads a table file into columns."""

import glob
import os
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from weald.errors import InputError


def read_table(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """The columns of a Parquet or delimited text file, with NaN or None for what is missing."""
    file = Path(path).resolve()
    if not file.is_file():
        raise InputError(f"there is no table at {path}")
    pattern = glob.escape(str(file))
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            if file.suffix.lower() == ".parquet":
                table = connection.read_parquet(pattern)
            else:
                # Left to guess, DuckDB would turn categories such as "yes" and "no" into flags.
                table = connection.read_csv(
                    pattern, header=True, sample_size=-1, auto_type_candidates=["BIGINT", "DOUBLE"]
                )
            columns = table.fetchnumpy()
    except duckdb.Error:
        # "from None", because DuckDB's own message quotes the line.
        raise InputError(
            f"{path} is not a table that can be read; save it as Parquet, or as UTF-8 CSV "
            "with a header and the same number of fields on every line"
        ) from None
    return {name: _filled(column) for name, column in columns.items()}


def _filled(column: object) -> np.ndarray:
    masked: Any = np.ma.asarray(column)
    if not np.ma.is_masked(masked):
        return np.asarray(masked)
    if masked.dtype.kind in "biuf":
        return np.asarray(masked.astype(np.float64).filled(np.nan))
    values = np.asarray(masked).astype(object)
    values[masked.mask] = None
    return values
