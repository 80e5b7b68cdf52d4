"""A job's output: the result, the unfinished work beside it, and the claim on both.

OUT                            the result, which opens only once it is whole
OUT.partial/distscore-leases/  marks the folder as ours, and says who is writing it
OUT.partial/FINGERPRINT/       the checkpoints of one job, on one input, by one version of the code
OUT.partial/spills/            what units hand to later ones, or to the result
OUT.partial/STAMP_KEY/         the digests of a large input, as its files were stamped

Users keep files of their own in these folders, so only files that are known to be ours are ever removed.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import distscore
from distscore.core.errors import DistscoreError, InputError, RunError, listed, printable
from distscore.core.paths import is_remote, scratch_folder
from distscore.engine.retries import RetryPolicy, describe_error
from distscore.engine.store.folder import LocalFolder, folder_at
from distscore.engine.store.lease import CancelledError, Lease, SupersededError
from distscore.engine.store.status import LEASES, Status, cancel_name, latest_lease

UNFINISHED_SUFFIX = ".partial"
SPILL_FOLDER = "spills"  # within the unfinished work
ROOT = "zarr.json"  # of a result, without which nothing opens it
SOURCE_DIGEST = "distscore_source_digest"  # the attribute that identifies the code which wrote a result
CHECKSUMS = "checksums"  # an attribute: JSON that maps each chunk's file to its XXH3 digest

_REPLACING = "replacing.json"  # lists the files at OUT that are ours while it has no root
_DIGEST = "[0-9a-f]{32}"
_CHECKPOINT = rf"{_DIGEST}/[^/]+\.{_DIGEST}"
_SPILL = re.compile(rf"{SPILL_FOLDER}/(draft-)?{_DIGEST}")
_LEASE = re.compile(rf"{LEASES}/\d+")
_LEFT_BY_A_CRASH = rf"({_DIGEST}/)?draft-{_DIGEST}|distscore-{_DIGEST}/.+|{_REPLACING}"
_WORK_FILE = re.compile(f"{_CHECKPOINT}|{_SPILL.pattern}|{_LEFT_BY_A_CRASH}")


class Output:
    def __init__(self, location: str, *, overwrite: bool = False) -> None:
        self.location = location
        self.overwrite = overwrite
        self.result = folder_at(location)
        self.work = folder_at(location + UNFINISHED_SUFFIX)

    def set_retry_policy(self, policy: RetryPolicy) -> None:
        """A job that is under way waits for a store that fails. Until then, failing at once is more helpful."""
        self.result.retry = self.work.retry = policy

    def attributes(self) -> dict[str, Any] | None:
        """The attributes of the result that is here, if there is one."""
        with self._explaining_errors():
            return attributes_in(self.result.read(ROOT))

    def status(self) -> Status:
        with self._explaining_errors():
            lease = latest_lease(self.work)
            if lease is not None and lease.status.state == "lost":  # or it ended just after its lease was read
                lease = latest_lease(self.work)
        if lease is not None and lease.status.is_active:
            return lease.status
        result = self.attributes()
        # A driver may die between publishing its result and clearing its work away.
        if result is not None and (lease is None or lease.record.fingerprint == result.get("fingerprint")):
            return Status("done", units_done=result.get("units", 0), units_total=result.get("units", 0))
        if lease is None:
            raise InputError(f"No job has been run or submitted with the output {self.location}.")
        return lease.status

    def queued(self) -> Status | None:
        """The status, if the driver is said to be waiting in a batch queue."""
        with self._explaining_errors():
            lease = latest_lease(self.work)
        return lease.status if lease is not None and lease.status.state == "queued" else None

    def request_cancel(self) -> None:
        with self._explaining_errors():
            lease = latest_lease(self.work)
            if lease is not None:
                self.work.write(cancel_name(lease.record.submission), b"")

    def holds(self, fingerprint: str) -> bool:
        """Whether this very job has finished here. Raises if something else is here that may not be replaced."""
        existing = self.require_replaceable()
        if existing is None or self.overwrite:
            return False
        if existing.get("fingerprint") == fingerprint:
            return True
        raise self.other_result_error()

    def other_result_error(self) -> InputError:
        return InputError(
            f"{self.location} holds the result of another job, or of other input. "
            "Choose another output, or replace it with --overwrite (overwrite=True in Python)."
        )

    def require_replaceable(self) -> dict[str, Any] | None:
        """The attributes of the result that is here, if any. Raises if this run can neither use nor replace it."""
        with self._explaining_errors():
            is_occupied = self.result.is_occupied()
            existing = self.attributes()
            if is_occupied and existing is None and not self._is_half_replaced():
                raise InputError(f"{self.location} exists and is not a distscore result. Choose another output.")
            if not self.work.files(LEASES) and self._holds_foreign_work():
                raise InputError(f"{self.work.location} exists and is not distscore's. Choose another output.")
        if existing is not None and not self.overwrite and existing.get(SOURCE_DIGEST) != distscore.__source_digest__:
            raise self._other_version_error(printable(str(existing.get("distscore_version"))))
        if existing is not None and CHECKSUMS not in existing:
            raise InputError(
                f"{self.location} was saved by another program, so distscore will not replace it. "
                "Choose another output, or remove it."
            )
        return existing

    def claim(self, submission: str | None = None, keepers: Sequence[int] = ()) -> Lease:
        """Take the lease on this output. The arguments are those of `Lease.take`."""
        self.require_replaceable()
        with self._explaining_errors():
            try:
                return Lease.take(self.work, submission, keepers)
            except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
                raise InputError(f"Cannot write {self.location}: {error.strerror or error}.") from error

    @contextmanager
    def held(self, lease: Lease, patience_seconds: float = 0.0, *, attended: bool = True) -> Iterator[None]:
        """Keep the lease while the job runs, and then leave in it how the job ended."""
        self.set_retry_policy(RetryPolicy(patience_seconds, lease.warn))
        try:
            with lease.renewed():
                yield
        except SupersededError:
            raise
        except BaseException as error:
            self.set_retry_policy(RetryPolicy())
            # Someone who watched a job stop before it did any work has no use for a record of that.
            was_watched = attended and isinstance(error, InputError | KeyboardInterrupt)
            if not (was_watched and self._clear_if_idle(lease)):
                lease.end(**_final_status(error))
            raise
        if lease.is_handed_over:
            lease.end()
        elif not self._clear_if_idle(lease):
            lease.end(state="done")

    def publish(self, write: Callable[[Path], None], lease: Lease) -> None:
        """Put in place the result that `write` makes in a local folder, and discard all checkpoints."""
        drafts = self.work.path if isinstance(self.work, LocalFolder) else None
        with scratch_folder(drafts) as scratch:
            draft = scratch / "result"
            write(draft)
            lease.renew()
            self.require_replaceable()
            if is_remote(self.location) or os.path.exists(self.location):
                self._replace_with(LocalFolder(str(draft)))
            else:
                draft.rename(Path(self.location).resolve())
        self.discard_work()

    def discard_work(self, fingerprint: str = "") -> None:
        """Remove the checkpoints with this fingerprint, or by default all of our work except the leases."""
        self.work.remove_all(list(filter(_WORK_FILE.fullmatch, self.work.files(fingerprint))))

    def _other_version_error(self, version: str) -> InputError:
        writer = f"another build of {version}" if version == distscore.__version__ else version
        return InputError(
            f"{self.location} holds a result from another version of distscore ({writer}), and this one "
            f"({distscore.__version__}) may give other values. It still opens. Choose another output, or compute it "
            "again with --overwrite (overwrite=True in Python)."
        )

    def _replace_with(self, draft: LocalFolder) -> None:
        """Replace the result file by file, so that other files in its folder stay.

        The old root is removed first and the new one is written last, so nothing opens in between.
        """
        present = set(self.result.files())
        new = draft.files()
        old = sorted(present & (_files_of_result(self.result.read(ROOT)) | self._files_being_replaced()))
        obstacles = _in_the_way(present.difference(old), new)
        if obstacles:
            raise InputError(
                f"{self.location} holds {printable(listed(obstacles, 3))}, which distscore did not write, where the "
                "new result must go. Move that away and run the job again; finished units are kept."
            )
        self.work.write(_REPLACING, json.dumps(sorted({*old, *new})).encode())
        self.result.remove(ROOT)
        self.result.remove_all(old)
        self.result.remove_if_empty(_folders_of(old))

        def move_in(name: str) -> None:
            self.result.move_in(name, draft.path / name)

        list(self.result.each(move_in, [name for name in new if name != ROOT]))
        move_in(ROOT)

    def _files_being_replaced(self) -> set[str]:
        with suppress(ValueError, TypeError):
            return set(json.loads(self.work.read(_REPLACING) or b""))
        return set()

    def _is_half_replaced(self) -> bool:
        return bool(self._files_being_replaced()) and self.result.read(ROOT) is None

    def _holds_foreign_work(self) -> bool:
        """Whether the work folder is someone else's. Ours has a lease, or nothing but what a late unit has spilled."""
        names = [name for name in self.work.files() if not _SPILL.fullmatch(name)]
        is_a_file = isinstance(self.work, LocalFolder) and self.work.path.is_file()
        return is_a_file or (bool(names) and not any(name.startswith(LEASES) for name in names))

    def _clear_if_idle(self, lease: Lease) -> bool:
        """Remove the work folder if it holds only leases, and spills that no checkpoint is left to name.

        Our lease goes last, so that nobody takes over meanwhile. Returns whether the folder was removed.
        """
        with suppress(OSError, SupersededError):
            lease.renew()
            names = self.work.files()
            if all(name.startswith(LEASES) or _SPILL.fullmatch(name) for name in names):
                for name in sorted(names, key=lambda name: (bool(_LEASE.fullmatch(name)), name)):
                    self.work.remove(name)
                self.work.prune()
                return True
        return False

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = InputError if isinstance(error, PermissionError) else RunError
            raise kind(f"Cannot use the output {self.location}: {error.strerror or error}.") from error


def attributes_in(root: bytes | None) -> dict[str, Any] | None:
    """The attributes in a store's root, if it is the root of a result."""
    with suppress(ValueError, TypeError, KeyError):
        attributes = dict(json.loads(root or b"")["attributes"])
        return attributes if "distscore_format" in attributes else None
    return None


def _files_of_result(root: bytes | None) -> set[str]:
    """The files that distscore wrote. An array that another program has added has metadata, but no checksums."""
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        group = json.loads(root or b"")
        chunks = set(json.loads(group["attributes"][CHECKSUMS]))
        metadata = (group.get("consolidated_metadata") or {}).get("metadata", {})
        empty = {name for name, array in metadata.items() if 0 in array.get("shape", ())}
        arrays = {chunk.partition("/")[0] for chunk in chunks} | empty
        return {ROOT, *chunks, *(f"{array}/{ROOT}" for array in arrays)}
    return set()


def _folders_of(files: Iterable[str]) -> set[str]:
    return {str(folder) for file in files for folder in PurePosixPath(file).parents[:-1]}


def _in_the_way(foreign: set[str], new: Sequence[str]) -> list[str]:
    """The foreign files and folders that have the name of a new file, and the files that have a new folder's."""
    return sorted((foreign | _folders_of(foreign)).intersection(new) | (foreign & _folders_of(new)))


def _final_status(error: BaseException) -> dict[str, Any]:
    if isinstance(error, CancelledError | KeyboardInterrupt):
        return {"state": "cancelled"}
    return {"state": "failed", "error": str(error) if isinstance(error, DistscoreError) else describe_error(error)}
