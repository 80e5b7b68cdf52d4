"""Internals of Dask's distributed client, and of dask-jobqueue."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable
from typing import Any


def start_request(client: Any, request: Callable[[], Awaitable[Any]]) -> concurrent.futures.Future[Any]:
    """Make a call on a client without waiting for its answer. In the client's event loop its methods do not block."""

    async def call() -> Any:
        return await request()

    return asyncio.run_coroutine_threadsafe(call(), client.loop.asyncio_loop)


async def describe_workers(client: Any) -> dict[str, dict[str, Any]]:
    """Each worker's `memory_limit` and `nthreads`, by address. The public `scheduler_info` may be seconds old."""
    identity = await client.scheduler.identity(n_workers=-1)
    return dict(identity["workers"])


def finished_futures(completed: Any, seconds: float) -> list[Any]:
    """The next batch of an `as_completed`, which is empty if nothing finishes in time."""
    with completed.thread_condition:
        completed.thread_condition.wait_for(completed.has_ready, seconds)
    return list(completed.next_batch(block=False))


def closable_job_class(job_class: Any) -> type:
    """A closing cluster asserts that its jobs are closed, which dask-jobqueue's jobs never say that they are."""
    from distributed import Status

    async def close(job: Any) -> None:
        await job_class.close(job)
        job.status = Status.closed

    return type(job_class.__name__, (job_class,), {"close": close})
