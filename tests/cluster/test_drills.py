"""Quick versions of the drills, each on one kind of job, and what else needs a real standing cluster."""

import os
import sys
from itertools import cycle

import psutil
import pytest

from distscore import jobfile
from distscore.engine.executors import connection
from drills import faults
from drills.kinds import KINDS
from drills.ports import require_private
from drills.rig import OUTWARD, Rig, family_of, wait_until
from drills.trial import Trial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the drills need Linux")

ON_ANY_KIND = [
    faults.checkpoint_damaged,
    faults.unit_fails,
    faults.scheduler_frozen,
    faults.driver_killed,
    faults.worker_killed,
    faults.all_workers_killed,
    faults.scheduler_killed,
    faults.worker_frozen,
]
ON_A_KIND_WITH_INPUT = [faults.input_changed, faults.s3_errors, faults.two_submissions]
DRILLS = [*zip(ON_A_KIND_WITH_INPUT, cycle(["mmd"])), *zip(ON_ANY_KIND, cycle(KINDS))]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig.at(tmp_path_factory.mktemp("rig"), is_quick=True) as rig:
        yield rig


def test_every_kind_of_job_has_drills(rig):
    jobs = [rig.case(kind).job for kind in KINDS]
    assert {job["kind"] for job in jobs} == {*jobfile.KINDS, "sweep"}
    assert {job.get("experiment", "risk") for job in jobs} == set(jobfile.EXPERIMENTS)
    assert len(ON_ANY_KIND) >= len(KINDS)


def test_a_standing_cluster_listens_outwards_only_with_tls(rig):
    with Trial(rig, "mmd") as trial:
        trial.hold_half_way()
        wait_until(lambda: trial.status.workers == 2, "both workers are there")
        assert len(require_private([psutil.Process(each.process.pid) for each in (rig.scheduler, *rig.workers)])) == 3


def test_status_tells_how_a_running_job_stands(rig, command):
    with Trial(rig, "mmd") as trial:
        trial.hold_half_way()
        status = trial.status
        assert (status.state, status.driver_alive, status.pid) == ("running", True, os.getpid())
        assert 0 < status.units_done < status.units_total == trial.case.units
        assert status.units_per_second > 0 < status.seconds_left
        shown = command("status", trial.output, "--wait", "--timeout", "0.2")
        assert shown.returncode == 1
        assert all(words in shown.stdout for words in ("running", "units a second", "time left", "alive"))


@pytest.mark.parametrize(("drill", "kind"), DRILLS, ids=lambda value: getattr(value, "__name__", value))
def test_drill(rig, drill, kind, monkeypatch):
    monkeypatch.setattr(connection, "_QUIET_SECONDS", 0.5)
    with Trial(rig, kind) as trial:
        assert drill(trial) is None


_QUEUE = {  # stands in for SLURM, which `python -m drills slurm` runs for real
    "sbatch": 'script=$(cat "$1"); setsid sh -c "$script" >>"$0.log" 2>&1 </dev/null & echo $! | tee -a "$0.jobs"',
    "scancel": 'kill -s TERM -- "-$1"',
    "squeue": 'for job in $(cat "${0%/*}/sbatch.jobs"); do kill -0 "$job" 2>/dev/null && echo "$job"; done; true',
}


def test_a_batch_queue_runs_the_driver_and_private_workers(rig, monkeypatch):
    with Trial(rig, "sweep") as trial:
        for name, script in _QUEUE.items():
            (trial.folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (trial.folder / name).chmod(0o700)
        monkeypatch.setenv("PATH", f"{trial.folder}:{os.environ['PATH']}")
        worker = {"cores": 1, "memory": "4GB", "nanny": False, "worker_extra_args": ["--host", OUTWARD]}
        trial.profile = {"manager": "slurm", "host": OUTWARD, "worker": worker}
        trial.is_detached, trial.revive = True, lambda: None
        trial.hold_half_way()
        jobs = (trial.folder / "sbatch.jobs").read_text().split()
        assert trial.status.batch_job == f"slurm {jobs[0]}"
        assert len(require_private([process for job in jobs for process in family_of(int(job))])) == 2
        trial.release()
        trial.expect_same_bits()
