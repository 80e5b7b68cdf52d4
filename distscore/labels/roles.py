"""Recognises what the dimensions of a forecast or an observation stand for, by their names and CF attributes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import xarray as xr

from distscore.core.arrays import Array
from distscore.core.dimensions import unnamed_dims
from distscore.core.errors import InputError, listed, require_choice
from distscore.labels import times
from distscore.labels.times import Times
from distscore.labels.usual_names import USUAL, is_plain_time, usual

_STANDARD_NAMES = {
    "member": "realization",
    "init": "forecast_reference_time",
    "lead": "forecast_period",
    "time": "time",
    "latitude": "latitude",
    "longitude": "longitude",
}
_UNITS = {"latitude": ("degrees_north", "degree_north"), "longitude": ("degrees_east", "degree_east")}
_AXES = {"member": "E", "time": "T"}
_WORDS = {"init": "start time", "lead": "lead", "time": "valid time", "latitude": "latitude", "longitude": "longitude"}


LabelKind: TypeAlias = Literal["number", "time", "duration", "text"]

_KINDS = {"init": ("number", "time"), "lead": ("number", "duration"), "time": ("number", "time")}


class Candidate(NamedTuple):
    """A coordinate or a column that may play a role. A column is a dimension of its own."""

    kind: LabelKind
    dims: tuple[str, ...]
    attrs: Mapping[str, Any] = {}


def assign_roles(candidates: Mapping[str, Candidate], given: Mapping[str, str]) -> dict[str, str]:
    """The name that plays each role. Those that are `given` come first."""
    roles = dict(given)
    for role in _WORDS:
        kinds = _KINDS.get(role, ("number",))
        free = {name: one for name, one in candidates.items() if name not in roles.values() and one.kind in kinds}
        if role not in roles and (found := _recognised(role, free)):
            roles[role] = found
    dates = [name for name, one in candidates.items() if one.kind == "time" and one.dims == (name,)]
    if len(dates) == 1 and "init" not in roles and "time" not in roles:
        roles["time"] = dates[0]
    if "lead" in roles and "init" not in roles and "time" not in given and is_plain_time(roles.get("time")):
        time, lead = (candidates[roles[role]] for role in ("time", "lead"))
        if set(time.dims).isdisjoint(lead.dims):
            roles["init"] = roles.pop("time")
    return roles


def describe_roles(roles: Mapping[str, str]) -> list[str]:
    return [f"{word} {roles[role]!r}" for role, word in _WORDS.items() if role in roles]


@dataclass(frozen=True, eq=False)
class ArrayRoles:
    """An array, and the names of the coordinates that play each role. Any of them may be a scalar."""

    title: str
    array: xr.DataArray
    members: tuple[str, ...]
    roles: Mapping[str, str]

    @classmethod
    def of(
        cls,
        title: str,
        array: xr.DataArray,
        members: Sequence[str] | None = None,
        given: Mapping[str, str | None] | None = None,
    ) -> Self:
        """`members` and `given`, which names coordinates by role, override what is recognised."""
        roles = {role: name for role, name in (given or {}).items() if name}
        for name in roles.values():
            require_choice(f"coordinate of {title}:", name, array.coords)
        for dim in members or ():
            require_choice(f"dimension of {title}:", dim, array.dims)
        members = tuple(_member_dims(title, array) if members is None else members)
        others = [str(name) for name in array.coords if name not in members]
        return cls(title, array, members, assign_roles(_candidates(array, others), roles))

    def __str__(self) -> str:
        parts = [f"{self.size} members ({listed(self.members)})"] if self.members else []
        parts += describe_roles(self.roles)
        named = {*self.members, *self.roles.values()}
        if others := [repr(dim) for dim in self.array.dims if dim not in named]:
            parts.append(f"also {listed(others)}")
        return f"{self.title}: {'; '.join(parts) or 'one value'}"

    @property
    def size(self) -> int:
        """Of the ensemble."""
        return int(np.prod([self.array.sizes[dim] for dim in self.members]))

    def dims_of(self, *roles: str) -> tuple[str, ...]:
        found = {dim for role in roles if role in self.roles for dim in self.array[self.roles[role]].dims}
        return tuple(str(dim) for dim in self.array.dims if dim in found)

    def role_of(self, dim: str) -> str | None:
        return next((role for role, name in self.roles.items() if name == dim), None)

    @property
    def valid_dims(self) -> tuple[str, ...] | None:
        """The dimensions along which the valid time varies, or None if there is no such time."""
        if self._is_start_and_lead:
            return self.dims_of("init", "lead")
        role = next((role for role in ("time", "init") if role in self.roles), None)
        return None if role is None else self.dims_of(role)

    @property
    def is_by_valid_time(self) -> bool:
        """Whether one dimension holds valid times, and not merely start times."""
        return len(self.valid_dims or ()) == 1 and bool({"time", "lead"} & set(self.roles))

    @cached_property
    def valid(self) -> Times:
        """Along `valid_dims`."""
        dims = self.valid_dims or ()
        if not self._is_start_and_lead:
            return times_along(self.array[self.roles.get("time") or self.roles["init"]].variable, dims)
        start, lead = (self.array[self.roles[role]].variable for role in ("init", "lead"))
        title = f"The lead {self.roles['lead']!r} of {self.title}"
        start_values, lead_values = (variable.set_dims(dims).values for variable in (start, lead))
        return times.after(start_values, units_of(start), lead_values, units_of(lead), title)

    @property
    def _is_start_and_lead(self) -> bool:
        """A stored valid time is used if it varies along all that start and lead do."""
        has_valid = "time" in self.roles and set(self.dims_of("init", "lead")) <= set(self.dims_of("time"))
        return "init" in self.roles and "lead" in self.roles and not has_valid


def times_along(variable: xr.Variable, dims: Sequence[str]) -> Times:
    return times.times_of(np.asarray(variable.set_dims(dims).values), units_of(variable))


def units_of(variable: Any) -> str:
    return str(variable.attrs.get("units", ""))


def _member_dims(title: str, array: xr.DataArray) -> list[str]:
    dims = [str(dim) for dim in array.dims]
    if {"chain", "draw"} <= set(dims):
        return ["chain", "draw"]
    if name := _recognised("member", _candidates(array, dims)):
        return [name]
    if dims and tuple(dims) == unnamed_dims(len(dims)):
        return dims[-1:]
    raise InputError(
        f"{title} has no dimension of members among {listed(map(repr, dims)) or 'its dimensions'}. The usual names are "
        f"{listed(USUAL['member'], 3)}; name another with member_dim (--member-dim)."
    )


def _candidates(array: xr.DataArray, names: Iterable[str]) -> dict[str, Candidate]:
    variables = {name: array.coords.variables.get(name) for name in names}
    return {
        name: Candidate("number", (name,)) if one is None else Candidate(_kind(one.values), one.dims, one.attrs)
        for name, one in variables.items()
    }


def _kind(values: Array) -> LabelKind:
    if times.is_date(values):
        return "time"
    if values.dtype.kind == "m":
        return "duration"
    return "number" if values.dtype.kind in "iuf" else "text"


def _recognised(role: str, candidates: Mapping[str, Candidate]) -> str | None:
    """A dimension comes before another coordinate, and a CF attribute before a name."""
    dimensions = [name for name, one in candidates.items() if one.dims == (name,)]
    for names in (dimensions, list(candidates)):
        for name in names:
            if _is_marked_as(role, candidates[name].attrs):
                return name
        if found := usual(role, names):
            return found
    return None


def _is_marked_as(role: str, attrs: Mapping[str, Any]) -> bool:
    has_axis = role in _AXES and attrs.get("axis") == _AXES[role]
    return has_axis or attrs.get("standard_name") == _STANDARD_NAMES[role] or attrs.get("units") in _UNITS.get(role, ())
