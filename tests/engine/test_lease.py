import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import distscore as ds
from distscore.engine.store.lease import CancelledError, SupersededError
from distscore.engine.store.output import Output
from distscore.engine.store.status import EXPIRY_SECONDS, lease_name


@pytest.fixture(params=["disk", "object store"])
def output(request, tmp_path):
    return Output(str(tmp_path / "out") if request.param == "disk" else f"memory://{tmp_path.name}/out[1]")


def rewrite(output, lease, *, silence=0, **changes):
    status = replace(lease.record.status, updated=time.time() - silence)
    output.work.write(lease_name(lease.number), replace(lease.record, status=status, **changes).encoded())


def test_one_of_many_takes_an_output(tmp_path):
    def take(_):
        barrier.wait()
        try:
            return Output(str(tmp_path / "out")).claim()
        except ds.RunError:
            return None

    barrier = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        assert len(list(filter(None, pool.map(take, range(8))))) == 1


def test_a_driver_elsewhere_is_alive_until_it_falls_silent(output):
    first = output.claim()
    rewrite(output, first, machine="elsewhere", processes=[], silence=EXPIRY_SECONDS - 5)
    assert output.status().driver_alive
    with pytest.raises(ds.RunError, match="Another run"):
        output.claim()
    rewrite(output, first, machine="elsewhere", processes=[], silence=EXPIRY_SECONDS + 5)
    assert (output.status().state, output.status().driver_alive) == ("lost", False)
    assert output.claim().number == 2


def test_a_process_that_got_a_dead_drivers_id_is_not_taken_for_it(output):
    first = output.claim()
    ((pid, birth),) = first.record.processes
    rewrite(output, first, processes=[(pid, birth - 100)])
    assert output.status().state == "lost"


def test_a_driver_that_was_replaced_neither_beats_nor_publishes(output):
    first = output.claim()
    rewrite(output, first, silence=EXPIRY_SECONDS + 5)
    second = output.claim()
    for action in (first.renew, lambda: output.publish(lambda folder: folder.mkdir(), first)):
        with pytest.raises(SupersededError):
            action()
    first.end(state="failed")
    second.renew()
    assert (output.status().state, output.result.is_occupied()) == ("starting", False)


def test_a_cancel_reaches_the_driver_and_its_successors_but_not_the_next_submission(output):
    first = output.claim()
    output.request_cancel()
    assert output.status().state == "cancelling"
    first.renew()
    for action in (first.raise_if_interrupted, lambda: output.claim(first.record.submission)):
        with pytest.raises(CancelledError):
            action()
    first.end(state="cancelled")
    second = output.claim()
    second.renew()
    second.raise_if_interrupted()
    with pytest.raises(SupersededError):
        output.claim(first.record.submission)


def test_a_damaged_lease_does_not_block_the_output(output, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    output.work.write(lease_name(output.claim().number), b'{"status": {"sta')
    assert output.status().state == "lost"
    assert output.claim().number == 2
