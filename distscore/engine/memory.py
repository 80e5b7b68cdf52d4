"""Projects a job's memory, so that one that cannot fit is refused before it starts."""

from dataclasses import dataclass
from typing import Any

from dask.utils import format_bytes, parse_bytes

from distscore.blocks import StoredBlocks
from distscore.engine.plan import Plan
from distscore.errors import InputError

PROCESS_BYTES = 350 * 2**20  # Python, the libraries and the compiler


@dataclass(frozen=True)
class Projection:
    unit: int
    cache: int
    result: int

    @classmethod
    def of(cls, plan: Plan[Any]) -> "Projection":
        stored = [source for source in plan.inputs.values() if isinstance(source, StoredBlocks)]
        # A block is in memory twice while it is decoded.
        reading = max((2 * source.block_bytes for source in stored), default=0)
        unit = max(stage.memory for stage in plan.stages) + reading
        return cls(unit, StoredBlocks.cache_bytes(stored), plan.result_memory)

    def worker(self, threads: int) -> int:
        return PROCESS_BYTES + self.cache + threads * self.unit

    def peak(self, workers: int, *, processes: bool) -> int:
        return self.result + (PROCESS_BYTES + workers * self.worker(1) if processes else self.worker(workers))

    def workers_within(self, limit: int, wanted: int, *, processes: bool) -> int:
        for workers in range(wanted, 0, -1):
            if self.peak(workers, processes=processes) <= limit:
                return workers
        raise InputError(
            f"This job needs about {format_bytes(self.peak(1, processes=processes))} of memory with one worker, "
            f"and the limit is {format_bytes(limit)}. Raise --memory, or store the input in smaller chunks."
        )

    def require_worker_fits(self, limit: int, threads: int, address: str) -> None:
        if self.worker(threads) > limit:
            raise InputError(
                f"This job needs about {format_bytes(self.worker(threads))} of memory on a worker of {threads} "
                f"threads, and {address} has {format_bytes(limit)}. Give workers more memory or fewer threads."
            )


def bytes_available(limit: str | int | None) -> int:
    """The limit in bytes; without one, the memory of this machine or its container."""
    if limit is None:
        from distributed.system import MEMORY_LIMIT

        return int(MEMORY_LIMIT)
    try:
        return int(parse_bytes(limit))
    except (ValueError, OverflowError) as error:
        raise InputError(f"Cannot read the memory limit {limit!r}. Write it like 2GB or 512MiB.") from error
