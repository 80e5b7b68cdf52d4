import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import distscore as ds
from distscore.report import query as querying
from distscore.report import records
from distscore.report.query import Query, answered
from distscore.report.select import selected
from distscore.report.table import RowOrder

RESULT = xr.Dataset(
    {
        "crps": (("model", "lat"), [[2, 4, np.nan], [1, 1, 7]], {"weight": "crps_weight"}),
        "rmse": (("model", "lat"), [[3.0, 4, np.nan], [1, 1, 1]], {"weight": "crps_weight", "pooling": "rms"}),
        "skill": (("model", "lat"), np.zeros((2, 3)), {"pooling": "none"}),
        "n_cases": (("model", "lat"), [[1, 3, 0], [2, 2, 2]]),
        "crps_weight": (("model", "lat"), [[1.0, 3, 0], [1, 1, 4]], {"detail": 1}),
        "by_day": (("time", "lead"), np.arange(6.0).reshape(3, 2), {"detail": 1}),
    },
    {
        "model": np.array(["=1+1", "b,\x1b[31m"], np.dtypes.StringDType()),
        "lat": np.float32([0.3, 0.2, 0.1]),
        "time": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-29"]),
        "lead": pd.to_timedelta([6, 36], "h"),
    },
    {"kind": "score", "created": "2024-03-01T00:00", "distscore_version": "0"},
)


def text(form="table", order=None, results=None, **query):
    return "".join(answered(results or {"a": RESULT}, Query(**query), form, order or RowOrder()))


def rows(**options):
    return json.loads(text("json", **options))


@pytest.mark.parametrize(
    ("selection", "positions"),
    [
        ("lat=0.1", [2]),
        ("lat=0.1,0.3", [0, 2]),
        ("lat=0.2..0.3", [0, 1]),
        ("lat=..0.2", [1, 2]),
        ("lat~0.24", [1]),
        ("time=2024-02", [1, 2]),
        ("time=..2024-02-01", [0, 1]),
        ("time~2024-02-20", [2]),
        ("lead=36h", [1]),
        ("lead=7h..", [1]),
        ("model==1+1", [0]),
        ("model=b,\x1b[31m", [1]),
    ],
)
def test_selections(selection, positions):
    dim = selection.replace("~", "=").partition("=")[0]
    xr.testing.assert_identical(selected(RESULT, [selection]), RESULT.isel({dim: positions}))


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("lat=0.25", "no label"),
        ("lat=5..", "no label"),
        ("lta=1", "Did you mean 'lat'"),
        ("model~a", "text"),
        ("lat", "A filter is like"),
    ],
)
def test_bad_selections_are_explained(selection, message):
    with pytest.raises(ds.InputError, match=message):
        selected(RESULT, [selection])


@settings(max_examples=300)
@given(
    st.sampled_from(["lat", "time", "lead", "model", ""]),
    st.sampled_from("=~"),
    st.lists(
        st.text(max_size=4) | st.sampled_from(["..", ",", "0.2", "2024", "-02", "nan", "1e999", "h", "9999"]),
        max_size=4,
    ),
)
def test_any_selection_keeps_a_part_of_one_dimension_or_is_named_in_its_refusal(dim, operator, parts):
    try:
        kept = selected(RESULT, [dim + operator + "".join(parts)])
    except ds.InputError as error:
        assert dim in str(error) or "A filter is like" in str(error)  # noqa: PT017
    else:
        assert kept.sizes[dim]
        xr.testing.assert_identical(kept, RESULT.sel({dim: kept[dim]}))


@pytest.mark.parametrize("cells_in_memory", [1, 100])
def test_a_mean_respects_weights_and_counts(monkeypatch, cells_in_memory):
    monkeypatch.setattr(querying, "_CELLS_IN_MEMORY", cells_in_memory)
    first, second = rows(mean=["lat"])
    assert first == {"model": "=1+1", "crps": 3.5, "rmse": pytest.approx((57 / 4) ** 0.5), "n_cases": 4}
    assert (second["crps"], second["n_cases"]) == (5, 6)
    assert rows(names=["crps"], mean=["lat", "model"]) == [{"crps": 4.4}]
    with pytest.raises(ds.InputError, match="would mislead"):
        rows(names=["skill"], mean=["lat"])


def test_sorting_limits_and_extremes(monkeypatch):
    monkeypatch.setattr(records, "_CELLS_AT_ONCE", 2)
    assert [row["crps"] for row in rows(order=RowOrder("crps", descending=True, limit=3))] == [7, 4, 2]
    assert [row["crps"] for row in rows()] == [2, 4, None, 1, 1, 7]
    assert [row["crps"] for row in rows(names=["crps"], least=["model"])] == [1, 1, 7]


def test_csv_has_one_record_for_each_cell_and_labels_stay_text():
    found = list(csv.DictReader(io.StringIO(text("csv", names=["crps", "by_day"]))))
    assert len(found) == 6 + 6
    assert (found[0]["model"], found[0]["crps"]) == ("'=1+1", "2.0")
    assert (found[-1]["time"], found[-1]["lead"], found[-1]["by_day"]) == ("2024-02-29", "36h", "5.0")


def test_the_summary_names_everything_and_labels_cannot_colour_the_terminal():
    printed = text()
    assert all(word in printed for word in ("kind score", "by_day", "2024-01-31", r"\x1b[31m"))
    assert "\x1b" not in printed


def test_stores_side_by_side():
    results = {"a": RESULT, "b": RESULT.isel(lat=[0]) + 1}
    header, first, *_ = text(results=results, names=["crps"], selections=["lat=0.3"]).splitlines()
    assert (header.split(), first.split()) == (
        ["model", "lat", "crps", "(a)", "crps", "(b)"],
        ["=1+1", "0.3", "2", "3"],
    )
    assert [row["store"] for row in rows(results=results, names=["crps"])] == ["a"] * 6 + ["b"] * 2


@pytest.mark.parametrize("stored", [[0, 5, 180, 350, 356], [0, 5, -180, -10, -4]])
@pytest.mark.parametrize(
    ("selection", "positions"),
    [
        ("lon=-10..5", [0, 1, 3, 4]),
        ("lon=355..0", [0, 4]),
        ("lon=..-5", [2, 3]),
        ("lon=0..360", [0, 1, 2, 3, 4]),
        ("lon=-4,350", [3, 4]),
        ("lon~-3.7", [4]),
        ("lon~359", [0]),
    ],
)
def test_longitudes_match_in_either_convention(stored, selection, positions):
    result = xr.Dataset({"at": ("lon", range(5))}, {"lon": np.float32(stored)})
    assert selected(result, [selection])["at"].values.tolist() == positions


def test_options_that_would_mislead_are_refused():
    with pytest.raises(ds.InputError, match="needs --sort"):
        RowOrder(descending=True)
    with pytest.raises(ds.InputError, match="name it with --var"):
        rows(least=["model"])
    with pytest.raises(ds.InputError, match="selected twice"):
        rows(selections=["lat=0.1", "lat=0.2"])
    assert selected(RESULT, ["lat=0.3..0.2"]).sizes["lat"] == 2
