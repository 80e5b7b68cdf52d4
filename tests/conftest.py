import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.contract")

settings.register_profile(
    "quick", max_examples=30, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets with published answers."""
    if not (folder := os.environ.get("DISTSCORE_TEST_DATA")):
        pytest.skip("DISTSCORE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def here(tmp_path, tmp_path_factory, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))  # where `submit` keeps its logs
    return tmp_path


@pytest.fixture(scope="session")
def client():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def command(here, capsys):
    """Runs the distscore command in this process, and returns its status, output and errors."""
    from subprocess import CompletedProcess

    from distscore.cli.app import exit_status

    def run(*arguments):
        capsys.readouterr()
        status = exit_status([str(argument) for argument in arguments])
        return CompletedProcess(arguments, status, *capsys.readouterr())

    return run
