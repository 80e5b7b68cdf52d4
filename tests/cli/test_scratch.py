"""A job that is stopped while it writes a draft leaves nothing behind."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import distscore as ds

JOB = 'kind = "score"\noutput = "out"\nforecast = { path = "table.csv" }\n'
MMD_JOB = 'kind = "mmd"\noutput = "out"\nx = { path = "x.npy" }\ny = { path = "x.npy" }\n'
# This holds a job for ever once it has written the draft of its result, and the demo once it has written a store.
HOLDING = """
import pathlib, sys, time
import xarray
import distscore
from distscore.cli.app import main

write = xarray.Dataset.to_zarr

def write_and_hold(*arguments, **options):
    write(*arguments, **options)
    pathlib.Path("held").touch()
    while True:
        time.sleep(0.01)

xarray.Dataset.to_zarr = write_and_hold
main() if sys.argv[1:] else distscore.run("mmd.toml")
"""


@pytest.fixture
def scratch(here, tmp_path_factory):
    (here / "table.csv").write_text("site,m1,m2,observed\na,1,2,3\nb,2,3,4\n")
    (here / "job.toml").write_text(JOB)
    np.save(here / "x.npy", np.arange(9.0))
    (here / "mmd.toml").write_text(MMD_JOB)
    (here / "holding.py").write_text(HOLDING)
    return tmp_path_factory.mktemp("scratch")


def drafts_in(*folders):
    return [path for folder in folders for path in folder.rglob("distscore-" + "[0-9a-f]" * 32)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stopped(arguments, ending, scratch):
    """Signal the whole process group while a draft is there, as a terminal does. Returns the status."""
    with subprocess.Popen(
        [sys.executable, "holding.py", *arguments.split()],
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
        start_new_session=True,
    ) as process:
        try:
            wait_until(lambda: process.poll() is not None or Path("held").exists())
            assert len(drafts_in(Path(), scratch)) == 1
            os.killpg(process.pid, ending)
            return process.wait(60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 1)])
@pytest.mark.parametrize("arguments", ["run mmd.toml", "run mmd.toml -o memory://out", "demo"])
def test_a_command_clears_up_before_it_exits(scratch, arguments, ending, status):
    assert stopped(arguments, ending, scratch) == status
    assert list(scratch.iterdir()) == drafts_in(Path()) == []


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [("run mmd.toml", signal.SIGKILL), ("", signal.SIGTERM)],
    ids=["a command", "a Python program"],
)
def test_a_process_that_is_killed_leaves_only_what_the_next_run_removes(scratch, arguments, ending):
    assert stopped(arguments, ending, scratch) != 0
    assert list(scratch.iterdir()) == []
    ds.run("mmd.toml")
    assert drafts_in(Path()) == []
    assert not Path("out.partial").exists()


def test_the_python_api_leaves_the_process_as_it_was(scratch, monkeypatch):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, os.environ.get("TMPDIR"), tempfile.tempdir, set(psutil.Process().children())

    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = state()
    ds.run(Path("job.toml"))
    assert state() == before
    assert list(scratch.iterdir()) == []
