"""Several worker processes on the driver's machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import dask.config
from pydantic import PositiveInt

from distscore.core.threads import cores
from distscore.engine.executors.connection import ClusterAccess
from distscore.engine.memory import bytes_available
from distscore.profiles.profile import DASK_SETTINGS, PRIVATE_HTTP, Profile, Size, import_optional


class LocalProfile(Profile):
    manager: Literal["local"]
    workers: PositiveInt | None = None
    threads: PositiveInt = 1
    memory: Size | None = None

    def require_usable(self) -> None:
        import_optional("cryptography")

    @contextmanager
    def open(self) -> Iterator[ClusterAccess]:
        from distributed import LocalCluster

        workers = self.workers or max(1, cores() // self.threads)
        with dask.config.set(DASK_SETTINGS):
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=self.threads,
                memory_limit=self.memory or bytes_available(None) // workers,
                host="127.0.0.1",
                security=True,  # other users of this machine can reach loopback
                dashboard_address=PRIVATE_HTTP,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        with cluster:
            yield ClusterAccess(cluster.scheduler_address, cluster.security)
