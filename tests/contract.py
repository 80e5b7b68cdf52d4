"""What every kind of job promises. A kind's tests subclass `JobContract` and give it a `job` fixture."""

import json
import pickle
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import distscore as ds
from distscore.core.arrays import is_lazy
from distscore.engine.rounds import Unit
from distscore.engine.store.spills import SPILLS
from distscore.io import labelled
from distscore.job import prepare
from distscore.jobfile import load


def assert_same_bits(result, expected):
    assert set(result.variables) == set(expected.variables)
    for name, variable in expected.variables.items():
        assert result[name].dims == variable.dims
        if variable.dtype.kind in "OT":
            assert result[name].values.tolist() == variable.values.tolist(), name
        else:
            assert result[name].values.tobytes() == variable.values.tobytes(), name


class Watch:
    """Lists the units that run in this process, and can interrupt a job as Ctrl-C would."""

    def __init__(self, monkeypatch):
        self.ran = []
        self.stop_after = None
        run = Unit.run

        def watched(unit):
            if len(self.ran) == self.stop_after:
                self.stop_after = None
                raise KeyboardInterrupt
            self.ran.append((unit.stage.name, unit.number))
            return run(unit)

        monkeypatch.setattr(Unit, "run", watched)

    def interrupt(self, job, after, **options):
        self.ran, self.stop_after = [], after
        with pytest.raises(KeyboardInterrupt):
            ds.run(job, scheduler="synchronous", **options)
        return self.take()

    def take(self):
        ran, self.ran = self.ran, []
        return ran


class RecordingSource:
    """Marks the values that are read from a source."""

    def __init__(self, source):
        self.source = source
        self.shape = source.shape
        self.dtype = source.dtype
        self.was_read = np.zeros(source.shape, bool)

    def __getitem__(self, box):
        self.was_read[box] = True
        return self.source[box]


class JobContract:
    """`job` is a mapping with an output, whose plan has at least four units."""

    @pytest.fixture
    def expected(self, job, tmp_path):
        return ds.run(job, output=tmp_path / "expected.zarr", scheduler="synchronous")

    def test_schedulers_agree_to_the_bit(self, job, expected, client, tmp_path):
        for number, scheduler in enumerate(["threads", client]):
            assert_same_bits(ds.run(job, output=tmp_path / f"{number}.zarr", scheduler=scheduler), expected)

    def test_a_resume_runs_each_missing_unit_once(self, job, tmp_path, monkeypatch):
        watch = Watch(monkeypatch)
        expected = ds.run(job, output=tmp_path / "expected.zarr", scheduler="synchronous")
        every = watch.take()
        assert len(set(every)) == len(every) >= 4

        before = watch.interrupt(job, after=len(every) // 2)
        with pytest.raises(ds.DistscoreError, match="has not finished"):
            ds.open_results(job["output"])
        assert not Path(job["output"]).exists()

        assert_same_bits(ds.run(job), expected)
        assert sorted(before + watch.take()) == sorted(every)
        ds.run(job)
        assert watch.take() == []

    def test_each_input_is_read_only_as_declared(self, job, monkeypatch):
        """The driver must refuse any other read, and a unit must not get round it through a source of its own."""
        run = Unit.run
        stray_reads = []
        running = []

        def checked_run(unit):
            recorded = {name: RecordingSource(source) for name, source in unit.inputs.items() if name != SPILLS}
            running.append(unit)
            try:
                state = run(unit._replace(inputs={**unit.inputs, **recorded}))
            finally:
                running.pop()
            for name, source in recorded.items():
                declared = np.zeros(source.shape, bool)
                for read_name, box in unit.stage.reads(unit.number):
                    if read_name == name:
                        declared[box] = True
                assert not (source.was_read & ~declared).any(), (unit.stage.name, unit.number, name)
                if not declared.all():
                    with pytest.raises(AssertionError, match="had not declared"):
                        unit.inputs[name][tuple(slice(0, size) for size in source.shape)]
            return state

        def watch_for_stray_reads(owner):
            read = owner.__getitem__

            def watched(source, box):
                frames = [frame for frame, _ in traceback.walk_stack(None)]
                if running and not any(frame.f_code is RecordingSource.__getitem__.__code__ for frame in frames):
                    stray_reads.append((running[-1].stage.name, box))
                return read(source, box)

            monkeypatch.setattr(owner, "__getitem__", watched)

        watch_for_stray_reads(labelled._DecodedValues)  # through which every value of a store passes
        monkeypatch.setattr(Unit, "run", checked_run)
        ds.run(job, scheduler="synchronous")
        assert stray_reads == []

    def test_no_input_passes_through_dask(self, job):
        assert not any(map(is_lazy, prepare(load(job)).plan.inputs.values()))

    def test_tasks_hold_no_data(self, job):
        plan = prepare(load(job)).plan
        assert max(len(pickle.dumps(Unit(stage, 0, plan.inputs, {}))) for stage in plan.stages) < 50_000

    def test_plain_xarray_opens_the_result(self, job, expected, tmp_path):
        with warnings.catch_warnings(action="error"):
            stored = xr.open_zarr(tmp_path / "expected.zarr").load()
        assert_same_bits(stored, expected)
        assert stored.attrs["distscore_format"] == 1
        assert stored.attrs["distscore_version"] == ds.__version__
        assert {"seed", "inputs"} <= set(stored.attrs)

    def test_the_recorded_job_is_the_same_job(self, job, expected):
        assert load(json.loads(expected.attrs["job"])).settings() == load(job).settings()
