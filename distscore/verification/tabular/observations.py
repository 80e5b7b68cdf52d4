"""Joins observations from a table of their own to the forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from distscore.core.errors import InputError, listed
from distscore.io.tables.sql import literal
from distscore.io.tables.table import Table
from distscore.labels import times
from distscore.labels.spellings import folded
from distscore.labels.usual_names import usual
from distscore.verification.periods import matching_notes
from distscore.verification.tabular.clock import Clock
from distscore.verification.tabular.layouts import ROW, Key
from distscore.verification.tabular.loading import Forecasts, as_labels, spelled

_REVISION = "as_of"  # of a hub's data, of which the latest counts


@dataclass(frozen=True)
class Observations:
    table: Table
    values: tuple[str, ...]  # several if a single row holds one for each quantity
    time: str | None
    weights: str | None
    quantity: str | None = None  # the column that names each quantity, for a forecast of draws

    @classmethod
    def of(cls, table: Table, keys: Sequence[str], value: str | None, time: str | None, weights: str | None) -> Self:
        others = [name for name in table.columns if folded(name) not in map(folded, [*keys, weights or ""])]
        dates = [name for name in table.columns if table.kind(name) == "time" and folded(name) != _REVISION]
        time = table.column(time) if time else usual("time", table.columns) or (dates[0] if len(dates) == 1 else None)
        value = value or usual("observed", others) or usual("value", others)
        numbers = [
            name for name in others if name != time and table.kind(name) == "number" and not table.is_index(name)
        ]
        if value is None and len(numbers) != 1:
            raise InputError(
                f"Name the observations' column with --observed. {table.location} has: {listed(table.columns)}."
            )
        return cls(table, (table.column(value or numbers[0]),), time, weights)

    @classmethod
    def of_draws(cls, table: Table, columns: Sequence[str], value: str | None) -> Self:
        """One row with the forecast's columns; or a row for each of them, with its name."""
        if shared := tuple(name for name in columns if table.has(name)):
            return cls(table, shared, None, None)
        naming = [name for name in table.columns if set(table.sample(name)) & set(columns)]
        if not naming:
            raise InputError(f"{table.location} names none of the forecast's columns ({listed(columns, 5)}).")
        return cls(table, cls.of(table, naming[:1], value, None, None).values, None, None, naming[0])

    def __str__(self) -> str:
        return f"{self.table.location}: observed {listed(map(repr, self.values), 3)}" + f"; time {self.time!r}" * bool(
            self.time
        )

    def join(self, forecasts: Forecasts, clock: Clock, by: Sequence[str], *, are_draws: bool) -> None:
        """By the columns that the two share, and by the valid time unless the observations have leads too."""
        by_time = bool(self.time and clock.valid_columns) and not self.table.has(clock.roles.get("lead", "\0"))
        timing = list(clock.roles.values()) if by_time else []
        shared = [key for key in forecasts.keys if self.table.has(key.name) or are_draws or key == ROW]
        shared = [key for key in shared if key.name not in timing]
        names = [key.name for key in shared]
        self._require_no_stray(forecasts, [*names, *(timing or clock.roles.values() if self.time else ())], by)
        self._load(forecasts, shared, by_time, are_draws)
        conditions = [f"forecasts.{column} = observations.{column}" for column in forecasts.sql(names)]
        if by_time:
            self._match_times(forecasts, clock)
            conditions += [
                f"forecasts.{column} = observations.{column}" for column in forecasts.sql(clock.valid_columns)
            ]
        replaced = "observations.observed AS observed" + ", observations.weight AS weight" * bool(self.weights)
        forecasts.unused -= {"weight"} if self.weights else set()
        forecasts.db.execute(
            f"""CREATE OR REPLACE TABLE forecasts AS SELECT forecasts.* REPLACE ({replaced})
                FROM forecasts LEFT JOIN observations ON {" AND ".join(conditions) or "true"}"""
        )

    def _require_no_stray(self, forecasts: Forecasts, joined: list[str], by: Sequence[str]) -> None:
        """A column may be absent from the observations if it follows from the others, or the means keep it apart."""
        known = list(dict.fromkeys([*joined, *filter(None, map(forecasts.name_of, by))]))
        for name in (key.name for key in forecasts.keys if key.name not in known):
            if forecasts.count([*known, name]) > forecasts.count(known):
                raise InputError(
                    f"The forecasts differ by {name!r}, which {self.table.location} lacks: it has "
                    f"{listed(self.table.columns)}. Rename its column, or score each against the same values with --by."
                )

    def _load(self, forecasts: Forecasts, shared: Sequence[Key], by_time: bool, are_draws: bool) -> None:
        table, names = self.table, [key.name for key in shared]
        if are_draws and self.quantity is None:
            keys = {"k0": f"unnest([{', '.join(map(literal, self.values))}])"}
        elif shared == [ROW] and not table.has(ROW.name):
            keys = {"k0": "row_number() OVER ()"}
            [(rows,)] = forecasts.db.sql(f"SELECT count(*) FROM {table.rows(forecasts.db)}").fetchall()
            if rows != forecasts.count(names):
                raise InputError(f"{table.location} has {rows:,} rows, and the forecast {forecasts.count(names):,}.")
        else:
            keys = dict(zip(forecasts.sql(names), (key.cell(table, self.quantity) for key in shared), strict=True))
        if by_time and self.time:
            keys["moment"] = (table.time if table.kind(self.time) == "time" else table.number)(self.time)
            names.append(self.time)
        cells = {**keys, "observed": f"unnest([{', '.join(map(table.number, self.values))}])"}
        cells |= {"weight": table.number(self.weights) if self.weights else "NULL"}
        cells |= {"revision": table.time(_REVISION) if table.has(_REVISION) else "0"}
        conditions = ["observed IS NOT NULL"]
        if table.has("output_type_id"):  # a hub's oracle also has a row for each category and each point of a CDF
            cells["part"] = table.text("output_type_id")
            conditions.append("coalesce(part, 'NA') = 'NA'")
        selected = ", ".join(f"{cell} AS {name}" for name, cell in cells.items())
        forecasts.db.execute(
            f"""CREATE TABLE observations AS
                SELECT {", ".join(["0 AS every", *keys])}, min(observed) AS observed, max(observed) AS other,
                       max(weight) AS weight
                FROM (FROM (SELECT {selected} FROM {table.rows(forecasts.db)}) WHERE {" AND ".join(conditions)}
                      QUALIFY revision IS NOT DISTINCT FROM max(revision) OVER (PARTITION BY {", ".join(keys) or "0"}))
                GROUP BY ALL"""
        )
        conflicts = forecasts.db.sql("FROM observations WHERE observed < other ORDER BY ALL LIMIT 1").fetchall()
        for _, *labels, low, high, _ in conflicts:
            raise InputError(
                f"{table.location} has duplicate rows for {spelled(names, labels) or 'the one case'}, with the values "
                f"{low:g} and {high:g}. Remove one, or give the forecasts the column that tells them apart."
            )

    def _match_times(self, forecasts: Forecasts, clock: Clock) -> None:
        """Give the observations the forecasts' own columns of time."""
        db, wanted = forecasts.db, forecasts.distinct(clock.valid_columns)
        distinct = db.sql("SELECT DISTINCT moment FROM observations WHERE moment IS NOT NULL ORDER BY 1")
        if not len(moments := distinct.to_arrow_table()[0]):
            raise InputError(f"{self.table.location} holds no observation.")
        valid = clock.valid({name: as_labels(wanted[name]) for name in wanted.column_names})
        own = times.times_of(as_labels(moments))
        found, grain = times.matched(valid, own, self.table.location)
        if (found < 0).all():
            raise InputError(
                f"There is no overlap in time: the forecasts cover {valid}, and {self.table.location} {own}."
            )
        forecasts.notes += matching_notes(clock.roles, grain)
        matches = wanted.rename_columns(forecasts.sql(clock.valid_columns))
        db.register("matches", matches.append_column("moment", moments.take(pa.array(found, mask=found < 0))))
        db.execute("CREATE OR REPLACE TABLE observations AS FROM observations JOIN matches USING (moment)")
