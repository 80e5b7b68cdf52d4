"""Opens the variables of a job's stores, whether each is one file or many."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from distscore.core.arrays import Source, as_list
from distscore.core.errors import InputError
from distscore.io.catalog import Catalog
from distscore.io.gaps import Gaps
from distscore.io.variables import VariablesAt
from distscore.labels.roles import ArrayRoles
from distscore.spec import TABLE_OPTIONS
from distscore.verification.spec import ForecastSpec, InputSpec

_KEYS_OF_TABLES = ("value", "members", "member_column", "draws", "ignore", *TABLE_OPTIONS)


@dataclass(frozen=True, eq=False)
class Opened:
    name: str  # among the plan's inputs
    described: ArrayRoles
    chunks: Any  # as they are stored; None if the values lie in one run
    gaps: Gaps | None = None

    @property
    def direct(self) -> Source:
        source: Source = self.described.array.data.source
        return source


@dataclass(eq=False)
class Stores:
    """The files behind one input."""

    spec: InputSpec
    role: str
    catalog: Catalog
    _variables: VariablesAt = field(init=False)

    def __post_init__(self) -> None:
        if stray := [key for key in _KEYS_OF_TABLES if getattr(self.spec, key, None) not in (None, False)]:
            raise InputError(f"{self.spec.path} is not a table, so {stray[0]} does not apply to it.")
        self._variables = VariablesAt(self.spec.path, self.catalog, self.spec.missing_chunks)

    def has(self, variable: str) -> bool:
        return self._variables.has(variable)

    def only_variable(self, besides: Sequence[str | None]) -> str:
        return self._variables.only_variable(besides)

    def forecast(self, variable: str) -> Opened:
        spec = self.spec
        assert isinstance(spec, ForecastSpec)
        opened = self.opened(variable, as_list(spec.member_dim) or None, spec.roles, spec.units)
        if spec.lead_units:
            if "lead" not in opened.described.roles:
                raise InputError(
                    f"{opened.described.title} has no lead to be in {spec.lead_units}. Name it with --lead."
                )
            array, lead = opened.described.array, opened.described.roles["lead"]
            array = array.assign_coords({lead: array[lead].variable.to_base_variable().copy()})
            array[lead].attrs["units"] = spec.lead_units
            return replace(opened, described=replace(opened.described, array=array))
        return opened

    def opened(
        self, variable: str, members: Sequence[str] | None = (), roles: Any = None, units: str | None = None
    ) -> Opened:
        name, title = f"{self.role} {variable}".strip(), f"{variable!r} in {self.spec.path}".removeprefix("'' in ")
        array, chunks, gaps = self._variables.open(name, variable)
        array = array.assign_attrs(units=units) if units else array
        return Opened(name, ArrayRoles.of(title, array, members, roles), chunks, gaps)
