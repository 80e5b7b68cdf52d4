import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import distscore as ds
from tests.contract import assert_same_bits
from tests.stores import save


@pytest.fixture
def stores(here, rng):
    return [save(name, rng.normal(size=(40, 2))) for name in ("x.zarr", "y.zarr")]


def test_help_imports_no_heavy_library():
    program = "import sys; from distscore.cli.app import exit_status; exit_status(['--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "typer" in modules
    assert not {"numpy", "dask", "xarray", "numba", "pydantic"} & set(modules)


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    buffered = {**os.environ, "PYTHONUNBUFFERED": ""}
    ended = subprocess.run(
        [sys.executable, "-m", "distscore", "--version"], stdout=writer, stderr=subprocess.PIPE, env=buffered
    )
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_demo_runs_twice_and_spares_a_foreign_folder(command, here):
    first = command("demo")
    assert (first.returncode, "mmd2" in first.stdout) == (0, True)
    assert command("demo").stdout == first.stdout
    (here / "demo/drift.toml").unlink()
    assert command("demo").returncode == 2


def test_a_saved_job_plans_and_runs_alike(command, stores):
    first = command("mmd", *stores, "-o", "out.zarr", "--bandwidth", "1.5", "--save-job", "jobs/job.toml")
    assert command("run", "jobs/job.toml", "-o", "again.zarr").stdout == first.stdout != ""
    plan = command("plan", "jobs/job.toml", "--set", "kernel.bandwidth=median")
    assert all(words in plan.stdout for words in ("median distance", "units", "Memory"))
    assert command("plan", "jobs/job.toml", "--memory", "1MB").returncode == 2


def test_query_selects_and_averages(command, stores):
    command("mmd", *stores, "-o", "out.zarr", "--bandwidth", "0.1", "--bandwidth", "2")
    values = ds.open_results("out.zarr").mmd2.values
    selected = command("query", "out.zarr", "--var", "mmd2", "--sel", "bandwidth=2", "--format", "json")
    assert json.loads(selected.stdout) == [{"bandwidth": 2, "mmd2": values[1]}]
    averaged = command("query", "out.zarr", "--var", "mmd2", "--mean", "bandwidth", "--format", "csv")
    assert averaged.stdout.split() == ["mmd2", str(values.mean())]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mmd x.zarr absent.zarr -o out.zarr", "absent.zarr does not exist"),
        ("mmd x.zarr y.zarr", "no output"),
        ("mmd x.zarr y.zarr -o out.zarr --kernel gausian", "Did you mean 'gaussian'"),
        ("mmd x.zarr y.zarr -o out.zarr --bandwidth 1,5", "1,5"),
        ("mmd x.zarr y.zarr -o out.zarr --scheduler thread", "Did you mean 'threads'"),
        ("mmd x.zarr y.zarr -o x.zarr --overwrite", "not a distscore result"),
        ("mmd x.zarr nan.npy -o out.zarr", "NaN in row 0 of y"),
        ("run absent.toml", "Cannot read the job file"),
        ("query x.zarr", "no distscore result"),
    ],
)
def test_bad_input_exits_with_2(command, stores, arguments, message):
    np.save("nan.npy", np.full((3, 2), np.nan))
    failed = command(*arguments.split())
    assert (failed.returncode, failed.stdout) == (2, "")
    assert message in failed.stderr


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_command_resumes(command, rng, ending, status):
    x, y = rng.normal(size=(2, 25_000, 16))
    arguments = ["mmd", save("x.zarr", x), save("y.zarr", y), "--bandwidth", "4", "-o"]
    command(*arguments, "expected.zarr")
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    running = [sys.executable, "-m", "distscore", *arguments, "out.zarr", "--workers", "1"]
    with subprocess.Popen(running, preexec_fn=hear_ctrl_c) as process:
        while process.poll() is None and len(list(Path().glob("out.zarr.partial/*/*with*"))) < 3:
            time.sleep(0.01)
        process.send_signal(ending)
    assert process.returncode == status
    assert re.search("Resuming .*x with y", command(*arguments, "out.zarr").stderr)
    assert_same_bits(ds.open_results("out.zarr"), ds.open_results("expected.zarr"))
