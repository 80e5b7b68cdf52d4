"""The drills. Each takes a Trial, and ends in the same bits as an undisturbed run, or raises."""

import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil

import distscore as ds
from drills.rig import wait_until
from drills.s3 import SECRET


def worker_killed(trial):
    trial.hold_half_way()
    wait_until(lambda: trial.status.workers == 2, "both workers are there")
    trial.rig.workers[0].kill()
    trial.release()
    trial.expect_same_bits(reviving=False)


def all_workers_killed(trial):
    trial.hold_half_way()
    for worker in trial.rig.workers:
        worker.kill()
    trial.release()
    wait_until(lambda: "no workers" in (trial.status.waiting_for or ""), "the job says that it has no workers")
    trial.expect_same_bits()


def driver_killed(trial):
    """First alone, when its keeper starts another, and then with the keeper, when submitting again does."""
    trial.is_detached = True
    trial.hold_half_way()
    first = trial.status.pid
    psutil.Process(first).kill()
    wait_until(lambda: trial.status.pid != first, "the keeper starts another driver")
    assert trial.status.is_active
    trial.kill_driver()
    trial.expect_to_stop("lost")
    trial.is_detached = not trial.rig.is_quick
    trial.expect_to_resume()


def scheduler_killed(trial):
    trial.hold_half_way()
    trial.rig.scheduler.kill()
    trial.release()
    wait_until(lambda: "Lost the scheduler" in (trial.status.error or ""), "the job misses its scheduler")
    trial.expect_same_bits()


def worker_frozen(trial):
    trial.hold_half_way()
    wait_until(lambda: trial.status.workers == 2, "both workers are there")
    trial.rig.workers[0].process.send_signal(signal.SIGSTOP)
    try:
        trial.release()
        trial.expect_same_bits()
    finally:
        trial.rig.workers[0].kill()


def scheduler_frozen(trial):
    """To the driver this is a partition in which no connection breaks."""
    trial.hold_half_way()
    trial.rig.scheduler.process.send_signal(signal.SIGSTOP)
    try:
        trial.release()
        wait_until(lambda: "the scheduler" in (trial.status.waiting_for or ""), "the job misses its scheduler")
    finally:
        trial.rig.scheduler.process.send_signal(signal.SIGCONT)
    trial.expect_same_bits()


def disk_full(trial):
    disk = trial.folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "drill", disk], check=True)
    try:
        trial.output = str(disk / "out.zarr")
        trial.hold_half_way()
        subprocess.run(["dd", "if=/dev/zero", f"of={disk / 'filler'}", "bs=4096"], capture_output=True)
        trial.release()
        trial.expect_to_stop("failed", "No space left on device")
        (disk / "filler").unlink()
        trial.expect_to_resume()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def checkpoint_damaged(trial):
    """The job is cancelled, and then one bit of a checkpoint is flipped."""
    trial.hold_half_way()
    ds.cancel(trial.output)
    trial.expect_to_stop("cancelled")
    checkpoint = min(Path(f"{trial.output}.partial", trial.case.expected.attrs["fingerprint"]).iterdir())
    content = checkpoint.read_bytes()
    checkpoint.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    units = [unit for unit, _ in json.loads(content.partition(b"\n")[0])]
    trial.expect_to_resume(lost=len(units))
    assert set(units) <= {unit for _, unit in trial.rig.controls.begun()}


def s3_errors(trial):
    """Input, checkpoints and result are on S3, which answers every request with an error for a while."""
    s3 = trial.rig.s3
    trial.move_to_s3()
    trial.hold_half_way()
    s3.failed_requests = 0
    s3.is_failing = True
    trial.release()
    wait_until(lambda: s3.failed_requests >= 4, "S3 has failed several requests")
    time.sleep(0 if trial.rig.is_quick else 5)
    s3.is_failing = False
    written = [repr(trial.status).encode()]
    trial.expect_same_bits()
    written += [s3.files.cat_file(f"{trial.output}/zarr.json"), *map(Path.read_bytes, trial.rig.folder.glob("*.log"))]
    assert not any(SECRET.encode() in content for content in written)


def input_changed(trial):
    """The job stops. Once the input is as it was, the units from before the change are good again."""
    inputs = shutil.copytree(trial.case.inputs, trial.folder / "inputs")
    files = [path for path in inputs.rglob("*") if path.is_file()]
    if not files:
        return "no input"
    largest = max(files, key=lambda path: path.stat().st_size)
    content = largest.read_bytes()
    trial.job = trial.case.reading_from(inputs)
    trial.hold_half_way()
    largest.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
    trial.release()
    trial.expect_to_stop("failed", "changed while the job was running")
    largest.write_bytes(content)
    return trial.expect_to_resume()


def two_submissions(trial):
    trial.is_detached = True
    trial.rig.controls.order(hold_after=0)
    trial.revive()
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(trial.submit_command(), **pipes) for _ in range(2)]
    errors = [racer.communicate()[1] for racer in racers]
    statuses = [racer.returncode for racer in racers]
    assert sorted(statuses) == [0, 1], errors
    assert "Another run is writing" in errors[statuses.index(1)], errors
    trial.release()
    trial.expect_same_bits()


def two_submissions_on_s3(trial):
    trial.move_to_s3()
    two_submissions(trial)


def unit_fails(trial):
    stage, number = _late_unit(trial)
    trial.rig.controls.order(fail=[stage, number])
    trial.expect_to_stop("failed", re.escape(f"unit {number} of {stage!r}, with FloatingPointError: this unit always"))
    trial.expect_to_resume()


def unit_kills_workers(trial):
    stage, number = _late_unit(trial)
    trial.rig.controls.order(crash=[stage, number])
    trial.expect_to_stop("failed", re.escape(f"unit {number} of {stage!r}: every worker that ran it died"))
    trial.expect_to_resume()


def _late_unit(trial):
    """A unit in which a worker is now held."""
    trial.hold_half_way()
    return trial.rig.controls.begun()[-1]
