"""Opens a job's inputs, and keeps track of the files behind them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, TypeAlias

import numpy as np
import xarray as xr

from distscore.core.errors import RunError
from distscore.core.paths import OutputGuard
from distscore.io import files
from distscore.io.files import Piece, Stamps
from distscore.io.gaps import Gaps, missing_chunk_error
from distscore.io.labelled import CoordinateDecoder, coordinates_of, labelled_source, title_of
from distscore.io.mosaic import combine_files
from distscore.io.stored import Store

MissingChunks: TypeAlias = Literal["error", "fill"]


@dataclass(frozen=True)
class _WatchedPlace:
    """A file or folder, and the stamps that the files read there had when it was opened."""

    location: str
    stamps: Stamps
    look_again: Callable[[], Stamps]

    def has_changed(self) -> bool:
        try:
            return self.look_again() != self.stamps
        except FileNotFoundError:
            return True


@dataclass(frozen=True)
class _WatchedInput:
    location: str  # from which its files are named in its identity
    places: Sequence[_WatchedPlace]

    @cached_property
    def stamps(self) -> Stamps:
        return {file: stamp for place in self.places for file, stamp in place.stamps.items()}


class Catalog:
    """The inputs of one job, each under a `role` that names it in the result.

    An array from here holds a `StoredArray`, so none of its values has been read.
    """

    def __init__(self, output: str | None = None) -> None:
        self._guard = OutputGuard(output) if output else None
        self._inputs: dict[str, _WatchedInput] = {}

    def array(self, role: str, store: Store, name: str, missing_chunks: MissingChunks = "error") -> xr.DataArray:
        """A variable with its coordinates."""
        place = self._watch_variable(store, name, missing_chunks)
        self._inputs[role] = _WatchedInput(store.location, [place])
        return labelled_source(store, name, CoordinateDecoder()).to_xarray()

    def array_with_gaps(self, role: str, store: Store, name: str) -> tuple[xr.DataArray, Gaps | None]:
        """Like `array`, but absent chunks that read as NaN are the caller's to judge: they may be a land mask."""
        array = self.array(role, store, name, "fill")
        absent = list(store.absent(name, self._inputs[role].stamps))
        if not absent:
            return array, None
        title = title_of(store, name)
        first_value = array.data[tuple(slice(span.start, span.start + 1) for span in absent[0])]
        if first_value.dtype.kind != "f" or not np.isnan(first_value).all():
            raise missing_chunk_error(title, absent[0])
        return array, Gaps.of(title, array.shape, store.variables[name].chunks or array.shape, absent)

    def mosaic(
        self, role: str, stores: Sequence[Store], name: str, missing_chunks: MissingChunks = "error"
    ) -> xr.DataArray:
        """A variable that is split over several stores, each of which is placed by its labels."""
        locations = [store.location for store in stores]
        places = [self._watch_variable(store, name, missing_chunks) for store in stores]
        self._inputs[role] = _WatchedInput(_common_folder(locations), places)
        decoder = CoordinateDecoder()
        return combine_files([labelled_source(store, name, decoder) for store in stores], locations).to_xarray()

    def watch(self, role: str, location: str, look: Callable[[], Stamps]) -> Stamps:
        """Make the files that `look` finds at a place part of the job's identity."""
        place = self._watch(location, look)
        self._inputs[role] = _WatchedInput(location, [place])
        return place.stamps

    def watch_place(self, role: str, location: str) -> None:
        """`watch` one file, or all the files in a folder."""
        self.watch(role, location, lambda: files.stamps_under(location) or {location: files.stamp_of(location)})

    def watch_files(self, role: str, locations: Sequence[str]) -> None:
        """`watch` files that were picked from a folder, in which the output may lie too."""

        def look() -> Stamps:
            return {location: files.stamp_of(location) for location in locations}

        for location in locations:
            self._require_apart(location)
        folder = _common_folder(locations)
        self._inputs[role] = _WatchedInput(folder, [_WatchedPlace(folder, look(), look)])

    def files(self) -> list[Stamps]:
        """The files of each input."""
        return [entry.stamps for entry in self._inputs.values()]

    def identities(self, mapper: Callable[[Callable[[Piece], bytes], Sequence[Piece]], list[bytes]]) -> dict[str, str]:
        """A digest of each input's content, by role. `mapper` is a `map` that may run on workers."""
        pieces = list(dict.fromkeys(piece for entry in self._inputs.values() for piece in files.pieces(entry.stamps)))
        pieces.reverse()  # so that the system still has the first files in its cache when the work begins
        digests = dict(zip(pieces, mapper(Piece.digest, pieces), strict=True))
        return {role: files.identity(entry.location, entry.stamps, digests) for role, entry in self._inputs.items()}

    def stamp_digest(self) -> str:
        """A digest, found without reading the files, that changes when any of them is written to."""
        return files.stamp_digest(self.files())

    def require_unchanged(self) -> None:
        """Raise if a file has changed since it was opened."""
        for entry in self._inputs.values():
            for place in entry.places:
                if place.has_changed():
                    raise RunError(
                        f"{place.location} changed while the job was running. Run it again once that is over."
                    )

    def _watch_variable(self, store: Store, name: str, missing_chunks: MissingChunks) -> _WatchedPlace:
        names = [name, *coordinates_of(store, name)]
        place = self._watch(store.location, partial(store.stamps, names))
        if missing_chunks == "error":
            box = next(store.absent(name, place.stamps), None)
            if box is not None:
                raise missing_chunk_error(title_of(store, name), box)
        return place

    def _watch(self, location: str, look: Callable[[], Stamps]) -> _WatchedPlace:
        place = _WatchedPlace(location, look(), look)
        self._require_apart(location, place.stamps)
        return place

    def _require_apart(self, location: str, within: Iterable[str] = ()) -> None:
        if self._guard is not None:
            self._guard.require_apart(location, within)


def _common_folder(locations: Sequence[str]) -> str:
    """Unlike `os.path.commonpath`, this keeps the two slashes of a URL."""
    folders = [location.split("/")[:-1] for location in locations]
    return "/".join(os.path.commonprefix(folders))  # noqa: RUF071
