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
class Order:
    sort: str | None = None
    descending: bool = False
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.descending and self.sort is None:
            raise InputError("--descending needs --sort COLUMN.")

    def applied(self, part: xr.Dataset, usual_limit: int | None = None) -> Iterator[pd.DataFrame]:
        left = self.limit or usual_limit or cells(part)
        slabs = frames(part)
        if self.sort in columns(part):
            best = [self._sorted(slab).head(left) for slab in slabs]
            slabs = iter([self._sorted(pd.concat(best))])
        for slab in slabs:
            yield slab.head(left)
            if (left := left - len(slab)) <= 0:
                return

    def _sorted(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.sort_values(self.sort, ascending=not self.descending, kind="stable")


def written(result: xr.Dataset, form: Format) -> str:
    return "".join(pieces([result], form, Order())).rstrip("\n")


def pieces(results: Sequence[xr.Dataset], form: Format, order: Order) -> Iterator[str]:
    """The text, in pieces, so that a large result is never in memory at once."""
    parts = [part for result in results for part in by_dimensions(result)]
    labels = dict.fromkeys(name for part in parts for name in columns(part) if name not in part.data_vars)
    names = list(labels | dict.fromkeys(name for part in parts for name in part.data_vars))
    if order.sort is not None:
        require_choice("column", order.sort, names)
    slabs = (slab for part in parts for slab in order.applied(part))
    if form == "csv":
        return _csv(slabs, names)
    return _json(slabs) if form == "json" else iter(["\n\n".join(_table(part, order) for part in parts) + "\n"])


def _csv(slabs: Iterable[pd.DataFrame], names: list[Any]) -> Iterator[str]:
    yield pd.DataFrame(columns=list(map(_for_spreadsheet, names))).to_csv(index=False, lineterminator="\n")
    for slab in slabs:
        texts = {name: slab[name].map(_for_spreadsheet) for name in slab if slab[name].dtype.kind not in "biufM"}
        yield slab.assign(**texts).reindex(columns=names).to_csv(index=False, header=False, lineterminator="\n")


def _json(slabs: Iterable[pd.DataFrame]) -> Iterator[str]:
    """JSON has no NaN and no infinity, so they are null."""
    yield "["
    for number, slab in enumerate(slabs):
        finite = slab.replace([np.inf, -np.inf], np.nan)
        records = finite.astype(object).where(finite.notna(), None).to_dict("records")
        yield ",\n " * (number > 0) + ",\n ".join(json.dumps(record, default=cell_text) for record in records)
    yield "]\n"


def _table(part: xr.Dataset, order: Order) -> str:
    frame = pd.concat(order.applied(part, _USUAL_TABLE_ROWS))
    shown = aligned(
        [list(frame.columns), *frame.itertuples(index=False)], [dtype.kind in "iuf" for dtype in frame.dtypes]
    )
    hidden = 0 if order.limit else cells(part) - len(frame)
    return f"{shown}\n... and {hidden:,} more rows; query --format csv prints them all." if hidden else shown


def aligned(rows: Sequence[Sequence[Any]], to_right: Sequence[bool]) -> str:
    texts = [[printable(cell_text(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    layout = "  ".join(
        f"{{:{'>' if right else '<'}{width or 1}}}" for width, right in zip(widths, to_right, strict=True)
    )
    return "\n".join(layout.format(*row).rstrip() for row in texts)


def cell_text(value: Any, digits: int = 6) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 10**digits <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"
    return value.isoformat().removesuffix("T00:00:00") if hasattr(value, "isoformat") else str(value)


def _for_spreadsheet(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
