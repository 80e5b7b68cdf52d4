"""What every kind of job promises. A kind's tests subclass `JobContract` and give it a `job` fixture."""

import json
import pickle
import warnings
from pathlib import Path

import pytest
import xarray as xr

import distscore as ds
from distscore.engine.rounds import Unit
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
        self.ran, self.stop_after, run = [], None, Unit.run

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
