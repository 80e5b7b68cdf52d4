"""Spills and declared reads, on a small plan whose first stage spills rows and whose second reads them back."""

from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import pytest
import xarray as xr

import distscore as ds
from distscore.engine import eager
from distscore.engine.declared_reads import restricted_to
from distscore.engine.description import describe_plan
from distscore.engine.driver import Work, drive
from distscore.engine.executors.local import ExecutionOptions
from distscore.engine.plan import Plan, Stage, concatenated
from distscore.engine.progress import Progress
from distscore.engine.rounds import Unit
from distscore.engine.store.folder import folder_at
from distscore.engine.store.output import SPILL_FOLDER, Output
from distscore.engine.store.spills import SpillFolder, read_spill, spill
from distscore.io.catalog import Catalog
from tests.contract import Watch

VALUES = np.arange(12.0).reshape(4, 3)


@dataclass(frozen=True)
class SpillRows(Stage):
    rows_read: int = 1  # of which it declares one

    name = "rows"
    units = 4
    seconds = 0.0
    memory = 0

    def reads(self, unit):
        return [("values", np.s_[unit : unit + 1, 0:3])]

    def run(self, unit, inputs, known):
        row = inputs["values"][unit : unit + self.rows_read, 0:3]
        return {f"spill {unit}": spill(inputs, row.tobytes()), f"spill of nothing {unit}": spill(inputs, b"")}

    def merge(self, earlier, later):
        return earlier | later


class SumColumns(Stage):
    name = "columns"
    needs = ("rows",)
    units = 3
    seconds = 0.0
    memory = 0

    def run(self, unit, inputs, known):
        assert len(read_spill(known["rows"]["spill of nothing 0"], 0, 0)) == 0
        parts = [read_spill(known["rows"][f"spill {row}"], 8 * unit, 8 * unit + 8) for row in range(4)]
        return {"sums": np.frombuffer(b"".join(parts)).sum(keepdims=True)}

    def merge(self, earlier, later):
        return concatenated(earlier, later)


def plan_of(rows_read=1):
    def finish(known):
        return xr.Dataset({"sums": ("column", known["columns"]["sums"])})

    return Plan({"values": VALUES}, [SpillRows(rows_read), SumColumns()], finish)


def run(location, plan=None, scheduler="synchronous"):
    output = Output(location)
    lease = output.claim()
    with output.held(lease):
        drive(Work(plan or plan_of(), Catalog(), {}, {}), output, lease, ExecutionOptions(scheduler), Progress())
    return ds.open_results(location).sums.values.tolist()


@pytest.fixture(params=["disk", "object store"])
def location(request, tmp_path):
    yield str(tmp_path / "out") if request.param == "disk" else f"memory://{tmp_path.name}/out"
    memory = fsspec.filesystem("memory")
    if memory.exists(tmp_path.name):
        memory.rm(tmp_path.name, recursive=True)


@pytest.fixture
def watch(monkeypatch):
    return Watch(monkeypatch)


def interrupt(location, watch, after):
    watch.stop_after = after
    with pytest.raises(KeyboardInterrupt):
        run(location)
    watch.take()


def spill_of_row(location, row):
    work = folder_at(location + ".partial")
    [name] = [name for name in work.files(SPILL_FOLDER) if work.read(name) == VALUES[row].tobytes()]
    return work, name


def test_a_job_gives_what_memory_does_and_removes_its_spills(location):
    assert run(location, scheduler="threads") == eager.compute(plan_of()).sums.values.tolist() == [18, 22, 26]
    assert not folder_at(location + ".partial").is_occupied()


def test_a_resume_uses_the_spills_that_are_there(location, watch):
    interrupt(location, watch, after=5)
    assert run(location) == [18, 22, 26]
    assert watch.take() == [("columns", 1), ("columns", 2)]


@pytest.mark.parametrize("content", [None, b"", bytes(24)], ids=["missing", "empty", "changed"])
def test_only_the_unit_of_a_damaged_spill_runs_again(location, watch, content):
    interrupt(location, watch, after=5)
    work, name = spill_of_row(location, 2)
    if content is None:
        work.remove(name)
    else:
        work.write(name, content)
    assert run(location) == [18, 22, 26]
    assert watch.take() == [("rows", 2), ("columns", 1), ("columns", 2)]


def test_a_work_folder_that_was_moved_spills_again(tmp_path, watch):
    interrupt(str(tmp_path / "old"), watch, after=5)
    (tmp_path / "old.partial").rename(tmp_path / "new.partial")
    assert run(str(tmp_path / "new")) == [18, 22, 26]


def test_a_spill_that_goes_during_the_job_stops_it_until_it_resumes(location, monkeypatch):
    run_unit = Unit.run

    def removing(unit):
        if (unit.stage.name, unit.number) == ("columns", 1):
            work, name = spill_of_row(location, 2)
            work.remove(name)
        return run_unit(unit)

    with monkeypatch.context() as patch:
        patch.setattr(Unit, "run", removing)
        with pytest.raises(ds.RunError, match="was removed or cut short"):
            run(location)
    assert run(location) == [18, 22, 26]


def test_a_spill_after_the_end_does_no_harm_and_the_next_run_removes_it(location, watch):
    run(location)
    watch.take()
    SpillFolder(f"{location}.partial/{SPILL_FOLDER}").keep(b"from a task that ran twice")
    assert ds.status(location).state == "done"
    assert run(location) == [18, 22, 26]
    assert watch.take() == []
    assert not folder_at(location + ".partial").is_occupied()


def test_a_file_that_is_not_ours_among_the_spills_stays(tmp_path, watch):
    interrupt(str(tmp_path / "out"), watch, after=5)
    notes = Path(tmp_path, "out.partial", SPILL_FOLDER, "notes.txt")
    notes.write_text("mine")
    run(str(tmp_path / "out"))
    assert list(notes.parent.iterdir()) == [notes]


def test_every_handle_in_an_array_is_checked(tmp_path):
    folder = SpillFolder(str(tmp_path))
    handles = np.stack([folder.keep(b"first"), folder.keep(b"second")])
    assert folder.holds_all_of({"spills": handles})
    Path(handles[1]).unlink()
    assert not folder.holds_all_of({"spills": handles})


def test_describing_a_plan_writes_nothing(here, watch, monkeypatch):
    monkeypatch.setattr(SpillFolder, "keep", lambda *_: pytest.fail("It spilled to a folder"))
    assert "7 units" in describe_plan(Work(plan_of(), Catalog(), {}, {}).plan, ExecutionOptions())
    assert watch.take() == [("rows", 0)]
    assert list(here.iterdir()) == []


def test_a_job_stops_at_a_read_that_was_not_declared(tmp_path):
    with pytest.raises(ds.RunError, match=r"unit 0 of 'rows'.*'values', which it had not declared"):
        run(str(tmp_path / "out"), plan_of(rows_read=2))


@pytest.fixture
def restricted():
    return restricted_to({"x": VALUES, "y": VALUES}, [("x", np.s_[0:2, 0:3]), ("x", np.s_[3:4, 1:2])])


@pytest.mark.parametrize("box", [np.s_[0:2, 0:3], np.s_[1:2, 1:3], np.s_[:2, :], np.s_[3:, 1:2]], ids=str)
def test_a_box_within_a_declared_one_is_read(restricted, box):
    assert (restricted["x"].shape, restricted["x"].dtype) == (VALUES.shape, VALUES.dtype)
    np.testing.assert_array_equal(restricted["x"][box], VALUES[box])


@pytest.mark.parametrize(
    ("name", "box"),
    [("x", np.s_[0:3, 0:3]), ("x", np.s_[3:4, 0:2]), ("x", np.s_[:, 1:2]), ("x", np.s_[::-1, :]), ("y", np.s_[0:1, :])],
    ids=str,
)
def test_any_other_box_is_refused(restricted, name, box):
    with pytest.raises(AssertionError, match="had not declared"):
        restricted[name][box]
