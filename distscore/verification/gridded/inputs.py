"""Opens the variables of a job's stores, whether each is one file or many."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import xarray as xr

from distscore.core.arrays import Source, as_list
from distscore.core.blocks import store_behind
from distscore.core.errors import InputError, listed, unknown
from distscore.io import mosaic
from distscore.io.catalog import Catalog
from distscore.io.formats import open_store
from distscore.io.gaps import Gaps
from distscore.io.labelled import chosen, data_variables
from distscore.io.stored import Store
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
        source = store_behind(self.described.array.data)
        assert source is not None
        return source


@dataclass(eq=False)
class Stores:
    """The files behind one input."""

    spec: InputSpec
    role: str
    catalog: Catalog
    _groups: dict[str, list[Store]] = field(default_factory=dict)
    _named: str | None = None  # by the path itself, which may end in an array of a larger store

    def __post_init__(self) -> None:
        if stray := [key for key in _KEYS_OF_TABLES if getattr(self.spec, key, None) not in (None, False)]:
            raise InputError(f"{self.spec.path} is not a table, so {stray[0]} does not apply to it.")

    def has(self, variable: str) -> bool:
        is_there = any(variable.rpartition("/")[2] in store.variables for store in self._stores(variable))
        return is_there and not self._named

    def only_variable(self, besides: Sequence[str | None]) -> str:
        names = {chosen(store, self._named, tuple(besides)) for store in self._stores("")}
        if len(names) > 1:
            raise InputError(
                f"{self.spec.path} holds several variables: {listed(sorted(names))}. Name one with --variable."
            )
        return names.pop()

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
        array, chunks, gaps = self._array(name, variable)
        array = array.assign_attrs(units=units) if units else array
        return Opened(name, ArrayRoles.of(title, array, members, roles), chunks, gaps)

    def _stores(self, variable: str) -> list[Store]:
        group = variable.rpartition("/")[0]
        if group not in self._groups:
            opened = [
                open_store(location, variable if group else None) for location in mosaic.locations(self.spec.path)
            ]
            self._groups[group], self._named = [store for store, _ in opened], None if group else opened[0][1]
        return self._groups[group]

    def _array(self, role: str, variable: str) -> tuple[xr.DataArray, Any, Gaps | None]:
        stores, name = self._stores(variable), variable.rpartition("/")[2]
        if len(stores) > 1:
            if not (holding := [store for store in stores if name in store.variables]):
                raise unknown(f"variable in {self.spec.path}:", name, data_variables(stores[0]))
            stores = holding
        if len(stores) > 1:
            missing = self.spec.missing_chunks
            parts = [self.catalog.array(f"{role} {at}", store, name, missing) for at, store in enumerate(stores)]
            array = mosaic.combined(parts, [store.location for store in stores])
            return array, array.chunks, None
        [store], gaps = stores, None
        from dask.array.core import normalize_chunks

        name = chosen(store, name)
        if self.spec.missing_chunks == "fill":
            array = self.catalog.array(role, store, name, "fill")
        else:
            array, gaps = self.catalog.array_with_gaps(role, store, name)
        chunks = store.variables[name].chunks
        return array, chunks and normalize_chunks(chunks, array.shape), gaps
