"""A real SLURM of one node, and the recipe that runs on it. It needs root, slurmctld, slurmd and munge."""

import os
import socket
import subprocess
import time
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import distscore as ds
from drills.ports import require_private
from drills.rig import Service, family_of, wait_until

_PROFILE = Path(__file__).parent.parent / "deploy/slurm.toml"
_CONFIGURATION = """\
ClusterName=drill
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=2
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=drill Nodes={host} Default=YES
"""


def _words_printed_by(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def _queue(name=None):
    """The ids of the jobs that are waiting or running: all, or those with this name."""
    command = ["squeue", "--noheader", "--format=%i"]
    if name is not None:
        command.append(f"--name={name}")
    return _words_printed_by(*command)


@contextmanager
def one_node(trial, worker_minutes=10, driver_minutes=10):
    """Makes the trial use deploy/slurm.toml, with the sizes of this one node."""
    folder = trial.folder
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, host=socket.gethostname().split(".")[0]))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed")]
    commands = [["munged", "-Ff", f"--socket={folder}/munge.socket", *files], ["slurmctld", "-D"], ["slurmd", "-D"]]
    keys = tomllib.loads(_PROFILE.read_text()) | {"jobs": 1}
    keys["worker"] |= {"cores": 2, "memory": "4GB", "walltime": f"00:{worker_minutes:02}:00"}
    keys["driver"] |= {"walltime": f"00:{driver_minutes:02}:00"}
    trial.profile = trial.rig.toml_file(keys)
    trial.is_detached = True
    trial.revive = lambda: None
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, SLURM_CONF=str(folder / "slurm.conf")))
        for command in commands:
            daemon = Service(command, folder / f"{command[0]}.log")
            stack.callback(daemon.kill)
            daemon.revive()
            wait_until((folder / "munge.socket").exists, "munge is up")
        wait_until(lambda: _words_printed_by("sinfo", "--noheader", "--format=%t") == ["idle"], "SLURM is up", 60)
        try:
            yield
        finally:
            left = _queue()
            if left:
                subprocess.run(["scancel", *left], check=True)
                wait_until(lambda: not _queue(), "the queue is empty")


def slurm(trial):
    """The submitter is gone at once. A worker job is cancelled and replaced; then the whole job is, and resumes."""
    with one_node(trial):
        trial.hold_half_way(trial.start_by_command)
        assert trial.status.batch_job == f"slurm {_queue('distscore-driver')[0]}"
        wait_until(lambda: trial.status.workers == 2, "both workers are there")
        heads = _words_printed_by("scontrol", "listpids")[
            5::5
        ]  # below a heading, five columns that start with a process's id
        jobs = {process for head in heads for process in family_of(int(head))}
        # The scheduler and two nannies. Workers listen on the way to the scheduler, which here is loopback.
        ports = require_private(jobs)
        assert len(ports) == 3, ports
        first = _queue("distscore-worker")
        subprocess.run(["scancel", *first], check=True)
        wait_until(lambda: set(_queue("distscore-worker")) - set(first), "another worker job is queued")
        wait_until(lambda: trial.status.workers == 2, "its workers join")
        ds.cancel(trial.output)
        trial.expect_to_stop("cancelled")
        wait_until(lambda: not _queue(), "the queue is empty")
        trial.expect_to_resume()
        wait_until(lambda: not _queue(), "the queue is empty")


def slurm_wall_time(trial):
    """SLURM ends the workers' job after its one minute, and later the driver's three minutes run out."""
    with one_node(trial, worker_minutes=1, driver_minutes=3):
        trial.hold_half_way()
        driver = trial.status.batch_job
        workers = _queue("distscore-worker")
        wait_until(lambda: set(_queue("distscore-worker")) - set(workers), "another worker job is queued")
        assert trial.status.batch_job == driver
        status = trial.status
        while status.batch_job == driver:
            assert status.is_active, status
            time.sleep(0.2)
            status = trial.status
        trial.release()
        trial.expect_same_bits()
