import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
import zarr

import distscore as ds
from distscore.cluster import keeper
from distscore.engine.store.output import Output
from distscore.profiles import slurm
from tests.contract import assert_same_bits


def test_a_job_outlives_its_terminal(job, tmp_path, command):
    (tmp_path / "job.toml").write_text(tomli_w.dumps(job))
    terminal = ["sh", "-c", '"$0" -m distscore submit job.toml && kill -s HUP 0', sys.executable]
    ended = subprocess.run(terminal, start_new_session=True, capture_output=True, text=True)
    assert (ended.returncode, "starting" in ended.stdout) == (-signal.SIGHUP, True)
    waited = command("status", job["output"], "--wait", "--json")
    status = json.loads(waited.stdout)
    assert (waited.returncode, status["state"], status["units_done"]) == (0, "done", status["units_total"])
    assert_same_bits(ds.open_results(job["output"]), ds.run(job, output=tmp_path / "expected.zarr"))
    assert ds.cancel(job["output"]).state == "done"
    assert not Path(job["output"] + ".partial").exists()


def test_a_submitted_job_uses_a_client_and_records_its_failure(job, client, tmp_path, caplog):
    """The NaN is found only by a unit, long after `submit` has returned."""
    zarr.open_array(job["y"]["path"] + "/data")[7, 1] = float("nan")
    assert ds.submit(job, scheduler=client).is_active
    assert "This process owns the Client's cluster" in caplog.text
    status = ds.status(job["output"], wait=True)
    assert (status.state, "NaN in row 7 of y" in status.error) == ("failed", True)
    assert status.error in Path(status.log, "driver.log").read_text()
    assert Path(status.log).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "1MB"}, "needs about"),
        ({"cluster": {"manager": "slurn"}}, "Did you mean 'slurm'"),
        ({"cluster": {"manager": "local"}, "scheduler": "threads"}, "Leave out --scheduler"),
        ({"cluster": {"manager": "pbs", "worker": {"cores": 1, "memory": "1GB"}}}, "no qsub here"),
    ],
)
def test_submit_refuses_at_once_what_cannot_run(job, options, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ds.InputError, match=message):
        ds.submit(job, **options)
    assert not Path(job["output"] + ".partial").exists()


@pytest.mark.parametrize("start", [ds.run, ds.submit])
def test_a_queue_that_refuses_a_job_is_quoted(job, start, tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1")
    (tmp_path / "sbatch").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ds.RunError, match=r"(?s)The queue refused.*invalid partition"):
        start(job, cluster={"manager": "slurm", "host": "127.0.0.1", "worker": {"cores": 1, "memory": "4GB"}})
    assert ds.status(job["output"]).state == "failed"


def test_submit_refuses_at_once_to_replace_another_result(job):
    ds.run(job)
    with pytest.raises(ds.InputError, match="--overwrite"):
        ds.submit({**job, "kernel": {"name": "energy"}})
    assert ds.status(job["output"]).state == "done"


@pytest.mark.parametrize("name", ["status", "cancel"])
def test_an_output_with_no_job_is_bad_input(command, name):
    failed = command(name, "absent.zarr")
    assert (failed.returncode, "No job has been" in failed.stderr, os.listdir()) == (2, True, [])


def test_a_queued_driver_is_lost_once_it_leaves_the_queue(job, monkeypatch):
    lease = Output(job["output"]).claim()
    lease.end(state="queued", batch_job="slurm 12", pid=None)
    monkeypatch.setattr(slurm, "ended", lambda jobs: set())
    assert ds.status(job["output"]).state == "queued"
    with pytest.raises(ds.RunError, match="batch job slurm 12, still queued"):
        ds.run(job)
    monkeypatch.setattr(slurm, "ended", set)
    assert ds.status(job["output"], wait=True).state == "lost"
    assert ds.cancel(job["output"]).state == "cancelled"
    assert "mmd2" in ds.run(job)


def test_text_from_a_store_cannot_steer_the_terminal(job, command):
    Output(job["output"]).claim().end(state="failed", error="\x1b[2Jgone\nstate done")
    shown = command("status", job["output"]).stdout
    assert ("\x1b" in shown, "\nstate" in shown, "gone" in shown) == (False, False, True)


def test_the_keeper_gives_up_on_a_driver_that_keeps_dying(tmp_path, monkeypatch):
    dying = tmp_path / "python"
    dying.write_text('#!/bin/sh\necho >>"$0.starts"; kill -9 $$\n')
    dying.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(dying))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert keeper.keep(tmp_path / "ticket.json") == 1
    assert len((tmp_path / "python.starts").read_text()) == 5


def test_status_and_small_jobs_import_little(job):
    program = (
        "import json, sys, distscore as ds; job = json.loads(sys.argv[1]); ds.status(job['output']); "
        "print('numpy' in sys.modules); ds.run(job, overwrite=True); print('distributed' in sys.modules)"
    )
    ds.run(job)
    assert subprocess.check_output([sys.executable, "-c", program, json.dumps(job)], text=True).split() == ["False"] * 2
