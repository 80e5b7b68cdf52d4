"""A job's claim on its output: the lock, the folder of unfinished work beside it, and publishing the result.

OUT                        appears in one rename, when it is whole
OUT.partial/distscore.lock marks the folder as ours; the system frees the lock when its holder dies
OUT.partial/FINGERPRINT/   the checkpoints of one job on one input
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from distscore.engine import results
from distscore.engine.checkpoints import Checkpoints
from distscore.errors import InputError, RunError
from distscore.places import is_remote

_LOCK = "distscore.lock"


class Output:
    def __init__(self, location: str, *, overwrite: bool) -> None:
        if is_remote(location):
            raise InputError(f"The output must be a local path, not {location}.")
        self.location, self._overwrite = location, overwrite
        self._path = Path(location).resolve()
        self._work = Path(location + results.UNFINISHED_SUFFIX)

    def holds(self, fingerprint: str) -> bool:
        """Whether this very job has finished here. Raises if something else is here that may not be replaced."""
        existing = self.require_replaceable()
        if existing is None or self._overwrite:
            return False
        if existing.get("fingerprint") == fingerprint:
            return True
        raise InputError(
            f"{self.location} holds the result of another job, or of other input. "
            "Choose another output, or replace it with --overwrite (overwrite=True in Python)."
        )

    def require_replaceable(self) -> dict[str, Any] | None:
        """The attributes of the result that is here, if any. Raises if anything here is not ours."""
        existing = results.attributes_of(self.location)
        if existing is None and _is_occupied(self._path):
            raise InputError(f"{self.location} exists and is not a distscore result. Choose another output.")
        if _is_occupied(self._work) and not (self._work / _LOCK).exists():
            raise InputError(f"{self._work} exists and is not distscore's. Choose another output.")
        return existing

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.require_replaceable()
        lock = filelock.FileLock(self._work / _LOCK, blocking=False, preserve_lock_file=True)
        try:
            self._work.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise RunError(f"Another run is writing {self.location}. Wait for it, or stop it first.") from None
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"Cannot write {self.location}: {error.strerror}.") from error
        try:
            yield
        finally:
            self._remove_work_if_empty()
            lock.release()

    def checkpoints(self, fingerprint: str) -> Checkpoints:
        return Checkpoints(self._work / fingerprint)

    def publish(self, result: xr.Dataset, attributes: Mapping[str, Any]) -> None:
        draft, replaced = self._work / "result", self._work / "replaced"
        results.write(result, attributes, draft)
        if self.require_replaceable() is not None:
            shutil.rmtree(replaced, ignore_errors=True)
            self._path.rename(replaced)
        draft.rename(self._path)
        self.discard_work("*")

    def discard_work(self, fingerprint: str) -> None:
        for folder in [*self._work.glob(fingerprint), self._work / "replaced"]:
            shutil.rmtree(folder, ignore_errors=True)  # spares the lock, which is a file

    def _remove_work_if_empty(self) -> None:
        if all(path.is_dir() or path.name == _LOCK for path in self._work.rglob("*")):
            shutil.rmtree(self._work, ignore_errors=True)


def _is_occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()
