import errno
import shutil
from pathlib import Path

import pytest
import zarr

import distscore as ds
from distscore.engine import driver
from distscore.engine.rounds import Unit
from distscore.engine.store.output import Output
from distscore.io.files import Piece
from tests.contract import Watch, assert_same_bits
from tests.stores import mmd_job


@pytest.fixture
def job(tmp_path, rng):
    return mmd_job(tmp_path, *rng.normal(size=(2, 10_000, 4)), kernel={"bandwidth": 1.0})


@pytest.fixture
def expected(job, tmp_path):
    return ds.run(job, output=tmp_path / "expected.zarr")


@pytest.fixture
def watch(expected, monkeypatch):
    return Watch(monkeypatch)


def checkpoints(job):
    return sorted(Path(job["output"] + ".partial").glob("*/x%20with%20y.*"))


def test_processes_give_the_same_bits(job, expected):
    assert_same_bits(ds.run(job, scheduler="processes"), expected)


def test_only_damaged_units_run_again(job, expected, watch, monkeypatch):
    monkeypatch.setattr(driver, "_MOST_UNSAVED_BYTES", 0)  # a file for each unit
    before = watch.interrupt(job, after=8)
    flipped, cut, swapped, source = checkpoints(job)[:4]
    flipped.write_bytes(flipped.read_bytes()[:-2] + b"\1" + flipped.read_bytes()[-1:])
    cut.write_bytes(b"")
    shutil.copy(source, swapped)
    assert_same_bits(ds.run(job), expected)
    assert set(before) & set(watch.take()) == {("x with y", 0), ("x with y", 1), ("x with y", 2)}


def test_a_changed_job_reuses_nothing(job, watch):
    before = watch.interrupt(job, after=8)
    ds.run({**job, "kernel": {"bandwidth": 2.0}})
    assert set(before) <= set(watch.take())


def test_a_changed_input_reuses_nothing(job, expected, watch):
    before = watch.interrupt(job, after=8)
    zarr.open_array(job["y"]["path"] + "/data")[7, 1] = 5
    assert float(ds.run(job).mmd2) != float(expected.mmd2)
    assert set(before) <= set(watch.take())


def test_another_version_reuses_nothing(job, expected, watch, monkeypatch):
    read, digest = [], Piece.digest
    monkeypatch.setattr(Piece, "digest", lambda piece: read.append(piece) or digest(piece))
    monkeypatch.setattr(driver, "_SECONDS_OF_DIGESTS_AT_RISK", 0)
    with monkeypatch.context() as patch:
        patch.setattr(ds, "__source_digest__", "of an earlier commit")
        before, pieces = watch.interrupt(job, after=8), len(read)
    assert_same_bits(ds.run(job), expected)
    assert set(before) <= set(watch.take())
    assert len(read) == 2 * pieces
    assert not Path(job["output"] + ".partial").exists()


def test_a_copied_input_resumes(job, watch, tmp_path):
    before = watch.interrupt(job, after=8)
    shutil.copytree(job["y"]["path"], tmp_path / "copy.zarr", copy_function=shutil.copy)
    ds.run({**job, "y": {"path": tmp_path / "copy.zarr"}})
    assert not set(before) & set(watch.take())


def test_a_slow_input_is_identified_again_only_if_it_was_written_to(job, expected, watch, monkeypatch):
    read, digest = [], Piece.digest
    monkeypatch.setattr(Piece, "digest", lambda piece: read.append(piece) or digest(piece))
    monkeypatch.setattr(driver, "_SECONDS_OF_DIGESTS_AT_RISK", 0)
    watch.interrupt(job, after=4)
    pieces = len(read)
    watch.interrupt(job, after=4)
    assert len(read) == pieces > 0
    zarr.open_array(job["y"]["path"] + "/data")[7, 1] = 5
    changed = ds.run(job)
    assert len(read) == 2 * pieces
    assert changed.attrs["inputs"] != expected.attrs["inputs"]
    assert_same_bits(ds.run(job), changed)
    assert not Path(job["output"] + ".partial").exists()


def test_an_input_that_changes_during_the_run_stops_it(job, monkeypatch):
    run = Unit.run

    def meddling(unit):
        if unit.number == 3:
            zarr.open_array(job["y"]["path"] + "/data")[7, 1] += 1
        return run(unit)

    monkeypatch.setattr(Unit, "run", meddling)
    with pytest.raises(ds.RunError, match=r"y\.zarr changed while"):
        ds.run(job)
    assert not Path(job["output"]).exists()


def test_a_full_disk_keeps_finished_units(job, expected, monkeypatch):
    write = Path.write_bytes

    def filling(path, content):
        if len(checkpoints(job)) >= 3:
            write(path, content[:9])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(driver, "_MOST_UNSAVED_BYTES", 0)
        patch.setattr(Path, "write_bytes", filling)
        with pytest.raises(ds.RunError, match="No space left"):
            ds.run(job)
    assert len(checkpoints(job)) == 3
    assert_same_bits(ds.run(job), expected)


def test_a_failing_unit_is_named(job, monkeypatch):
    run = Unit.run
    monkeypatch.setattr(Unit, "run", lambda unit: 1 / 0 if unit.number == 7 else run(unit))
    with pytest.raises(ds.RunError, match=r"unit 7 of 'x with y'.*ZeroDivisionError"):
        ds.run(job)


def test_another_result_is_replaced_only_when_asked(job):
    first, other = ds.run(job), {**job, "kernel": {"name": "energy"}}
    with pytest.raises(ds.InputError, match="--overwrite"):
        ds.run(other)
    assert_same_bits(ds.open_results(job["output"]), first)
    assert "Energy" in ds.run(other, overwrite=True).mmd2.attrs["kernel"]
    assert not Path(job["output"] + ".partial").exists()


@pytest.mark.parametrize("name", ["out.zarr", "out.zarr.partial"])
def test_a_foreign_folder_is_never_touched(job, tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "thesis.tex").write_text("mine")
    with pytest.raises(ds.InputError, match="Choose another output"):
        ds.run(job, overwrite=True)
    assert [path.name for path in (tmp_path / name).iterdir()] == ["thesis.tex"]


def test_the_output_may_not_lie_in_an_input(job):
    with pytest.raises(ds.InputError, match="overlaps the input"):
        ds.run(job, output=job["x"]["path"] + "/result")


def test_a_second_run_on_one_output_is_refused(job):
    Output(job["output"]).claim()
    with pytest.raises(ds.RunError, match="Another run"):
        ds.run(job)


def test_a_job_that_cannot_fit_does_not_start(job, watch):
    with pytest.raises(ds.InputError, match=r"needs about .* of memory"):
        ds.run(job, memory="100MB")
    assert watch.take() == []


def test_a_unit_is_tried_again_after_an_error_that_passes(job, expected, monkeypatch):
    run, failures = Unit.run, [ConnectionResetError(), OSError(errno.EBUSY, "Slow down")]

    def flaky(unit):
        if unit.number == 3 and failures:
            raise failures.pop()
        return run(unit)

    monkeypatch.setattr(Unit, "run", flaky)
    assert_same_bits(ds.run(job, scheduler="synchronous"), expected)
    assert failures == []
