import asyncio
from types import SimpleNamespace

import pytest

import distscore as ds
from distscore.profiles import worker_jobs
from distscore.profiles.batch import QUEUES
from distscore.profiles.reading import read_profile

WORKER = {"cores": 2, "memory": "4GB"}
NEEDS = {"htcondor": {"disk": "1GB"}, "oar": {"memory_per_core_property_name": "memcore"}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "lacks the key manager"),
        ({"manager": "local", "worker": 2}, "Did you mean 'workers'"),
        ({"manager": "local", "memory": "much"}, "Cannot read the memory limit"),
        ({"manager": "local", "patience": "a while"}, "Cannot read the duration"),
        ({"manager": "standing", "address": "host:8786"}, "like tls://host:8786"),
        ({"manager": "standing", "address": "tls://host:port"}, "port"),
        ({"manager": "standing", "address": "tls://host:8786"}, "needs the key certificates"),
        ({"manager": "standing", "address": "tls://host:8786", "certificates": "absent"}, "cluster certificates"),
        ({"manager": "slurm", "worker": WORKER | {"security": False}}, "cannot set security"),
        ({"manager": "slurm", "worker": WORKER | {"qeue": "a"}}, "qeue"),
        ({"manager": "slurm", "worker": {"cores": 2}}, "memory"),
        ({"manager": "slurm", "worker": WORKER | {"walltime": "90"}}, "HH:MM:SS"),
    ],
)
def test_a_bad_profile_says_what_is_wrong(keys, message):
    with pytest.raises(ds.InputError, match=message):
        read_profile(keys).require_usable()


@pytest.mark.parametrize("manager", QUEUES)
def test_every_queue_can_take_the_driver(manager, tmp_path, monkeypatch):
    async def keep_script(job, path):
        scripts.append(job.job_script())
        return "OAR_JOB_ID=7, submitted to cluster 7"

    scripts, worker = [], WORKER | NEEDS.get(manager, {})
    profile = read_profile({"manager": manager, "worker": worker})
    monkeypatch.setattr(profile._cluster_class.job_cls, "_submit_job", keep_script)
    assert profile.submit_driver("some.module", str(tmp_path / "ticket.json")).startswith(f"{manager} 7")
    assert f"-m some.module {tmp_path}/ticket.json" in scripts[0]


@pytest.mark.parametrize(("manager", "given", "seconds"), [("slurm", "2-01:00:30", 176_430), ("lsf", "01:30", 5400)])
def test_the_driver_knows_its_wall_time(manager, given, seconds):
    assert (
        read_profile({"manager": manager, "worker": WORKER, "driver": {"walltime": given}}).driver_seconds() == seconds
    )


def test_certificates_are_private_and_never_replaced(command, here):
    assert command("cluster", "certificates", "set").returncode == 0
    assert {path.stat().st_mode & 0o777 for path in (here / "set").iterdir()} == {0o600}
    assert b"PRIVATE" not in (authority := (here / "set/ca.pem").read_bytes())
    assert command("cluster", "certificates", "set").returncode == 2
    assert (here / "set/ca.pem").read_bytes() == authority


class Queue:
    """The parts of a dask-jobqueue cluster that `WorkerJobs` uses."""

    def __init__(self):
        self.worker_spec, self.workers, self.scheduler_info, self.number = {}, {}, {"workers": {}}, 1

    def new_worker_spec(self):
        while f"job-{self.number}" in self.worker_spec:
            self.number += 1
        return {f"job-{self.number}": {}}

    def sync(self, function, *arguments):
        asyncio.run(function(*arguments))

    def __await__(self):
        self.workers = {name: SimpleNamespace(job_id=name) for name in self.worker_spec}
        yield


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(worker_jobs, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(worker_jobs, "_SECONDS_BETWEEN_QUESTIONS", 0)


def test_only_a_worker_job_that_ended_is_replaced(impatient):
    queue = Queue()
    maintain = worker_jobs.WorkerJobs(queue, 3, "logs", lambda jobs: set())
    for joined in [[], ["job-1-0", "job-1-1", "job-2-0"], ["job-1-1"]]:
        queue.scheduler_info["workers"] = {name: {"name": name} for name in joined}
        maintain()
    assert list(queue.workers) == ["job-1", "job-3", "job-4"]


def test_worker_jobs_that_never_join_end_the_job(impatient):
    maintain = worker_jobs.WorkerJobs(Queue(), 2, "logs", set)
    for _ in range(3):
        maintain()
    with pytest.raises(ds.RunError, match="Their logs are in logs"):
        maintain()
