"""Opens the variables of one input: a store, many files, or an xarray object."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import xarray as xr

from distscore.core.arrays import StoredArray, as_list
from distscore.core.errors import InputError, listed, unknown
from distscore.io.gaps import Gaps
from distscore.io.tables.parts import TableOptions
from distscore.io.variables import OpenedVariable, VariablesAt
from distscore.labels.roles import ArrayRoles
from distscore.verification.arguments import source
from distscore.verification.spec import ForecastSpec, InputSpec

_KEYS_OF_TABLES = ("value", "members", "member_column", "draws", "ignore", *TableOptions._fields)


@dataclass(frozen=True, eq=False)
class OpenedArray:
    name: str  # among the plan's inputs
    described: ArrayRoles
    chunks: Any  # as they are stored; None if the values lie in one run
    gaps: Gaps | None = None

    @property
    def direct(self) -> Any:
        """The values, without a cache, for work that reads each of them once."""
        values = self.described.array.data
        return values.source if isinstance(values, StoredArray) else values


@dataclass(eq=False)
class ArrayInput(ABC):
    spec: InputSpec
    role: str

    def __post_init__(self) -> None:
        if stray := [key for key in _KEYS_OF_TABLES if getattr(self.spec, key, None) not in (None, False)]:
            raise InputError(f"{self.spec.path} is not a table, so {stray[0]} does not apply to it.")

    @abstractmethod
    def has(self, variable: str) -> bool: ...

    @abstractmethod
    def only_variable(self, besides: Sequence[str | None]) -> str:
        """The one that holds data. Raises if there are several."""

    @abstractmethod
    def _read(self, name: str, variable: str) -> OpenedVariable:
        """`name` is the variable's among the plan's inputs."""

    def forecast(self, variable: str) -> OpenedArray:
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
    ) -> OpenedArray:
        name, title = f"{self.role} {variable}".strip(), f"{variable!r} in {self.spec.path}".removeprefix("'' in ")
        array, chunks, gaps = self._read(name, variable)
        array = array.assign_attrs(units=units) if units else array
        return OpenedArray(name, ArrayRoles.of(title, array, members, roles), chunks, gaps)


@dataclass(eq=False)
class ArraysInMemory(ArrayInput):
    data: xr.DataArray | xr.Dataset

    def has(self, variable: str) -> bool:
        return variable in self.data.coords or variable in self._variables

    def only_variable(self, besides: Sequence[str | None]) -> str:
        names = [name for name in self._variables if name not in besides] or list(self._variables)
        if len(names) != 1:
            raise InputError(f"{self.spec.path} holds several variables: {listed(names)}. Name one with variable=.")
        return names[0]

    def _read(self, name: str, variable: str) -> OpenedVariable:
        if not self.has(variable):
            raise unknown(f"variable in {self.spec.path}:", variable, self._variables)
        array = self._variables[variable] if variable in self._variables else self.data.coords[variable]
        if stacked := [dim for dim in array.dims if isinstance(array.indexes.get(dim), pd.MultiIndex)]:
            raise InputError(f"In {self.spec.path}, {stacked[0]!r} is stacked. Call .unstack() first.")
        in_utc = {
            name: (labels.dims, labels.to_index().tz_convert(None))
            for name, labels in array.coords.items()
            if isinstance(labels.dtype, pd.DatetimeTZDtype)
        }
        array = array.assign_coords(in_utc).copy(deep=False, data=source(self.spec.path, array.data))
        return OpenedVariable(array, array.chunks, None)

    @property
    def _variables(self) -> dict[str, xr.DataArray]:
        if isinstance(self.data, xr.DataArray):
            return {str(self.data.name or ""): self.data}
        return {str(name): array for name, array in self.data.items()}


@dataclass(eq=False)
class StoredArrays(ArrayInput):
    variables: VariablesAt

    def has(self, variable: str) -> bool:
        return self.variables.has(variable)

    def only_variable(self, besides: Sequence[str | None]) -> str:
        return self.variables.only_variable(besides)

    def _read(self, name: str, variable: str) -> OpenedVariable:
        return self.variables.open(name, variable)
