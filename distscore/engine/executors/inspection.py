"""Checks that a worker sees what the driver sees. One that cannot see a Zarr store would read it as fill values."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import xxhash

import distscore
from distscore.core.errors import RunError
from distscore.core.paths import file_system, is_remote
from distscore.engine.retries import RetryPolicy, describe_error

_SAMPLED_BYTES = 4096


class _SampleFile(NamedTuple):
    """A file that every worker must be able to read."""

    role: str
    location: str
    digest: str | None  # None for a file whose content changes


@dataclass(frozen=True)
class Requirements:
    """What a worker must have in common with the driver."""

    sample_files: tuple[_SampleFile, ...]
    patience_seconds: float
    version: str = distscore.__version__
    source_digest: str = distscore.__source_digest__

    @classmethod
    def of(cls, inputs: Iterable[Mapping[str, Any]], lease: str, patience_seconds: float) -> "Requirements":
        """`inputs` lists the files of each input, of which the first and last stand for all."""
        locations = [location for files in inputs if files for location in (min(files), max(files))]
        retry = RetryPolicy(patience_seconds)
        samples = [_SampleFile("input", file, retry(partial(_digest, file))) for file in dict.fromkeys(locations)]
        return cls((*samples, _SampleFile("output", lease, None)), patience_seconds)

    def problem(self) -> str | None:
        """What is wrong with the worker that calls this, as the end of a sentence about it."""
        if distscore.__version__ != self.version:
            return version_problem(distscore.__version__, self.version)
        if distscore.__source_digest__ != self.source_digest:
            return f"has another build of distscore {self.version} than the driver. Install the same on both."
        for role, location, digest in self.sample_files:
            try:
                found = RetryPolicy(self.patience_seconds)(partial(_digest, location))
            except Exception as error:
                return f"cannot see the {role} {location} ({describe_error(error)}). {_REMEDY}"
            if digest not in (None, found):
                return f"sees other content than the driver in the {role} {location}. {_REMEDY}"
        return None


_REMEDY = "Every worker needs the same files at the same place, and its own credentials for them."


def version_problem(found: object, wanted: str) -> str | None:
    """`found` is a worker's version, or the error that it met when it looked."""
    if isinstance(found, Exception):
        return f"cannot import distscore ({describe_error(found)}). Install version {wanted} there."
    if found != wanted:
        return f"has distscore {found}, and the driver has {wanted}. Install the same on both."
    return None


def _digest(location: str) -> str:
    system, path = file_system(location)
    size = system.size(path)
    head = system.cat_file(path, start=0, end=min(size, _SAMPLED_BYTES)) if size else b""
    return f"{size} {xxhash.xxh3_64_hexdigest(head)}"


@dataclass(frozen=True)
class Inspected:
    """Runs a function only on a fit worker, which one that joins late or loses a mount may not be."""

    function: Callable[[Any], Any]
    requirements: Requirements

    def __call__(self, item: Any) -> Any:
        problem = self._problem_on_arrival
        if problem is None:
            outcome = self.function(item)
            inputs = (file.location for file in self.requirements.sample_files if file.role == "input")
            if all(is_remote(location) or os.path.exists(location) for location in inputs):
                return outcome
            problem = self.requirements.problem() or "lost sight of the job's files for a while."
        from distributed import get_worker

        return RunError(f"The worker {get_worker().address} {problem}")

    @cached_property
    def _problem_on_arrival(self) -> str | None:
        return self.requirements.problem()
