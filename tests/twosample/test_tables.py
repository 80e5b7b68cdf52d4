"""`distscore mmd` on tables."""

import numpy as np
import pandas as pd
import pytest

import distscore as ds
from tests import oracles
from tests.contract import JobContract
from tests.stores import save
from tests.twosample.test_job import published

ENERGY = ["--kernel", "energy", "-o", "out.zarr"]
TWO_SITES = ["--x-where", "site=1", "--y-where", "site=2"]


@pytest.fixture
def frame(rng):
    columns = {"site": rng.integers(1, 4, 60), "note": "fine", "a": rng.normal(size=60), "b": rng.normal(size=60)}
    return pd.DataFrame(columns).round(6)


def exact(frame, columns=("a", "b"), weights=None):
    x, y = (frame[frame.site == site] for site in (1, 2))
    return oracles.mmd2(ds.Energy(), x[list(columns)], y[list(columns)], True, x.get(weights), y.get(weights))


def found(command, *arguments):
    finished = command("mmd", *arguments, *ENERGY)
    assert finished.returncode == 0, finished.stderr
    return ds.open_results("out.zarr")


class TestContract(JobContract):
    @pytest.fixture
    def job(self, tmp_path, rng):
        pd.DataFrame({"label": rng.choice(["p", "q", "r"], 9000), "a": rng.normal(size=9000)}).to_csv(
            tmp_path / "t.csv"
        )
        return {
            "kind": "mmd",
            "output": str(tmp_path / "out.zarr"),
            "x": {"path": str(tmp_path / "t.csv")},
            "by": "label",
        }


@pytest.mark.parametrize(("name", "writer"), [("t.csv", "to_csv"), ("t.parquet", "to_parquet"), ("t.xlsx", "to_excel")])
def test_neither_the_index_nor_the_filtered_column_is_a_feature(command, frame, name, writer):
    getattr(frame, writer)(name, index=True)
    assert float(found(command, name, *TWO_SITES).mmd2) == pytest.approx(exact(frame))


def test_an_id_column_must_be_left_out_by_name(command, frame):
    frame.rename_axis("id").to_csv("t.csv")
    refused = command("mmd", "t.csv", *TWO_SITES, *ENERGY)
    assert (refused.returncode, "'id' may be an index" in refused.stderr) == (2, True)
    assert float(found(command, "t.csv", *TWO_SITES, "--columns", "b").mmd2) == pytest.approx(exact(frame, "b"))


def test_columns_match_by_name_and_can_weigh(command, frame, rng):
    frame["w"] = rng.uniform(size=60)
    frame[frame.site == 1][["a", "b", "w"]].to_csv("x.csv")
    frame[frame.site == 2][["w", "b", "a"]].rename(columns=str.upper).to_csv("y.tsv", sep="\t")
    assert float(found(command, "x.csv", "y.tsv", "--weights", "w").mmd2) == pytest.approx(exact(frame, weights="w"))


def test_a_table_against_a_store(command, frame):
    frame.to_csv("t.csv")
    store = save("y.zarr", frame[frame.site == 2][["a", "b"]].to_numpy())
    result = found(command, "t.csv", store, "--x-where", "site=1", "--columns", "a,b")
    assert float(result.mmd2) == pytest.approx(exact(frame))


def test_all_groups_of_a_column(command, frame):
    frame.to_csv("t.csv")
    result = found(command, "t.csv", "--by", "site")
    assert result.group.values.tolist() == [1, 2, 3]
    assert float(result.mmd2.sel(group=2, other_group=1)) == pytest.approx(exact(frame))


def test_a_column_can_tell_ragged_sets_apart(here, frame):
    frame.to_csv("t.csv")
    np.save("y.npy", np.eye(2))
    sides = {"report": {"path": "t.csv", "forecaster_dim": "site"}, "outcomes": {"path": "y.npy"}}
    result = ds.run({"kind": "sample-score", "output": "out.zarr", "kernel": {"name": "energy"}, **sides})
    expected = [oracles.sample_score(ds.Energy(), rows[["a", "b"]], np.eye(2)) for _, rows in frame.groupby("site")]
    np.testing.assert_allclose(result.sample_score, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give Y, or split X"),
        (["--x-where", "site=1", "--y-where", "site=9"], "No row of"),
        (["--by", "a"], "have no 'a'"),
        (["--by", "sight"], "Did you mean 'site'"),
        (["--by", "site"], "NaN in row 4 of x"),
        (["--by", "site", "--permutations", 9], "cannot go with by"),
    ],
)
def test_the_cause_is_named(command, frame, arguments, message):
    frame.assign(a=frame.a.mask(frame.index == 4)).to_csv("t.csv")
    refused = command("mmd", "t.csv", *arguments, *ENERGY)
    assert (refused.returncode, message in refused.stderr) == (2, True), refused.stderr


def test_the_iris_species(real_data, command):
    result = found(command, real_data / "two_sample/iris.csv", "--by", "species")
    distances = 25 * result.mmd2_biased.values[np.triu_indices(3, 1)]
    np.testing.assert_allclose(distances, published(real_data)["iris_edist_alpha1"], rtol=1e-12)


def test_categories_may_be_text(tmp_path):
    (tmp_path / "x.csv").write_text("colour\nblue\nblue\n7\n07\n")
    (tmp_path / "y.csv").write_text("colour\n blue\nred\n7\n")
    x, y = ({"path": tmp_path / name, "columns": ["colour"]} for name in ("x.csv", "y.csv"))
    result = ds.run({"kind": "mmd", "x": x, "y": y, "kernel": {"name": "delta"}}, output=tmp_path / "out")
    assert result.mmd2 == pytest.approx(ds.mmd2([0, 0, 1, 2], [0, 3, 1], kernel=ds.Delta()))
