"""Tells whether files have changed: quickly from their stamps, and surely from a digest of their content."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import xxhash

from distscore.core.paths import file_system

_PIECE_BYTES = 64 * 2**20
_PIECE_FILES = 512
_READ_BYTES = 2**20
_VERSION_KEYS = ("mtime", "created", "ino", "ETag", "etag", "LastModified", "last_modified", "generation")


class Stamp(NamedTuple):
    """What a file system tells of a file without reading it."""

    size: int
    version: str  # empty where the file system does not tell

    @classmethod
    def from_info(cls, info: Mapping[str, Any]) -> "Stamp":
        return cls(info["size"], " ".join(repr(info[key]) for key in _VERSION_KEYS if info.get(key) is not None))


Stamps: TypeAlias = dict[str, Stamp]  # by place


def stamp_of(location: str) -> Stamp:
    system, path = file_system(location)
    return Stamp.from_info(system.info(path))


def stamps_under(location: str) -> Stamps:
    """Every file in a folder. Empty where the file system cannot list, as on most web servers."""
    system, path = file_system(location)
    try:
        found = system.find(path, detail=True)
    except (FileNotFoundError, PermissionError):
        return {}
    inside = {name[len(path) :]: info for name, info in found.items() if name.startswith(f"{path}/")}
    return {location + name: Stamp.from_info(info) for name, info in inside.items() if info["size"] is not None}


def stamp_digest(inputs: Sequence[Stamps]) -> str:
    """A digest that changes when any file is written to. It is random if some file's stamp would not show that."""
    if not all(stamp.version for stamps in inputs for stamp in stamps.values()):
        return uuid.uuid4().hex
    listing = [sorted(stamps.items()) for stamps in inputs]
    return xxhash.xxh3_128_hexdigest(repr(listing).encode())


@dataclass(frozen=True)
class Piece:
    """Enough bytes for one task to digest: part of a large file, or many small ones."""

    ranges: tuple[tuple[str, int, int], ...]

    def digest(self) -> bytes:
        digest = xxhash.xxh3_128()
        system, _ = file_system(self.ranges[0][0])
        for location, start, stop in self.ranges:
            with system.open(location) as file:
                if start:
                    file.seek(start)
                for at in range(start, stop, _READ_BYTES):
                    digest.update(file.read(min(_READ_BYTES, stop - at)))
        return digest.digest()

    def __str__(self) -> str:
        return f"reading {self.ranges[0][0]}"


def pieces(stamps: Stamps) -> Iterator[Piece]:
    """All the bytes of the files, in order of their names."""
    ranges: list[tuple[str, int, int]] = []
    size = 0
    for location, stamp in sorted(stamps.items()):
        for start in range(0, stamp.size, _PIECE_BYTES):
            stop = min(start + _PIECE_BYTES, stamp.size)
            ranges.append((location, start, stop))
            size += stop - start
            if size >= _PIECE_BYTES or len(ranges) == _PIECE_FILES:
                yield Piece(tuple(ranges))
                ranges = []
                size = 0
    if ranges:
        yield Piece(tuple(ranges))


def identity(location: str, stamps: Stamps, digests: Mapping[Piece, bytes]) -> str:
    """A digest of the files' content and of their names within `location`, which a copy of them shares."""
    names = [(name.removeprefix(location), stamp.size) for name, stamp in sorted(stamps.items())]
    return xxhash.xxh3_128_hexdigest(repr(names).encode() + b"".join(digests[piece] for piece in pieces(stamps)))
