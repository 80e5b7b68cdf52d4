"""The few things that a job does to a folder, on a disk or in an object store. Files are named from the folder down."""

import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from distscore.core.paths import file_system, is_remote
from distscore.engine.retries import RetryPolicy, describe_error, is_transient

Outcome = TypeVar("Outcome")

_REQUESTS_AT_ONCE = 16


def folder_at(location: str) -> "Folder":
    return RemoteFolder(location) if is_remote(location) else LocalFolder(location)


class Folder(ABC):
    """Every failure is an OSError."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.retry = RetryPolicy()

    @abstractmethod
    def files(self, within: str = "") -> list[str]:
        """Every file, at any depth, in order. A link counts as a file, wherever it leads."""

    @abstractmethod
    def is_occupied(self) -> bool:
        """Whether anything but an empty folder is at this place."""

    @abstractmethod
    def read(self, name: str, span: slice = slice(None)) -> bytes | None:
        """The file's bytes, or a span of them. None if there is no such file."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None:
        """Readers see all of the content or none of it."""

    @abstractmethod
    def create(self, name: str, content: bytes) -> None:
        """Raises FileExistsError for all but one of those who try."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """It is no error if there is no such file."""

    @abstractmethod
    def prune(self) -> None:
        """Remove the folders that hold no file, this one included."""

    @abstractmethod
    def remove_if_empty(self, folders: Iterable[str]) -> None:
        """Like `prune`, for these folders alone."""

    def move_in(self, name: str, file: Path) -> None:
        """`write`, from a local file that is no longer needed."""
        self.write(name, file.read_bytes())

    def each(self, action: Callable[[str], Outcome], names: Sequence[str]) -> Iterator[Outcome]:
        """`map`, with several requests at once where that is faster."""
        return map(action, names)

    def remove_all(self, names: Sequence[str]) -> None:
        list(self.each(self.remove, names))


class LocalFolder(Folder):
    """No fsync: a checkpoint that a power cut tears fails its checksum, and its units run again."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self.path = Path(location)

    def files(self, within: str = "") -> list[str]:
        tree = self.retry(lambda: list(os.walk(self.path / within, onerror=_raise_unless_absent)))
        files = [f"{folder}/{name}" for folder, _, names in tree for name in names]
        links = filter(os.path.islink, (f"{folder}/{name}" for folder, names, _ in tree for name in names))
        return sorted(path.removeprefix(f"{self.path}/") for path in (*files, *links))

    def is_occupied(self) -> bool:
        return any(self.path.iterdir()) if self.path.is_dir() else self.path.exists()

    def read(self, name: str, span: slice = slice(None)) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return self.retry(partial(_read_span, self.path / name, span))
        return None

    def write(self, name: str, content: bytes) -> None:
        draft = self._made_room_for(name).with_name(f"draft-{uuid.uuid4().hex}")
        try:
            self.retry(partial(draft.write_bytes, content))
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)

    def create(self, name: str, content: bytes) -> None:
        with self._made_room_for(name).open("xb") as file:
            file.write(content)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def prune(self) -> None:
        for folder, _, _ in os.walk(self.path, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)

    def remove_if_empty(self, folders: Iterable[str]) -> None:
        for folder in sorted(folders, reverse=True):  # the innermost first
            with suppress(OSError):
                (self.path / folder).rmdir()

    def move_in(self, name: str, file: Path) -> None:
        try:
            file.replace(self._made_room_for(name))
        except OSError:  # it lies on another disk
            super().move_in(name, file)

    def _made_room_for(self, name: str) -> Path:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name


def _read_span(path: Path, span: slice) -> bytes:
    with path.open("rb") as file:
        start = file.seek(span.start or 0)
        return file.read(None if span.stop is None else span.stop - start)


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


class RemoteFolder(Folder):
    """It uses none of fsspec's bulk calls, which take a name with * or [ for a pattern."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._system, self._path = file_system(location)

    def files(self, within: str = "") -> list[str]:
        with suppress(FileNotFoundError):
            found = self._request(self._system.find, within)
            return sorted(name[len(self._path) + 1 :] for name in found if name.startswith(f"{self._path}/"))
        return []

    def is_occupied(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self._request(self._system.ls, ""))
        return False

    def read(self, name: str, span: slice = slice(None)) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._request(self._system.cat_file, name, start=span.start, end=span.stop))
        return None

    def write(self, name: str, content: bytes) -> None:
        self._request(self._system.pipe_file, name, bytes(content))

    def create(self, name: str, content: bytes) -> None:
        try:
            self._request(self._system.pipe_file, name, content, mode="create")
        except FileExistsError:
            if self.read(name) != content:  # or else our own request was repeated, after its answer was lost
                raise

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._request(self._system.rm_file, name)

    def prune(self) -> None:
        """In an object store, a folder is there only while it holds a file."""

    def remove_if_empty(self, folders: Iterable[str]) -> None:
        """As for `prune`, there is nothing to do."""

    def each(self, action: Callable[[str], Outcome], names: Sequence[str]) -> Iterator[Outcome]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            for start in range(0, len(names), _REQUESTS_AT_ONCE):
                yield from pool.map(action, names[start : start + _REQUESTS_AT_ONCE])

    def _request(self, request: Callable[..., Any], name: str, *content: bytes, **options: Any) -> Any:
        try:
            return self.retry(partial(request, f"{self._path}/{name}".rstrip("/"), *content, **options))
        except (FileNotFoundError, FileExistsError):
            raise
        except Exception as error:  # each store's client has errors of its own, which may quote credentials
            kind: type[OSError] = OSError
            if isinstance(error, PermissionError | NotImplementedError):
                kind = PermissionError
            elif is_transient(error):
                kind = ConnectionError
            raise kind(f"{self.location} answered with {describe_error(error)}") from None
