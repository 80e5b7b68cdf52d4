"""All that a detached driver is told, and how it is started.

A ticket lies in a private folder and never in the store, since a profile may hold commands and secrets.
"""

import json
import logging
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from distscore.core.errors import InputError
from distscore.engine.executors.local import ExecutionOptions
from distscore.engine.store.lease import Lease
from distscore.engine.store.status import process_identity
from distscore.job import execution_options
from distscore.profiles.batch import BatchProfile
from distscore.profiles.profile import Profile

log = logging.getLogger(__name__)

_KEEPER = "distscore.cluster.keeper"
_CLIENT_TLS = ("tls_ca_file", "tls_client_cert", "tls_client_key", "tls_ciphers", "require_encryption")


@dataclass(frozen=True)
class Ticket:
    submission: str
    job: dict[str, Any]
    overwrite: bool
    scheduler: str | None
    profile: dict[str, Any] | None
    workers: int | None
    memory: str | int | None
    security: dict[str, Any] | None  # of the submitter's Client

    @classmethod
    def of(cls, submission: str, job: dict[str, Any], execution: ExecutionOptions, *, overwrite: bool) -> "Ticket":
        where = execution.resolved
        scheduler = profile = security = None
        if isinstance(where, Profile):
            profile = where.model_dump(mode="json", exclude_none=True)
        elif isinstance(where, str):
            scheduler = where
        else:
            scheduler = _address_of(where)
            security = {key: getattr(where.security, key) for key in _CLIENT_TLS}
        return cls(submission, job, overwrite, scheduler, profile, execution.workers, execution.memory, security)

    @classmethod
    def read(cls, path: Path) -> "Ticket":
        return cls(**json.loads(path.read_text()))

    def write(self, folder: Path) -> Path:
        (folder / "ticket.json").write_text(json.dumps(asdict(self)))
        return folder / "ticket.json"

    def execution(self) -> ExecutionOptions:
        execution = execution_options(self.scheduler, self.profile, self.workers, self.memory)
        if self.security is None:
            return execution
        from distributed import Security

        return replace(execution, security=Security(**self.security))


def _address_of(client: Any) -> str:
    if client.status != "running" or client.scheduler.address.startswith("inproc"):
        raise InputError("A submitted job cannot reach this Client's scheduler. Use ds.run, or a cluster profile.")
    if client.cluster is not None:
        log.warning("This process owns the Client's cluster, so the job will have no workers once it ends.")
    return str(client.scheduler.address)


def start_driver(ticket: Path, execution: ExecutionOptions, lease: Lease) -> None:
    """Start a keeper, and note in the lease where it is."""
    if isinstance(execution.cluster, BatchProfile):
        lease.hand_over(state="queued", pid=None, batch_job=execution.cluster.submit_driver(_KEEPER, str(ticket)))
        return
    with (ticket.parent / "driver.log").open("ab") as file:
        keeper = subprocess.Popen(
            [sys.executable, "-m", _KEEPER, str(ticket)],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            cwd="/",  # the submitter's folder may hold a module that shadows a library
            start_new_session=True,
        )
    lease.hand_over(pid=keeper.pid, processes=[process_identity(keeper.pid)])
    threading.Thread(target=keeper.wait, daemon=True).start()  # or it would stay as a zombie while this process lives
