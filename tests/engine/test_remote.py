from unittest.mock import Mock

import pytest
from distributed.comm import CommClosedError

import distscore as ds
from distscore.engine.executors import remote
from distscore.engine.executors.connection import ClusterAccess
from distscore.engine.store.output import Output


@pytest.fixture
def run(client, tmp_path):
    def running(function, items):
        delivered = []
        with remote.connect(
            ClusterAccess(client), Output(str(tmp_path / "out")).claim(), 10, [], lambda *_: None
        ) as workers:
            workers.run(function, items, delivered.extend)
        return delivered

    return running


def test_brief_items_share_tasks_and_each_is_delivered_once(run, client, monkeypatch):
    """Some outcomes are too large to share a task, so their workers hand the rest of the bundle back."""
    tasks, submit = [], client.map
    monkeypatch.setattr(client, "map", lambda *given, key, **more: tasks.extend(key) or submit(*given, key=key, **more))
    sizes = [2**20 * (number % 1000 == 500) + number for number in range(5000)]
    assert sorted((size, len(outcome)) for size, outcome in run(bytes, sizes)) == sorted(zip(sizes, sizes, strict=True))
    assert len(tasks) < 1000


def test_a_large_function_reaches_the_workers(run):
    assert dict(run(bytes(range(256)).__mul__(1000).count, [0, 7])) == {0: 1000, 7: 1000}


def test_a_failure_on_a_worker_is_named(run):
    with pytest.raises(ds.RunError, match="failed at zero, with ValueError"):
        run(int, ["1", "zero"])


@pytest.mark.parametrize("method", ["gather", "run"])
@pytest.mark.parametrize("error", [CommClosedError("Stream is closed"), OSError("Timed out trying to connect")])
def test_a_connection_that_breaks_during_a_request_loses_nothing(run, client, monkeypatch, method, error):
    answer, errors = getattr(client, method), [error]

    def broken_once(*arguments, **options):
        if errors:
            raise errors.pop()
        return answer(*arguments, **options)

    monkeypatch.setattr(client, method, broken_once)
    assert sorted(run(abs, range(20))) == [(number, number) for number in range(20)]
    assert not errors


def test_a_connection_that_always_breaks_stops_the_job(run, client, monkeypatch):
    monkeypatch.setattr(client, "gather", Mock(side_effect=CommClosedError("Stream is closed")))
    with pytest.raises(ds.RunError, match="broke 10 times with no work done"):
        run(abs, range(20))
