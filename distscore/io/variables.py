"""Opens the variables at a path, whether that is one store, a pattern of stores or a folder of NetCDF files."""

from collections.abc import Sequence
from typing import NamedTuple

import xarray as xr

from distscore.core.errors import InputError, listed, unknown
from distscore.io.catalog import Catalog, MissingChunks
from distscore.io.formats import open_store
from distscore.io.gaps import Gaps
from distscore.io.labelled import chosen, data_variables
from distscore.io.mosaic import locations
from distscore.io.stored import Store, chunk_lengths


class OpenedVariable(NamedTuple):
    array: xr.DataArray  # which holds a StoredArray
    stored_chunks: tuple[tuple[int, ...], ...] | None  # None if the values lie in one run
    gaps: Gaps | None  # absent chunks that read as NaN, which are the caller's to judge


class VariablesAt:
    """The variables at a path. "group/name" reaches into a group. Each file's header is read once for each group."""

    def __init__(self, path: str, catalog: Catalog, missing_chunks: MissingChunks = "error") -> None:
        self.path = path
        self._catalog = catalog
        self._missing_chunks = missing_chunks
        self._stores_by_group: dict[str, list[Store]] = {}
        self._name_in_path: str | None = None  # the path may end in one array of a larger store

    def has(self, variable: str) -> bool:
        """Whether any store has the variable. A path that names an array has no others to offer."""
        stores, name = self._stores_and_name(variable)
        return self._name_in_path is None and any(name in store.variables for store in stores)

    def only_variable(self, besides: Sequence[str | None] = ()) -> str:
        """The name of the one variable that holds data. Raises if there are several."""
        stores, _ = self._stores_and_name("")
        names = {chosen(store, self._name_in_path, tuple(besides)) for store in stores}
        if len(names) > 1:
            raise InputError(f"{self.path} holds several variables: {listed(sorted(names))}. Name one with --variable.")
        return names.pop()

    def open(self, role: str, variable: str) -> OpenedVariable:
        """The variable, from all the stores that hold it. `role` names it among the job's inputs."""
        stores, name = self._stores_and_name(variable)
        if len(stores) == 1:
            return self._open_one(role, stores[0], name)
        holding = [store for store in stores if name in store.variables]
        if not holding:
            raise unknown(f"variable in {self.path}:", name, data_variables(stores[0]))
        if len(holding) == 1:
            return self._open_one(role, holding[0], name)
        array = self._catalog.mosaic(role, holding, name, self._missing_chunks)
        return OpenedVariable(array, array.chunks, None)

    def _open_one(self, role: str, store: Store, name: str) -> OpenedVariable:
        name = chosen(store, name)
        if self._missing_chunks == "fill":
            array = self._catalog.array(role, store, name, "fill")
            gaps = None
        else:
            array, gaps = self._catalog.array_with_gaps(role, store, name)
        chunk_shape = store.variables[name].chunks
        return OpenedVariable(array, chunk_lengths(array.shape, chunk_shape) if chunk_shape else None, gaps)

    def _stores_and_name(self, variable: str) -> tuple[list[Store], str]:
        """The stores of the variable's group, and its name within them."""
        group, _, name = variable.rpartition("/")
        if group not in self._stores_by_group:
            opened = [open_store(location, variable if group else None) for location in locations(self.path)]
            self._stores_by_group[group] = [store for store, _ in opened]
            self._name_in_path = None if group else opened[0][1]
        return self._stores_by_group[group], name
