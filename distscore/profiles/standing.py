"""A cluster that is there between jobs, on several hosts or in containers, and the commands that make one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import PositiveInt, model_validator

from distscore.core.errors import InputError
from distscore.core.paths import refuse_credentials
from distscore.core.threads import cores
from distscore.engine.executors.connection import ClusterAccess
from distscore.engine.memory import bytes_available
from distscore.profiles.certificates import files_of
from distscore.profiles.profile import PRIVATE_HTTP, Profile, Size
from distscore.spec import Place


class StandingProfile(Profile):
    manager: Literal["standing"]
    address: str
    certificates: Place | None = None
    # Of each `distscore cluster worker`:
    workers: PositiveInt | None = None
    threads: PositiveInt = 1
    memory: Size | None = None

    @model_validator(mode="after")
    def _has_a_sound_address(self) -> Self:
        refuse_credentials(self.address)
        parts = urlsplit(self.address)
        if parts.scheme not in ("tls", "tcp") or not parts.hostname or not parts.port:
            raise InputError("The address must be like tls://host:8786.")
        if (parts.scheme == "tls") != (self.certificates is not None):
            raise InputError("An address that starts with tls:// needs the key certificates, and no other takes it.")
        return self

    def require_usable(self) -> None:
        if self.certificates is not None:
            files_of("client", self.certificates)

    @contextmanager
    def open(self) -> Iterator[ClusterAccess]:
        from distributed import Security

        security = None
        if self.certificates is not None:
            authority, certificate, key = files_of("client", self.certificates)
            security = Security(True, tls_ca_file=authority, tls_client_cert=certificate, tls_client_key=key)
        yield ClusterAccess(self.address, security, may_be_starting=True)

    def scheduler_command(self, host: str | None) -> list[str]:
        """With TLS it listens on every interface by default, since its address may be a name such as a service's."""
        parts = urlsplit(self.address)
        if not host:
            is_open_to_others = self.certificates is not None and not _is_loopback(parts.hostname)
            host = "0.0.0.0" if is_open_to_others else parts.hostname
        return [*self._command("scheduler", host), "--port", str(parts.port)]

    def worker_command(self, host: str | None) -> list[str]:
        """By default it listens on the interface that leads to the scheduler."""
        workers = self.workers or max(1, cores() // self.threads)
        memory = bytes_available(self.memory) if self.memory else bytes_available(None) // workers
        sizes = {"--nworkers": workers, "--nthreads": self.threads, "--memory-limit": memory}
        return [*self._command("worker", host), *(f"{key}={size}" for key, size in sizes.items()), self.address]

    def _command(self, role: str, host: str | None) -> list[str]:
        parts = urlsplit(self.address)
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--protocol", parts.scheme]
        command += ["--no-dashboard", "--dashboard-address", PRIVATE_HTTP]
        if host:
            command += ["--host", host]
        if self.certificates is not None:
            authority, certificate, key = files_of(role, self.certificates)
            return [*command, "--tls-ca-file", authority, "--tls-cert", certificate, "--tls-key", key]
        if _is_loopback(parts.hostname) and _is_loopback(host or parts.hostname):
            return command
        raise InputError(
            f"Without TLS, anyone who can reach the {role} can run code as you. Make certificates with distscore "
            "cluster certificates FOLDER, name that folder in the profile, and use an address that starts with tls://."
        )


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
