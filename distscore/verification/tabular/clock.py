"""The columns of a table that tell time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.io.tables.table import Table
from distscore.labels import times
from distscore.labels.times import Times
from distscore.labels.usual_names import is_plain_time, usual
from distscore.verification.spec import ForecastSpec


@dataclass(frozen=True)
class Clock:
    roles: Mapping[str, str]  # the columns of "init", "lead" and "time"
    lead_units: str

    @classmethod
    def of(cls, table: Table, keys: Sequence[str], spec: ForecastSpec) -> Self:
        """A lone column of dates is the time, whatever its name."""
        roles = {role: table.column(name) for role, name in spec.roles.items() if name}
        keys = [name for name in keys if table.has(name)]
        for role in spec.roles:
            kinds = ["number"] if role == "lead" else ["number", "time"]
            free = [name for name in keys if name not in roles.values() and table.kind(name) in kinds]
            if role not in roles and (name := usual(role, free)):
                roles[role] = name
        dates = [name for name in keys if table.kind(name) == "time"]
        if len(dates) == 1 and not {"init", "time"} & set(roles):
            roles["time"] = dates[0]
        if "lead" in roles and "init" not in roles and not spec.time and is_plain_time(roles.get("time")):
            roles["init"] = roles.pop("time")
        return cls(roles, spec.lead_units or "")

    def __str__(self) -> str:
        words = {"init": "start time", "lead": "lead", "time": "valid time"}
        return "; ".join(f"{word} {self.roles[role]!r}" for role, word in words.items() if role in self.roles)

    @property
    def series(self) -> str | None:
        """The column along which scores form a time series."""
        return self.roles.get("init") or self.roles.get("time")

    @property
    def valid_columns(self) -> list[str]:
        return [self.roles["time"]] if "time" in self.roles else list(self.roles.values()) * ("init" in self.roles)

    def valid(self, labels: Mapping[str, Array]) -> Times:
        if not (columns := self.valid_columns):
            raise InputError("The table has no column of times. Name it with --time, or with --init and --lead.")
        if len(columns) == 1:
            return times.times_of(labels[columns[0]])
        start, lead = (self.roles[role] for role in ("init", "lead"))
        return times.after(labels[start], "", labels[lead], self.lead_units, f"The column {lead!r}")
