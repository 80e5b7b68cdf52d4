"""A standing TLS cluster on loopback, whose processes a drill may kill, and what else the drills share."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest import mock

import psutil
import tomli_w

from distscore.profiles.certificates import make_certificates
from distscore.profiles.profile import dask_environment
from distscore.profiles.reading import read_profile
from drills.kinds import Case
from drills.meddling import FOLDER_VARIABLE, Controls
from drills.s3 import LocalS3

DISTSCORE = [sys.executable, "-m", "distscore"]
OUTWARD = "127.0.0.2"  # stands for a host's network address: only what speaks TLS may listen on it

_MEDDLING = {
    "DASK_DISTRIBUTED__WORKER__PRELOAD": "['drills.meddling']",
    # Shorter than in real use, so that the drills need not wait minutes.
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "8s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "12s",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Waited {seconds} s until {what}"
        time.sleep(0.05)


def family_of(pid):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def kill(processes):
    """As a power cut would: with no time to tidy up."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Service:
    """A process that is started again when asked, as a service manager would."""

    def __init__(self, command, log):
        self._command = [str(word) for word in command]
        self._log = log
        self.process = None

    def revive(self):
        if self.process is None or self.process.poll() is not None:
            with self._log.open("ab") as log:
                self.process = subprocess.Popen(
                    self._command, env=dask_environment(), stdout=log, stderr=log, start_new_session=True
                )

    def kill(self):
        if self.process is not None and self.process.poll() is None:
            kill(family_of(self.process.pid))
            self.process.wait()


class Rig:
    def __init__(self, folder, *, is_quick=False):
        """A quick rig runs drivers as threads, except where the driver is the point."""
        self.folder = folder
        self.is_quick = is_quick
        self.controls = Controls(folder)
        self.s3 = LocalS3(free_port())
        self._cases = {}
        self._numbers = count()
        make_certificates(folder / "certificates", days=1)
        self.profile = self.standing_profile(f"{OUTWARD}:{free_port()}")
        cluster = read_profile(self.profile)
        self.scheduler = Service(cluster.scheduler_command(None), folder / "scheduler.log")
        # With no nanny, a killed worker stays dead.
        worker_command = [*cluster.worker_command(OUTWARD), "--no-nanny"]
        self.workers = [Service(worker_command, folder / "workers.log") for _ in range(2)]

    @classmethod
    @contextmanager
    def at(cls, folder, *, meddles=True, **options):
        rig = cls(folder, **options)
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, rig._environment() | (_MEDDLING if meddles else {})))
            stack.callback(rig.s3.close)
            stack.callback(rig.stop)
            yield rig

    def standing_profile(self, address, **keys):
        certificates = str(self.folder / "certificates")
        keys = {"manager": "standing", "address": f"tls://{address}", "certificates": certificates, "workers": 1} | keys
        return self.toml_file(keys)

    def toml_file(self, keys):
        path = self.new_folder() / "keys.toml"
        path.write_text(tomli_w.dumps(keys))
        return path

    def new_folder(self):
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def case(self, kind):
        if kind not in self._cases:
            self._cases[kind] = Case.of(kind, self.new_folder())
        return self._cases[kind]

    def revive(self):
        for service in (self.scheduler, *self.workers):
            service.revive()

    def stop(self):
        for service in (*self.workers, self.scheduler):
            service.kill()

    def _environment(self):
        paths = [str(Path(__file__).parent.parent)]
        if os.environ.get("PYTHONPATH"):
            paths.append(os.environ["PYTHONPATH"])
        return {
            **self.s3.environment,
            "PYTHONPATH": os.pathsep.join(paths),
            "XDG_STATE_HOME": str(self.folder),
            FOLDER_VARIABLE: str(self.folder),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
        }
