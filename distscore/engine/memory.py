"""Projects a job's memory, so that one that cannot fit is refused before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from dask.utils import format_bytes, parse_bytes

from distscore.core.blocks import CachedBlocks, most_cached_bytes
from distscore.core.errors import InputError
from distscore.engine.plan import Plan

PROCESS_BYTES = 350 * 2**20  # Python, the libraries and the compiler

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class MemoryProjection:
    """The most bytes that a job is expected to need."""

    unit: int  # for each thread
    cache: int  # for each process that runs units
    result: int  # for the driver

    @classmethod
    def of(cls, plan: Plan[Any]) -> "MemoryProjection":
        stored = [source for source in plan.inputs.values() if isinstance(source, CachedBlocks)]
        # A block is in memory twice while it is decoded.
        reading = max((2 * source.block_bytes for source in stored), default=0)
        unit = max(stage.memory for stage in plan.stages) + reading
        return cls(unit, most_cached_bytes(stored), plan.result_memory)

    def worker(self, threads: int) -> int:
        """The bytes of one process that runs units."""
        return PROCESS_BYTES + self.cache + threads * self.unit

    def peak(self, workers: int, *, processes: bool) -> int:
        """The bytes of the driver and its workers together."""
        if processes:
            return self.result + PROCESS_BYTES + workers * self.worker(1)
        return self.result + self.worker(workers)

    def workers_within(self, limit: int, wanted: int, *, processes: bool) -> int:
        """The most workers, up to `wanted`, that fit in `limit` bytes. Raises if not even one does."""
        for workers in range(wanted, 0, -1):
            if self.peak(workers, processes=processes) <= limit:
                return workers
        raise InputError(
            f"This job needs about {format_bytes(self.peak(1, processes=processes))} of memory with one worker, "
            f"and the limit is {format_bytes(limit)}. Raise --memory, or store the input in smaller chunks."
        )

    def problem(self, limit: int | None, own_limit: int | None, threads: int) -> str | None:
        """What is wrong with a worker's memory, as the end of a sentence about it. `limit` replaces its own."""
        room = limit or own_limit
        if not room or self.worker(threads) <= room:
            return None
        return (
            f"has {format_bytes(room)}, and this job needs about {format_bytes(self.worker(threads))} of memory on a "
            f"worker of {threads} threads. Give workers more memory or fewer threads."
        )


def bytes_available(limit: str | int | None) -> int:
    """The limit in bytes; without one, the memory of this machine or its container."""
    if limit is None:
        return min([int(psutil.virtual_memory().total), *_container_limits()])
    try:
        return int(parse_bytes(limit))
    except (ValueError, OverflowError) as error:
        raise InputError(f"Cannot read the memory limit {limit!r}. Write it like 2GB or 512MiB.") from error


def _container_limits() -> Iterator[int]:
    """`distributed` knows these too, but importing it takes longer than a small job."""
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            yield int(Path(path).read_text())
