"""Writes a result as records: a table to read, CSV or JSON."""

import json
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

Format: TypeAlias = Literal["table", "csv", "json"]

_MOST_TABLE_ROWS = 60
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def written(result: xr.Dataset, form: Format) -> str:
    if form == "table":
        return "\n\n".join(_table(records(part)) for part in _by_dimensions(result))
    frame = records(result)
    if form == "csv":
        return str(frame.map(_for_spreadsheet).rename(columns=_for_spreadsheet).to_csv(index=False)).rstrip("\n")
    return json.dumps(frame.astype(object).where(frame.notna(), None).to_dict("records"), default=str)


def records(result: xr.Dataset) -> pd.DataFrame:
    """One row for each cell, with its coordinates first."""
    frame = (result if result.dims else result.expand_dims("_cell")).to_dataframe().reset_index()
    return frame[[*dict.fromkeys([*result.dims, *result.coords]), *result.data_vars]]


def _by_dimensions(result: xr.Dataset) -> list[xr.Dataset]:
    """Variables that share a table: each goes with the first whose dimensions include its own."""
    groups: dict[frozenset[Any], list[Any]] = {}
    for name, variable in result.data_vars.items():
        dims = frozenset(variable.dims)
        groups.setdefault(next((wider for wider in groups if dims <= wider), dims), []).append(name)
    return [result[names] for names in groups.values()]


def _table(frame: pd.DataFrame) -> str:
    shown = frame.head(_MOST_TABLE_ROWS).map(_for_terminal).rename(columns=_for_terminal).to_string(index=False)
    hidden = len(frame) - _MOST_TABLE_ROWS
    return f"{shown}\n... and {hidden:,} more rows; --format csv prints them all." if hidden > 0 else shown


def _for_terminal(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.7g}"
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(value))


def _for_spreadsheet(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
