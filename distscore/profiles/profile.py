"""What every cluster profile has."""

import os
import tempfile
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated

from dask.utils import parse_timedelta
from pydantic import AfterValidator

from distscore.core.errors import InputError
from distscore.engine.executors.connection import ClusterAccess
from distscore.engine.memory import bytes_available
from distscore.engine.retries import DEFAULT_PATIENCE_SECONDS
from distscore.spec import Place, Spec

# Schedulers and workers serve their logs over plain HTTP, even with TLS and with the dashboard off.
PRIVATE_HTTP = "127.0.0.1:0"
DASK_SETTINGS = {
    # Dask waits five minutes before it gives a silent worker's tasks to others. Ours never hold the GIL for long.
    "distributed.scheduler.worker-ttl": "60s",
    # Watching themselves, for a dashboard that is off, costs each process some hundredths of a core.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def _duration(given: str | float) -> str | float:
    try:
        is_valid = 0 < parse_timedelta(given) < float("inf")
    except (ValueError, KeyError, IndexError):
        is_valid = False
    if not is_valid:
        raise InputError(f'Cannot read the duration {given!r}. Write it like "90s", "10 minutes" or "2h".')
    return given


def _size(given: str) -> str:
    bytes_available(given)
    return given


Duration = Annotated[str | float, AfterValidator(_duration)]
Size = Annotated[str, AfterValidator(_size)]


class Profile(Spec, ABC):
    manager: str
    patience: Duration = DEFAULT_PATIENCE_SECONDS
    folder: Place | None = None

    @property
    def patience_seconds(self) -> float:
        return float(parse_timedelta(self.patience))

    def require_usable(self) -> None:
        """Raise if something that can be checked from here would stop the cluster from starting."""

    @abstractmethod
    def open(self) -> AbstractContextManager[ClusterAccess]: ...


def dask_environment() -> dict[str, str]:
    """This process's environment, with variables for those `DASK_SETTINGS` that it leaves unset."""
    names = {key: "DASK_" + key.upper().replace(".", "__").replace("-", "_") for key in DASK_SETTINGS}
    return {names[key]: str(value) for key, value in DASK_SETTINGS.items()} | dict(os.environ)


def private_folder(parent: str | None, purpose: str) -> Path:
    """A new folder, which only this user can read, for logs and keys. Batch nodes usually share the home folder."""
    base = Path(parent or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "distscore"))
    try:
        base.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=base))
    except OSError as error:
        remedy = "Set XDG_STATE_HOME, or the profile's key folder, to a place that you can write."
        raise InputError(f"Cannot write logs in {base}: {error.strerror}. {remedy}") from error


def import_optional(module: str) -> ModuleType:
    """Import a module that only the extra "cluster" installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'Clusters need {module}. Install it with pip install "distscore[cluster]".') from error
