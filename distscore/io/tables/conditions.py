"""The SQL for a filter on a table's rows."""

import re
import unicodedata
from typing import TYPE_CHECKING

from distscore.core.errors import InputError, unknown
from distscore.io.tables import sql as table_sql
from distscore.io.tables.files import NUMBER, TIME
from distscore.io.tables.sql import database, literal
from distscore.labels.filters import Filter

if TYPE_CHECKING:
    from distscore.io.tables.table import Table


def condition(table: "Table", one: Filter) -> str:
    is_range = one.operator not in ("=", "!=")
    wanted = [one.text] if is_range or one.text in table.sample(one.name) else one.labels
    pairs = _compared(table, one, wanted)
    if is_range:
        return f"{pairs[0][0]} {one.operator} {pairs[0][1]}"
    values: dict[str, list[str]] = {}
    for cell, value in pairs:
        values.setdefault(cell, []).append(value)
    among = " OR ".join(f"{cell} IN ({', '.join(own)})" for cell, own in values.items())
    return f"{'NOT ' * (one.operator == '!=')}coalesce({among}, false)"


def _compared(table: "Table", one: Filter, wanted: list[str]) -> list[tuple[str, str]]:
    """SQL for the cell, and for what it is compared with, for each wanted label."""
    name, kind, title = one.name, table.kind(one.name), f"The filter {str(one)!r}"
    if kind == "number" and all(map(NUMBER.fullmatch, wanted)):
        return [(table.number(name), table_sql.as_number(literal(text), ".", "", title)) for text in wanted]
    if kind == "time" and all(re.search(r"\d", text) for text in wanted):
        if not all(TIME.match(text) or re.fullmatch(r"\d{4}(\d{4})?", text) for text in wanted):
            raise InputError(f"{title} needs dates like 2024, 2024-03 or 2024-03-01. A range takes two filters.")
        cell = table.time(name)
        return [table_sql.within_period(cell, text, table.dates, title) for text in wanted]
    if one.operator in ("=", "!="):
        _require_present(table, name, wanted)
    elif kind != "text":
        raise InputError(f"{title} compares a column of {kind}s with something else.")
    return [(table.text(name), table_sql.as_text(literal(text))) for text in wanted]


def _require_present(table: "Table", name: str, labels: list[str]) -> None:
    """A misspelt label would otherwise filter the wrong rows in silence."""
    if unseen := {unicodedata.normalize("NFC", label) for label in labels} - set(table.sample(name)):
        with database() as db:
            found = db.sql(f"SELECT DISTINCT {table.text(name)} FROM {table.head.file.rows(db)} ORDER BY 1").fetchall()
        known = [label for (label,) in found if label is not None]
        if absent := sorted(unseen - set(known)):
            raise unknown(f"{table.column(name)!r} in {table.location}:", absent[0], known)
