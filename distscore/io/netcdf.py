"""NetCDF files, classic or HDF5."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box, Source
from distscore.core.paths import file_system, is_remote
from distscore.io.files import Stamps
from distscore.io.stored import Store, StoredVariable, chunk_box, chunk_counts

ENGINES = {b"\x89HDF": "h5netcdf", b"CDF\x01": "scipy", b"CDF\x02": "scipy"}  # by a file's first bytes

# What the NetCDF library leaves where nothing was written. Narrower integers are spared: they reach it as data.
_DEFAULT_FILLS = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i4": -2147483647}
# NetCDF-4 stores a variable under this prefix if it has the name of a dimension but is not its coordinate.
_NON_COORDINATE_PREFIX = "_nc4_non_coord_"
_MOST_PRELOADED_LABELS = 1024


@dataclass(frozen=True)
class _File:
    """It is opened anew for each read, since a handle kept on a worker would lock the file against its owner."""

    location: str
    engine: str
    group: str

    @property
    def is_hdf5(self) -> bool:
        return self.engine == "h5netcdf"

    @contextmanager
    def dataset(self) -> Iterator[xr.Dataset]:
        """All the variables, not decoded."""
        options: dict[str, Any] = {"engine": self.engine, "group": self.group or None}
        if self.is_hdf5:
            options["phony_dims"] = "sort"
        with (
            self._path_or_stream() as source,
            xr.open_dataset(source, decode_cf=False, create_default_indexes=False, **options) as dataset,
        ):
            yield dataset

    @contextmanager
    def hdf5_array(self, name: str) -> Iterator[Any]:
        """One variable's array in h5py, which opens fifty times as fast as a `dataset`."""
        import h5py

        with self._path_or_stream() as source, h5py.File(source) as file:
            renamed = f"{self.group}/{_NON_COORDINATE_PREFIX}{name}"
            yield file[renamed if renamed in file else f"{self.group}/{name}"]

    def _path_or_stream(self) -> AbstractContextManager[Any]:
        if not is_remote(self.location):
            return nullcontext(self.location)
        system, path = file_system(self.location)
        return system.open(path)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _NetcdfValues:
    file: _File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: Box) -> Array:
        if self.file.is_hdf5 and self.dtype.kind in "iuf":
            with self.file.hdf5_array(self.name) as stored:
                if stored.shape == self.shape:  # it may be shorter than an unlimited dimension, which xarray pads
                    return np.asarray(stored[box])
        with self.file.dataset() as dataset:
            return np.array(dataset.variables[self.name][box].values)


class NetcdfStore(Store):
    def __init__(self, location: str, engine: str, group: str = "") -> None:
        self.location = location
        self._file = _File(location, engine, group)
        with self._file.dataset() as dataset:
            raw = dataset.variables
            coordinates = {name for one in raw.values() for name in str(one.attrs.get("coordinates", "")).split()}
            self.variables = {str(name): self._variable(str(name), raw[name], name in coordinates) for name in raw}

    def _variable(self, name: str, raw: xr.Variable, is_coordinate: bool) -> StoredVariable:
        attrs = dict(raw.attrs)
        default_fill = _DEFAULT_FILLS.get(raw.dtype.str[1:])
        if default_fill is not None and "missing_value" not in attrs and raw.dims != (name,):
            attrs.setdefault("_FillValue", raw.dtype.type(default_fill))
        # SciPy can map a local file into memory, but must read a remote one whole.
        is_read_whole = not self._file.is_hdf5 and is_remote(self.location)
        chunks = raw.shape if is_read_whole else raw.encoding.get("chunksizes")
        values: Source
        # Labels are nearly always wanted, and opening the file again for them takes longer than reading them.
        if raw.dims in ((), (name,)) or (is_coordinate and raw.size <= _MOST_PRELOADED_LABELS):
            values = np.array(raw.values)
        else:
            values = _NetcdfValues(self._file, name, raw.shape, raw.dtype)
        return StoredVariable(tuple(map(str, raw.dims)), attrs, values, chunks)

    def absent(self, name: str, stamps: Stamps) -> Iterator[Box]:
        variable = self.variables[name]
        shape = variable.values.shape
        if not self._file.is_hdf5 or 0 in shape:
            return
        written: set[tuple[int, ...]] = set()  # the first position of each chunk
        with self._file.hdf5_array(name) as stored:
            if variable.chunks:
                stored.id.chunk_iter(lambda chunk: written.add(chunk.chunk_offset))
            elif stored.id.get_storage_size():
                written.add((0,) * len(shape))
        chunks = variable.chunks or shape
        for index in np.ndindex(*chunk_counts(shape, chunks)):
            box = chunk_box(index, chunks, shape)
            if tuple(span.start for span in box) not in written:
                yield box
