"""Says what each column of a forecast's table is: wide, long, or with a row for each draw."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from distscore.core.arrays import as_list
from distscore.core.errors import InputError, listed
from distscore.io.tables.reader import Kind
from distscore.io.tables.table import Table
from distscore.labels.spellings import folded
from distscore.labels.usual_names import usual
from distscore.verification.spec import ForecastSpec

QUANTITY = "quantity"  # the key that the columns of draws become
ROW = "row"  # and that of a table which has no other

_QUANTILE = re.compile(r"(q|p|quantile|percentile)[_.]?\d")


@dataclass(frozen=True)
class Columns:
    """Those that identify a case are the `keys`: all that have no other part to play."""

    keys: tuple[str, ...]
    values: tuple[str, ...]
    members: tuple[str, ...] = ()
    model: str | None = None
    observed: str | None = None
    weights: str | None = None
    member_weights: str | None = None
    kind: str | None = None  # a hub's output type
    is_long: bool = False
    are_draws: bool = False

    @property
    def is_wide(self) -> bool:
        return not (self.is_long or self.are_draws)

    @property
    def width(self) -> int:
        """How many members one row holds."""
        return len(self.values) if self.is_wide else 1

    def __str__(self) -> str:
        if self.are_draws:
            return f"a row for each draw of {len(self.values):,} quantities ({listed(self.values, 3)})"
        parts = [f"{len(self.values):,} members in columns ({listed(self.values, 3)})"]
        if self.is_long:
            parts = [f"values in {self.values[0]!r}", f"members by {listed(map(repr, self.members)) or 'row'}"]
        parts += [
            f"{word} {name!r}" for word, name in {"models by": self.model, "observed": self.observed}.items() if name
        ]
        return "; ".join([*parts, f"cases by {listed(map(repr, self.keys)) or 'row'}"])


def columns_of(table: Table, spec: ForecastSpec, weights: str | None, *, has_observed: bool) -> Columns:
    """`has_observed` is whether the table is to hold the observations too."""
    if spec.variable or spec.member_dim:
        raise InputError(f"{table.location} is a table. Use --members, or --value and --member-column.")
    ignored = set(table.matching(spec.ignore or ()))
    free = [name for name in table.columns if name not in ignored]
    observed = _named(table, spec.observed, "observed", free) if has_observed else usual("observed", free)
    if has_observed and observed is None and not spec.draws:
        raise InputError(
            f"There is no observation. Give its table, or name its column with --observed. {table.location} has: "
            f"{listed(table.columns)}."
        )
    model, member_weights = _named(table, spec.model, "model", free), _named(table, spec.member_weights)
    weights = table.column(weights) if weights and (has_observed or table.has(weights)) else None
    layout = _layout(table, spec, [name for name in free if name not in (observed, model, weights, member_weights)])
    observed = observed if has_observed else None
    return replace(layout, model=model, observed=observed, weights=weights, member_weights=member_weights)


def _layout(table: Table, spec: ForecastSpec, free: Sequence[str]) -> Columns:
    if spec.draws:
        return Columns((QUANTITY,), tuple(table.matching(as_list(spec.members)) or free), are_draws=True)
    if spec.members and (spec.value or spec.member_column):
        raise InputError("--members is for a wide table, and --value and --member-column for a long one. Use one way.")
    value = None if spec.members else _named(table, spec.value, "value", free)
    members = [*map(table.column, as_list(spec.member_column))] or _usual_members(free)
    if value and (spec.value or members or not _family(table, free)):
        keys = tuple(name for name in free if name not in (value, *members))
        if table.has("output_type") and list(map(folded, members)) == ["output_type_id"]:
            only = table.column("output_type")  # a hub's other rows are quantiles and the like
            return Columns(tuple(name for name in keys if name != only), (value,), (*members,), is_long=True, kind=only)
        return Columns(keys, (value,), tuple(members), is_long=True)
    values = dict.fromkeys(_wide_members(table, spec, free))
    return Columns(tuple(name for name in free if name not in values), tuple(values))


def key_kinds(
    forecasts: Sequence[tuple[Table, Columns]], others: Sequence[Table], numeric: Sequence[str]
) -> dict[str, Kind]:
    """Labels are text, so that 01 stays so, unless they are measurements or the `numeric` columns."""
    first, keys = forecasts[0][0], forecasts[0][1].keys
    for table, columns in forecasts:
        if odd := set(map(folded, columns.keys)) ^ set(map(folded, keys)):
            raise InputError(
                f"{first.location} and {table.location} identify their cases by different columns: only one has "
                f"{listed(sorted(odd))}. If that does not identify a case, name it with --ignore."
            )
    tables = [*(table for table, columns in forecasts if not columns.are_draws), *others]
    return {name: _kind(name, [table for table in tables if table.has(name)], name in numeric) for name in keys}


def _kind(name: str, tables: Sequence[Table], is_numeric: bool) -> Kind:
    kinds = {table.kind(name) for table in tables if table.sample(name)}
    if kinds != {"number"}:
        return "time" if "time" in kinds else "duration" if kinds == {"duration"} else "text"
    are_measured = any(not cell.lstrip("-").isdecimal() for table in tables for cell in table.sample(name))
    return "number" if is_numeric or are_measured or all(table.is_typed(name) for table in tables) else "text"


def _named(table: Table, given: str | None, role: str = "", among: Sequence[str] = ()) -> str | None:
    return table.column(given) if given else usual(role, among) if role else None


def _usual_members(names: Sequence[str]) -> list[str]:
    chain, draw = ([name for name in names if folded(name).lstrip(".") == word] for word in ("chain", "draw"))
    return chain + draw if chain and draw else [name for name in [usual("member", names)] if name]


def _stem(name: str) -> str | None:
    """What the names of numbered columns share."""
    return re.sub(r"\d+", "#", folded(name)) if re.search(r"\d", name) else None


def _family(table: Table, names: Sequence[str]) -> list[str]:
    """The numbered columns, if there is one set of them."""
    stems = Counter(_stem(name) for name in names if _stem(name) and table.kind(name) == "number")
    several = [stem for stem, count in stems.items() if count > 1]
    return [name for name in names if _stem(name) == several[0]] if len(several) == 1 else []


def _wide_members(table: Table, spec: ForecastSpec, free: Sequence[str]) -> list[str]:
    """A pattern such as m* may also catch `month` or `mean`, which must not pass for members."""
    if not spec.members:
        if (members := _family(table, free)) and not _QUANTILE.match(folded(members[0])):
            return members
        raise InputError(
            f"Which columns of {table.location} hold the forecast? Use --members 'm*' for a wide table, --value and "
            f"--member-column for a long one, or --draws for a row for each draw. It has: {listed(table.columns)}."
        )
    patterns = as_list(spec.members)
    available, named = set(free), set(map(folded, patterns))
    members = [name for name in table.matching(patterns) if name in available]
    caught = [name for name in members if folded(name) not in named]
    are_numbered = bool(_family(table, caught))
    strays = [name for name in caught if table.kind(name) != "number" or (are_numbered and not _stem(name))]
    if strays or not members:
        raise InputError(
            f"In {table.location}, {listed(patterns)} takes in {listed(map(repr, strays)) or 'no free column'}. "
            "Narrow the pattern, as in 'm[0-9]*', or list the columns that are members by name."
        )
    return members
