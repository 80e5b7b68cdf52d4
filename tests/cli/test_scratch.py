"""However a job is stopped, it leaves nothing in TMPDIR."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

import distscore as ds
from distscore.io.tables.sql import database

JOB = 'kind = "score"\noutput = "out"\nforecast = { path = "table.csv" }\n'
# Every process that runs this holds one step of a table job for ever, with a file in its spill folder.
HOLDING = """
import os, pathlib, pkgutil, sys, time
import distscore
from distscore.cli.app import main
from distscore.io.tables.sql import database

def hold(*_, **__):
    with database() as db:
        [(spill,)] = db.sql("SELECT current_setting('temp_directory')").fetchall()
        pathlib.Path(spill, "spilled").touch()
        while True:
            time.sleep(0.01)

owner, _, step = os.environ["HELD_STEP"].rpartition(".")
setattr(pkgutil.resolve_name(owner), step, hold)
if __name__ == "__main__":
    main() if sys.argv[1:] else distscore.run("job.toml")
"""
PLANNING, RUNNING = (f"distscore.verification.tabular.inputs:Tables.{step}" for step in ("of", "loaded"))


@pytest.fixture
def scratch(here, tmp_path_factory):
    (here / "table.csv").write_text("site,m1,m2,observed\na,1,2,3\nb,2,3,4\n")
    (here / "job.toml").write_text(JOB)
    (here / "holding.py").write_text(HOLDING)
    return tmp_path_factory.mktemp("scratch")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stopped(arguments, step, ending, scratch, *, with_its_shell=False):
    """Signal the whole process group while the step is held, as a terminal does. Returns the status."""
    with subprocess.Popen(
        [sys.executable, "holding.py", *arguments.split()],
        env={**os.environ, "TMPDIR": str(scratch), "HELD_STEP": step},
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
        start_new_session=True,
    ) as process:
        try:
            wait_until(lambda: process.poll() is not None or any(scratch.glob("*/spilled")))
            for child in psutil.Process(process.pid).children() if with_its_shell else ():
                child.kill()
            os.killpg(process.pid, ending)
            return process.wait(60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 1)])
@pytest.mark.parametrize(("arguments", "step"), [("run job.toml", RUNNING), ("plan job.toml", PLANNING)])
def test_a_command_clears_up_before_it_exits(scratch, arguments, step, ending, status):
    """The shell that stands by gets no time when a container's first process ends."""
    assert stopped(arguments, step, ending, scratch, with_its_shell=True) == status
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [("run job.toml --scheduler processes", signal.SIGINT), ("run job.toml", signal.SIGKILL), ("", signal.SIGTERM)],
    ids=["a worker", "a command", "a Python program"],
)
def test_a_process_that_is_killed_leaves_nothing(scratch, arguments, ending):
    assert stopped(arguments, RUNNING, ending, scratch) != 0
    wait_until(lambda: not any(scratch.iterdir()))


def test_ctrl_c_in_a_query_is_an_interrupt(scratch, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), database() as db:  # noqa: PT012
            db.execute("SET threads = 1")  # DuckDB looks for signals only between the tasks of this thread
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            db.sql("SELECT sum(hash(i)) FROM range(10_000_000_000) AS numbers(i)").fetchall()
    finally:
        signal.signal(signal.SIGINT, before)
    assert list(scratch.iterdir()) == []


def test_the_python_api_leaves_the_process_as_it_was(scratch, monkeypatch):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, os.environ.get("TMPDIR"), tempfile.tempdir, set(psutil.Process().children())

    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = state()
    ds.run(Path("job.toml"))
    assert state() == before
    assert list(scratch.iterdir()) == []
