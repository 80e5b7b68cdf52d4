"""Writes records as a table to read, as CSV or as JSON. Labels stay text in each."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from distscore.core.errors import InputError, printable, require_choice
from distscore.report.records import by_dimensions, cells, columns, frames

Format: TypeAlias = Literal["table", "csv", "json"]

_USUAL_TABLE_ROWS = 60
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class RowOrder:
    """Which records to write: sorted by which column, and how many."""

    sort: str | None = None
    descending: bool = False
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.descending and self.sort is None:
            raise InputError("--descending needs --sort COLUMN.")

    def applied(self, part: xr.Dataset, usual_limit: int | None = None) -> Iterator[pd.DataFrame]:
        """Yield a table's records in this order, a slab at a time. `usual_limit` holds if there is no other."""
        left = self.limit or usual_limit or cells(part)
        slabs = frames(part)
        if self.sort in columns(part):
            best = [self._sorted(slab).head(left) for slab in slabs]
            slabs = iter([self._sorted(pd.concat(best))])
        for slab in slabs:
            yield slab.head(left)
            left -= len(slab)
            if left <= 0:
                return

    def _sorted(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.sort_values(self.sort, ascending=not self.descending, kind="stable")


def written(result: xr.Dataset, form: Format) -> str:
    """Format a whole result as one string."""
    return "".join(pieces([result], form, RowOrder())).rstrip("\n")


def pieces(results: Sequence[xr.Dataset], form: Format, order: RowOrder) -> Iterator[str]:
    """Format results as pieces of text, so that a large one is never in memory at once."""
    parts = [part for result in results for part in by_dimensions(result)]
    labels = dict.fromkeys(name for part in parts for name in columns(part) if name not in part.data_vars)
    names = list(labels | dict.fromkeys(name for part in parts for name in part.data_vars))
    if order.sort is not None:
        require_choice("column", order.sort, names)
    slabs = (slab for part in parts for slab in order.applied(part))
    if form == "csv":
        return _as_csv(slabs, names)
    if form == "json":
        return _as_json(slabs)
    tables = [_as_table(part, order) for part in parts]
    return iter(["\n\n".join(tables) + "\n"])


def _as_csv(slabs: Iterable[pd.DataFrame], names: list[Any]) -> Iterator[str]:
    yield pd.DataFrame(columns=list(map(_escape_formula, names))).to_csv(index=False, lineterminator="\n")
    for slab in slabs:
        texts = {name: slab[name].map(_escape_formula) for name in slab if slab[name].dtype.kind not in "biufM"}
        yield slab.assign(**texts).reindex(columns=names).to_csv(index=False, header=False, lineterminator="\n")


def _as_json(slabs: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Format the records as one JSON array. JSON has no NaN and no infinity, so those are null."""
    yield "["
    for number, slab in enumerate(slabs):
        finite = slab.replace([np.inf, -np.inf], np.nan)
        records = finite.astype(object).where(finite.notna(), None).to_dict("records")
        if number > 0:
            yield ",\n "
        yield ",\n ".join(json.dumps(record, default=cell_text) for record in records)
    yield "]\n"


def _as_table(part: xr.Dataset, order: RowOrder) -> str:
    frame = pd.concat(order.applied(part, _USUAL_TABLE_ROWS))
    shown = aligned(
        [list(frame.columns), *frame.itertuples(index=False)], [dtype.kind in "iuf" for dtype in frame.dtypes]
    )
    hidden = 0 if order.limit else cells(part) - len(frame)
    return f"{shown}\n... and {hidden:,} more rows; query --format csv prints them all." if hidden else shown


def aligned(rows: Sequence[Sequence[Any]], to_right: Sequence[bool]) -> str:
    """Format rows as text in padded columns. `to_right` says which columns are aligned to the right."""
    texts = [[printable(cell_text(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = []
    for row in texts:
        padded = [
            text.rjust(width or 1) if is_right else text.ljust(width or 1)
            for text, width, is_right in zip(row, widths, to_right, strict=True)
        ]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def cell_text(value: Any, digits: int = 6) -> str:
    """Format one value: a float to this many digits, and a time at midnight as its date."""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 10**digits <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"
    return value.isoformat().removesuffix("T00:00:00") if hasattr(value, "isoformat") else str(value)


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before a label that a spreadsheet would otherwise run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
