"""Opens a job's inputs, and keeps track of the files behind them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import xarray as xr

from distscore.core.errors import RunError
from distscore.core.paths import OutputGuard
from distscore.io import files
from distscore.io.files import Piece, Stamps
from distscore.io.gaps import Gaps, missing_chunk_error
from distscore.io.labelled import coordinates_of, labelled, title_of
from distscore.io.stored import Store

MissingChunks: TypeAlias = Literal["error", "fill"]


@dataclass(frozen=True)
class _Watched:
    location: str
    stamps: Stamps
    look_again: Callable[[], Stamps]


class Catalog:
    def __init__(self, output: str | None = None) -> None:
        self._guard = OutputGuard(output) if output else None
        self._inputs: dict[str, _Watched] = {}

    def array(self, role: str, store: Store, name: str, missing_chunks: MissingChunks = "error") -> xr.DataArray:
        """A variable with its coordinates. `role` names it among the job's inputs."""
        stamps = self._watch_variable(role, store, name)
        if missing_chunks == "error" and (box := next(store.absent(name, stamps), None)) is not None:
            raise missing_chunk_error(title_of(store, name), box)
        return labelled(store, name)

    def array_with_gaps(self, role: str, store: Store, name: str) -> tuple[xr.DataArray, Gaps | None]:
        """Like `array`, but absent chunks that read as NaN are the caller's to judge: they may be a land mask."""
        absent, array = list(store.absent(name, self._watch_variable(role, store, name))), labelled(store, name)
        if absent and not array[tuple(span.start for span in absent[0])].isnull().compute(scheduler="synchronous"):
            raise missing_chunk_error(title_of(store, name), absent[0])
        chunks = store.variables[name].chunks or array.shape
        return array, Gaps.of(title_of(store, name), array.shape, chunks, absent) if absent else None

    def _watch_variable(self, role: str, store: Store, name: str) -> Stamps:
        names = [name, *coordinates_of(store, name)]
        return self.watch(role, store.location, lambda: {k: v for n in names for k, v in store.stamps(n).items()})

    def watch(self, role: str, location: str, look: Callable[[], Stamps]) -> Stamps:
        """Make the files that `look` finds at a place part of the job's identity."""
        self._inputs[role] = _Watched(location, look(), look)
        self._require_apart(location, self._inputs[role].stamps)
        return self._inputs[role].stamps

    def watch_place(self, role: str, location: str) -> None:
        """The same for one file, or for all the files in a folder."""
        self.watch(role, location, lambda: files.stamps_under(location) or {location: files.stamp_of(location)})

    def watch_files(self, role: str, locations: Sequence[str]) -> None:
        """The same for files that were picked from a folder, in which the output may lie too."""

        def look() -> Stamps:
            return {location: files.stamp_of(location) for location in locations}

        for location in locations:
            self._require_apart(location)
        folder = "/".join(os.path.commonprefix([location.split("/")[:-1] for location in locations]))  # noqa: RUF071
        self._inputs[role] = _Watched(folder, look(), look)

    def _require_apart(self, location: str, within: Iterable[str] = ()) -> None:
        if self._guard is not None:
            self._guard.require_apart(location, within)

    def files(self) -> list[Stamps]:
        return [entry.stamps for entry in self._inputs.values()]

    def identities(self, mapper: Callable[[Callable[[Piece], bytes], Sequence[Piece]], list[bytes]]) -> dict[str, str]:
        pieces = list(dict.fromkeys(piece for entry in self._inputs.values() for piece in files.pieces(entry.stamps)))
        pieces.reverse()  # so that the system still has the first files in its cache when the work begins
        digests = dict(zip(pieces, mapper(Piece.digest, pieces), strict=True))
        return {role: files.identity(entry.location, entry.stamps, digests) for role, entry in self._inputs.items()}

    def stamp_digest(self) -> str:
        return files.stamp_digest(self.files())

    def require_unchanged(self) -> None:
        for entry in self._inputs.values():
            try:
                is_unchanged = entry.look_again() == entry.stamps
            except FileNotFoundError:
                is_unchanged = False
            if not is_unchanged:
                raise RunError(f"{entry.location} changed while the job was running. Run it again once that is over.")
