"""Reads a table as a sample set.

A table cannot be read from the middle. So each process that needs it streams it once into a temporary file of numbers,
from which units then read their rows. Tasks carry only the recipe.
"""

import tempfile
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr
from cachetools import LRUCache, cached

from distscore.core.arrays import Array, Box, StoredArray
from distscore.core.errors import InputError
from distscore.io.labelled import BLOCK_BYTES
from distscore.io.stored import chunk_lengths
from distscore.io.tables.sql import database
from distscore.io.tables.table import Table
from distscore.labels.matching import plain
from distscore.labels.spellings import folded

_BATCH_VALUES = 2**20
_SPOOLS_KEPT = 4
_MAPPING = threading.Lock()

Part: TypeAlias = Literal["points", "weights", "labels"]


@dataclass(frozen=True)
class Spooled:
    """With `by_label`, each label's rows are a set, and rows of weight 0 pad the shorter sets."""

    open_table: Callable[[], Table]
    columns: tuple[str, ...]
    weights: str | None
    label: str | None
    by_label: bool
    are_categories: bool
    reading: str = field(default_factory=lambda: uuid.uuid4().hex)  # a later run must not see this one's file

    @property
    def names(self) -> Array:
        """The distinct labels, in order."""
        return _spool(self).names

    def array(self, part: Part) -> xr.DataArray:
        """Labels are positions among the `names`."""
        spool, coords = _spool(self), dict[str, Any]()
        sizes = {"sample": spool.rows}
        if self.by_label:
            coords[str(self.label)] = spool.names
            sizes = {str(self.label): len(spool.names), "sample": int(spool.sets[1].max())}
        if part == "points":
            sizes["feature"], coords["feature"] = len(self.columns), list(map(folded, self.columns))
        source = _Source(self, part, tuple(sizes.values()))
        rows = max(1, BLOCK_BYTES // (8 * len(self.columns)))
        chunks = {"sample": rows, "feature": len(self.columns)}
        blocks = [chunks.get(dim, max(1, rows // sizes["sample"])) for dim in sizes]
        lengths = chunk_lengths(source.shape, tuple(blocks))
        return xr.DataArray(StoredArray(source, lengths), coords, list(sizes))


@dataclass(frozen=True)
class _Source:
    spooled: Spooled
    part: Part
    shape: tuple[int, ...]
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(float))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, box: Box) -> Array:
        spool = _spool(self.spooled)
        columns: Any = {"points": box[-1], "weights": -2, "labels": -1}[self.part]
        cells = (spool.cells()[:, :-2] if self.part == "points" else spool.cells())[:, columns]
        if not self.spooled.by_label:
            return spool.ranks[cells[box[0]].astype(int)] if self.part == "labels" else np.array(cells[box[0]])
        order, counts = spool.sets
        ranks = np.arange(self.shape[1])[box[1]]
        is_row = ranks < counts[box[0], None]
        values = np.zeros(is_row.shape + cells.shape[1:])
        values[is_row] = cells[order[((counts.cumsum() - counts)[box[0], None] + ranks)[is_row]]]
        return values


class _Spool:
    """A row of the file holds the features, the weight, and a number for the label in order of first sight."""

    def __init__(self, spooled: Spooled) -> None:
        self._file, self._width, self.rows = tempfile.TemporaryFile(), len(spooled.columns) + 2, 0  # noqa: SIM115
        self._seen: dict[Any, int] = {}
        table, label = spooled.open_table(), spooled.label
        weight = table.number(spooled.weights) if spooled.weights else "1"
        name = "0" if label is None else table.number(label) if table.kind(label) == "number" else table.text(label)
        features = map(table.category if spooled.are_categories else table.number, spooled.columns)
        cells = (f"{cell} AS v{at}" for at, cell in enumerate([*features, weight, name]))
        with database() as db:
            rows = db.sql(f"SELECT {', '.join(cells)} FROM {table.rows(db)}")
            for batch in rows.to_arrow_reader(max(2048, _BATCH_VALUES // self._width)):
                if batch.columns[-1].null_count:
                    raise InputError(f"Some rows of {table.location} have no {label!r}. Label them, or filter them.")
                self._append(batch.columns[:-1], batch.columns[-1].dictionary_encode())
        if not self.rows:
            raise table.no_rows()
        self._file.flush()
        names, ranks = np.unique(list(self._seen), return_inverse=True)
        self.names, self.ranks = plain(names), ranks.astype(float)

    def cells(self) -> Array:
        """Mapped afresh for each read, so that what was read does not stay in the process's memory."""
        with _MAPPING:  # np.memmap moves the file's position
            return np.memmap(self._file, float, "r", shape=(self.rows, self._width))

    @cached_property
    def sets(self) -> tuple[Array, Array]:
        """The rows in order of label, and how many each label has."""
        labels = self.ranks[self.cells()[:, -1].astype(int)].astype(int)
        return labels.argsort(kind="stable"), np.bincount(labels)

    def _append(self, numbers: list[Any], labels: Any) -> None:
        codes = np.array(
            [self._seen.setdefault(name, len(self._seen)) for name in labels.dictionary.to_pylist()], float
        )
        columns = [column.to_numpy(zero_copy_only=False) for column in numbers]
        self._file.write(np.column_stack([*columns, codes[labels.indices.to_numpy()]]).data)
        self.rows += len(labels)


@cached(LRUCache(_SPOOLS_KEPT), key=lambda spooled: spooled.reading, condition=threading.Condition())
def _spool(spooled: Spooled) -> _Spool:
    return _Spool(spooled)
