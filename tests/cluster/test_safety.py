import pickle
import sys

import fsspec
import numpy as np
import psutil
import pytest
import zarr

import distscore as ds
from distscore.core.paths import redacted
from distscore.engine.executors import connection, remote
from distscore.engine.executors.packing import pack
from distscore.engine.rounds import Unit
from distscore.profiles.reading import read_profile
from drills.ports import require_private
from drills.s3 import LocalS3

SECRET = "hunter2hunter2"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems hide sockets")
def test_a_local_cluster_listens_only_on_loopback():
    before = set(psutil.Process().children(recursive=True))
    with read_profile({"manager": "local", "workers": 1}).open() as access:
        started = set(psutil.Process().children(recursive=True)) - before
        assert any(entry.status == "LISTEN" for process in started for entry in process.net_connections())
        assert require_private([psutil.Process(), *started]) == []
        assert access.scheduler.startswith("tls://127.0.0.1:")


@pytest.mark.parametrize(("address", "host"), [("tcp://scheduler.example.org:8786", None), ("tcp://127.0.0.1:1", "::")])
def test_nothing_is_served_beyond_loopback_without_tls(address, host):
    profile = read_profile({"manager": "standing", "address": address})
    for command in (profile.scheduler_command, profile.worker_command):
        with pytest.raises(ds.InputError, match="Without TLS"):
            command(host)


@pytest.mark.parametrize(
    "arguments",
    [
        "mmd s3://key:SECRET@bucket/x y -o out",
        "mmd s3://key:123/SECRET@bucket/x y -o out",
        "mmd https://127.0.0.1/x?signature=SECRET y -o out",
        "mmd x y -o s3://key:SECRET@bucket/out",
        "mmd x y -o out --scheduler tls://me:SECRET@127.0.0.1:1",
        "mmd x y -o out --cluster https://me:SECRET@127.0.0.1/cluster.toml",
        "submit https://SECRET@127.0.0.1/job.toml",
        "status s3://key:SECRET@bucket/out",
        "cancel s3://key:SECRET@bucket/out",
    ],
)
def test_a_credential_in_a_url_is_refused_and_not_repeated(command, arguments, monkeypatch):
    for name, value in LocalS3(port=1).environment.items():
        monkeypatch.setenv(name, value)
    failed = command(*arguments.replace("SECRET", SECRET).split())
    assert (failed.returncode, "A URL holds a password" in failed.stderr) == (2, True)
    assert SECRET not in failed.stdout + failed.stderr


@pytest.mark.parametrize("text", ["at http://me:SECRET@host/a", "at 'http://host/a?b=SECRET'", "the key is SECRET."])
def test_a_library_message_loses_its_credentials(text, monkeypatch):
    if "://" not in text:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert "***" in (cleaned := redacted(text.replace("SECRET", SECRET)))
    assert SECRET not in cleaned


def test_a_failing_unit_tells_no_credential(job, monkeypatch):
    def failing(unit):
        raise ValueError(f"cannot fetch http://me:{SECRET}@host/chunk")

    monkeypatch.setattr(Unit, "run", failing)
    with pytest.raises(ds.RunError, match="host/chunk") as failure:
        ds.run(job)
    assert SECRET not in repr(
        [failure.value, failure.value.__notes__, failure.value.__cause__, ds.status(job["output"])]
    )


def test_secrets_in_fsspec_configuration_stay_out_of_tasks(monkeypatch):
    for name, value in LocalS3(port=1).environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"key": "dummy", "secret": SECRET})
    store = zarr.storage.FsspecStore.from_url("s3://bucket/x.zarr")  # which makes no request
    assert SECRET.encode() in pickle.dumps(store)
    assert SECRET.encode() not in pack(store)
    assert pickle.loads(pack(store)).fs.secret == SECRET


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_another_version_is_named(job, client, monkeypatch, joins_late):
    workers = sorted(client.nthreads())[: 1 + joins_late]
    if joins_late:
        monkeypatch.setattr(remote._Cluster, "inspect", lambda cluster: None)
    client.run(exec, "import distscore; distscore.__version__ = '0.0.1'", workers=workers)
    try:
        with pytest.raises(ds.RunError, match=rf"worker ({'|'.join(workers)}) has distscore 0\.0\.1"):
            ds.run(job, scheduler=client)
    finally:
        client.run(exec, f"import distscore; distscore.__version__ = {ds.__version__!r}")
    assert ds.status(job["output"]).units_done == 0


def test_a_worker_with_other_code_of_the_same_version_is_named(job, client):
    worker = min(client.nthreads())
    client.run(exec, "import distscore; distscore.__source_digest__ = 'of an earlier commit'", workers=[worker])
    try:
        with pytest.raises(ds.RunError, match=rf"worker {worker} has another build"):
            ds.run(job, scheduler=client)
    finally:
        client.run(exec, f"import distscore; distscore.__source_digest__ = {ds.__source_digest__!r}")


def test_a_worker_that_cannot_see_the_input_or_the_output_is_named(job, client, tmp_path):
    """fsspec's memory file system is the driver's alone."""
    with fsspec.open(unseen := f"memory://{tmp_path.name}/x.npy", "wb") as file:
        np.save(file, np.ones((9, 4)))
    with pytest.raises(
        ds.RunError, match=rf"worker {min(client.nthreads())} cannot see the input {unseen}.*1 of the other 1"
    ):
        ds.run({**job, "x": {"path": unseen}}, scheduler=client)
    with pytest.raises(ds.RunError, match=r"worker tcp.* cannot see the output memory"):
        ds.run(job, output=f"memory://{tmp_path.name}/out.zarr", scheduler=client)


def test_a_job_with_no_workers_says_so_and_gives_up(job, caplog, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(connection, "_QUIET_SECONDS", 0.1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        profile = {"manager": "standing", "address": cluster.scheduler_address, "patience": "1s"}
        with pytest.raises(ds.RunError, match=r"Gave up after waiting .* has no workers"):
            ds.run(job, cluster=profile)
    assert "Waiting for workers" in caplog.text
    assert "has no workers" in ds.status(job["output"]).error
