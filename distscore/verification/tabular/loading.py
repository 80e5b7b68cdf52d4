"""Gathers a job's forecasts in one table of DuckDB's, named `forecasts`. Users' names never reach the SQL.

Its columns are k0, k1, ... for the keys; m0, m1, ... for what tells members apart; v0, v1, ... for the values, of
which a row uses `width`; `model`; and `observed`, `weight` and `member_weight`, which may be NULL.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from distscore.core.arrays import Array
from distscore.core.errors import InputError, listed, unknown
from distscore.io.tables.sql import MISSING, Database, literal
from distscore.labels.filters import Filter
from distscore.labels.matching import plain
from distscore.labels.spellings import alike, folded, warn_if_alike
from distscore.verification.tabular.layouts import Key, Source, is_typed

_TYPES = {"number": "DOUBLE", "time": "TIMESTAMP", "text": "VARCHAR"}
_MOST_TYPED_LABELS = 10_000
_MISSING = ", ".join(map(literal, MISSING))


def as_labels(column: Any) -> Array:
    """An Arrow column in NumPy, where missing text is empty."""
    return np.asarray(
        (column.fill_null("") if pa.types.is_string(column.type) else column).to_numpy(zero_copy_only=False)
    )


@dataclass
class Forecasts:
    db: Database
    keys: Sequence[Key]
    member_columns: int
    width: int
    notes: list[str] = field(default_factory=list)
    widths: set[int] = field(default_factory=set)
    unused: set[str] = field(default_factory=lambda: {"weight", "member_weight"})

    def __post_init__(self) -> None:
        keys = (f"k{at} {_TYPES[key.kind]}" for at, key in enumerate(self.keys))
        reals = (f"{name} DOUBLE" for name in (*self.values, "observed", "weight", "member_weight"))
        columns = [*keys, "model VARCHAR", *(f"{name} UBIGINT" for name in self.members), *reals, "width INTEGER"]
        self.db.execute(f"CREATE TABLE forecasts({', '.join(columns)})")

    @property
    def members(self) -> list[str]:
        return [f"m{at}" for at in range(self.member_columns)]

    @property
    def values(self) -> list[str]:
        return [f"v{at}" for at in range(self.width)]

    def name_of(self, given: str) -> str | None:
        return next((key.name for key in self.keys if folded(key.name) == folded(given)), None)

    def sql(self, names: Iterable[str]) -> list[str]:
        positions = {key.name: at for at, key in enumerate(self.keys)}
        return [f"k{positions[name]}" for name in names]

    def distinct(self, names: Sequence[str]) -> Any:
        """An Arrow table of the combinations that occur, in order."""
        query = f"SELECT DISTINCT {', '.join(self.sql(names))} FROM forecasts ORDER BY ALL"
        return self.db.sql(query).to_arrow_table().rename_columns(list(names))

    def count(self, names: Sequence[str]) -> int:
        return self._rows(f"(SELECT DISTINCT {', '.join(['1', *self.sql(names)])} FROM forecasts)")

    def add(self, source: Source) -> None:
        table, columns = source.table, source.columns
        named = {"observed": columns.observed, "weight": columns.weights, "member_weight": columns.member_weights}
        cells = {name: table.number(column) for name, column in named.items() if column}
        cells["model"] = table.text(columns.model) if columns.model else literal(source.model)
        cells |= self._draws(source) if columns.are_draws else self._cases(source)
        self.unused -= set(cells)
        cells.setdefault("member_weight", "1")
        self.widths.add(int(cells["width"]))
        condition = f"{table.text(columns.kind)} = 'sample'" if columns.kind else "true"
        selected = ", ".join(f"{cell} AS {name}" for name, cell in cells.items())
        self.db.execute(f"INSERT INTO forecasts BY NAME SELECT {selected} FROM {table.rows(self.db)} WHERE {condition}")

    def keep(self, filters: Sequence[Filter]) -> None:
        for one in filters:
            if (name := self.name_of(one.name)) is None:
                raise unknown("column to filter by:", one.name, [key.name for key in self.keys])
            labels = self.distinct([name])
            self.db.register("kept", labels.filter(one.passes(plain(as_labels(labels[0])))).rename_columns(["label"]))
            self.db.execute(f"DELETE FROM forecasts WHERE NOT EXISTS (FROM kept WHERE label = {self.sql([name])[0]})")

    def models(self) -> tuple[str, ...]:
        """Their names, in order. Rows that hold only an observation go first."""
        is_unnamed = f"model IS NULL OR (model <> '' AND lower(model) IN ({_MISSING}))"
        is_bare = " OR ".join([is_unnamed, *(f"{name} IS NULL" for name in self.members)])
        is_empty = f"coalesce({', '.join(self.values)}) IS NULL"
        [(bare,)] = self.db.execute(f"DELETE FROM forecasts WHERE {is_empty} AND ({is_bare})").fetchall()
        self.notes += [f"{bare:,} rows hold no forecast, and are passed over."] * bool(bare)
        names = [name for (name,) in self.db.sql("SELECT DISTINCT model FROM forecasts ORDER BY 1").fetchall()]
        if None in names:
            raise InputError("Some forecasts have no model's name. Fill the column in, or filter those rows out.")
        if similar := alike(names):
            raise InputError(f"The models {listed(similar)} differ only in spelling. Give each model one name.")
        if not names:
            raise InputError("No row holds a forecast. Check the filters; a hub must have the output type `sample`.")
        return tuple(names)

    def question_spellings(self) -> None:
        """A mistyped label makes a case of its own. A column of more labels than anyone typed is passed over."""
        for name in (key.name for key in self.keys if key.kind == "text"):
            if len(labels := self.distinct([name])[0]) <= _MOST_TYPED_LABELS:
                warn_if_alike(name, labels.to_pylist())

    def _cases(self, source: Source) -> dict[str, str]:
        table, columns = source.table, source.columns
        keys = {
            f"k{at}": key.cell(table) if columns.keys else "row_number() OVER ()" for at, key in enumerate(self.keys)
        }
        members = {f"m{at}": _identity(source, name) for at, name in enumerate(columns.members)}
        if columns.is_long and not members:
            members = {"m0": f"row_number() OVER () + {self._rows()}"}
        spare = dict.fromkeys(self.members, "0")
        values = {f"v{at}": table.number(name) for at, name in enumerate(columns.values)}
        return keys | spare | members | values | {"width": str(len(values))}

    def _draws(self, source: Source) -> dict[str, str]:
        names, values = (", ".join(map(cell, source.columns.values)) for cell in (literal, source.table.number))
        number = f"row_number() OVER () + {self._rows()}"
        cells = {"k0": f"unnest([{names}])", "v0": f"unnest([{values}])", "width": "1"}
        return dict.fromkeys(self.members, number) | cells

    def _rows(self, of: str = "forecasts") -> int:
        return int(self.db.sql(f"SELECT count(*) FROM {of}").fetchall()[0][0])


def _identity(source: Source, name: str) -> str:
    """Members need only be told apart within a case, and a number sorts faster than text."""
    table = source.table
    if is_typed(table, name) and table.kind(name) == "number":
        return f"CASE WHEN {table.number(name)} IS NOT NULL THEN hash({table.number(name)}) END"
    return f"nullif(nullif(hash({table.text(name)}), hash(NULL::VARCHAR)), hash('NA'))"


def spelled(names: Sequence[str], values: Sequence[Any]) -> str:
    """A case, for a message."""
    return listed(
        f"{name} = {str(value).removesuffix(' 00:00:00').removesuffix('.0')}"
        for name, value in zip(names, values, strict=True)
    )
