"""A table is a plan like any other: in units, on any scheduler, whatever the order of its rows."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import distscore as ds
from distscore.job import prepare
from distscore.jobfile import load
from tests.contract import JobContract, Watch
from tests.tiny_parts import make_units_tiny

KEYS = ["model", "date", "site"]


@pytest.fixture(autouse=True)
def _tiny_units(monkeypatch):
    make_units_tiny(monkeypatch)


@pytest.fixture
def rows(rng):
    """Each case's rows lie together."""
    labels = [["a", "b"], pd.date_range("2024-01-06", periods=12, freq="7D"), ["x", "y", "z"], range(7)]
    table = pd.MultiIndex.from_product(labels, names=[*KEYS, "member"]).to_frame(index=False)
    return table.assign(value=rng.normal(size=len(table)), observed=np.tile(rng.normal(size=36).repeat(7), 2))


def means_by_hand(rows):
    scores = rows.groupby(KEYS).apply(lambda case: float(ds.crps(case.value.values, case.observed.values[0])))
    return scores.groupby("model").mean()


def with_strays(rows):
    is_stray = rows.index.isin([24, 300])
    return pd.concat([rows[~is_stray], rows[is_stray]])


class TestOneTable(JobContract):
    @pytest.fixture(params=["a.csv", "a.parquet"])
    def job(self, request, rows, tmp_path):
        path, table = tmp_path / request.param, with_strays(rows)
        table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path, row_group_size=60)
        keys = {"scores": ["crps", "energy", "rank-histogram"], "vector_dims": ["site"], "per_case": True}
        keys |= {"anomalies": {"start": 2024, "end": 2024}, "output": str(tmp_path / "out.zarr")}
        return {"kind": "score", "forecast": {"path": str(path)}, **keys}


class TestHub(JobContract):
    @pytest.fixture
    def job(self, rows, stored, tmp_path):
        names = {"date": "target_end_date", "site": "location", "member": "output_type_id", "observed": "observation"}
        table = rows.rename(columns=names).assign(output_type="sample")
        for (model, date), own in table.groupby(["model", "target_end_date"]):
            stored(own.drop(columns=["model", "observation"]), f"hub/model-output/{model}/{date:%F}-{model}.csv")
        truth = table[["target_end_date", "location", "observation"]].drop_duplicates()
        stored(truth, "hub/target-data/time-series.csv")
        (tmp_path / "hub/hub-config").mkdir()
        (tmp_path / "hub/hub-config/tasks.json").write_text(json.dumps({"rounds": []}))
        hub = {"path": str(tmp_path / "hub")}
        return {"kind": "score", "forecast": hub, "by": ["location"], "output": str(tmp_path / "out.zarr")}


@pytest.mark.parametrize(
    ("arrange", "is_read_twice"),
    [
        (lambda rows: rows, False),
        (lambda rows: rows.sample(frac=1, random_state=0), False),
        (lambda rows: rows.sort_values("member", kind="stable"), False),
        (with_strays, True),
    ],
    ids=["together", "shuffled", "by member", "strays"],
)
def test_any_order_of_rows_gives_one_result(rows, stored, tmp_path, monkeypatch, arrange, is_read_twice):
    watch, job = Watch(monkeypatch), {"kind": "score", "forecast": stored(arrange(rows), "f.csv")}
    result = ds.run(job, output=tmp_path / "out.zarr", scheduler="synchronous")
    assert_allclose(result.crps, means_by_hand(rows))
    assert (result.fewest_members == 7).all()
    assert any(stage.startswith("sort rows") for stage, _ in watch.take()) == is_read_twice


@pytest.mark.parametrize("repeated", [slice(24, 25), slice(21, 28)], ids=["a row", "a case"])
def test_duplicates_are_found_however_far_apart(run, rows, repeated):
    with pytest.raises(ds.InputError, match="duplicate rows for date = 2024-01-13, site = x"):
        run(pd.concat([rows[:400], rows[repeated], rows[400:]]))


def test_appending_rows_changes_only_the_last_unit(rows, stored):
    def spans(table):
        reader = next(iter(prepare(load({"kind": "score", "forecast": stored(table, "f.csv")})).plan.inputs.values()))
        return [[part.span for part in reader.parts[unit]] for unit in reader.units]

    before, after = spans(rows[:400]), spans(rows)
    assert len(before) > 4
    assert after[: len(before) - 1] == before[:-1]


def test_too_little_memory_is_refused_before_any_work(rows, stored, tmp_path, monkeypatch):
    watch, job = Watch(monkeypatch), {"kind": "score", "forecast": stored(rows, "f.csv")}
    with pytest.raises(ds.InputError, match="memory"):
        ds.run(job, output=tmp_path / "out.zarr", memory="10MB")
    assert watch.take() == []


def test_a_result_keeps_no_spilled_rows(rows, stored, tmp_path):
    job = {"kind": "score", "forecast": stored(rows.sample(frac=1, random_state=0), "f.csv"), "per_case": True}
    result = ds.run(job, output=tmp_path / "out.zarr")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.csv", "out.zarr"]
    assert_allclose(result.crps_per_case.mean("case"), means_by_hand(rows))
