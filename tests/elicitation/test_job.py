from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import distscore as ds
from distscore.elicitation import settle_market, settle_wagers
from tests import oracles
from tests.contract import JobContract
from tests.stores import save

UNIT = ds.Gaussian(1.0)
REPORTS = {"zoe": [0.5, 1.5, 4.0], "al": [1.0], "mia": [-1.0, 2.0]}
WAGERS = {"zoe": 5, "al": 1, "mia": 2}


@pytest.fixture
def stored(tmp_path, rng):
    """Three reports of different sizes, with their wagers."""
    reports = {name: rng.normal(size=(size, 4)) for name, size in zip(WAGERS, (900, 5, 400), strict=True)}
    padded = np.full((3, 900, 4), np.nan)
    for target, rows in zip(padded, reports.values(), strict=True):
        target[: len(rows)] = rows
    variables = {"samples": (("forecaster", "sample", "feature"), padded), "stake": ("forecaster", [*WAGERS.values()])}
    xr.Dataset(variables, {"forecaster": np.array(list(WAGERS), object)}).to_zarr(
        tmp_path / "r.zarr", consolidated=False
    )
    outcomes = rng.normal(size=(1500, 4))
    job = {
        "kind": "sample-score",
        "output": str(tmp_path / "out.zarr"),
        "report": {"path": str(tmp_path / "r.zarr"), "variable": "samples"},
        "outcomes": {"path": save(tmp_path / "outcomes.zarr", outcomes)},
        "kernel": {"bandwidth": 1.0},
        "nan_policy": "omit",
    }
    return job, reports, outcomes


class TestScores(JobContract):
    @pytest.fixture
    def job(self, stored):
        return {**stored[0], "kernel": {"bandwidth": [1.0, 2.0]}}

    def test_scores_by_forecaster(self, expected, stored):
        _, reports, outcomes = stored
        score = float(expected.sample_score.sel(forecaster="mia", bandwidth=1))
        assert score == pytest.approx(oracles.sample_score(UNIT, reports["mia"], outcomes))

    def test_the_stochastic_score_is_near(self, job, expected):
        found = ds.run({**job, "pairs_per_row": 5})
        assert found.sample_score.attrs["estimator"] == "stochastic"
        errors = abs(found.sample_score - expected.sample_score)
        assert ((errors > 0) & (errors < 4 * found.standard_error)).all()


class TestMarket(JobContract):
    @pytest.fixture
    def job(self, stored, tmp_path):
        opening = {"path": save(tmp_path / "opening.zarr", np.eye(4))}
        return {**stored[0], "fee": 0.001, "market": {"opening": opening, "liquidity": 10}}

    def test_payoffs(self, expected, stored):
        direct = settle_market(*stored[1:], opening=np.eye(4), kernel=UNIT, liquidity=10, fee=0.001)
        xr.testing.assert_allclose(expected.payoff, direct.payoff)


@pytest.mark.parametrize("wagers", ["stake", dict(sorted(WAGERS.items()))], ids=type)
def test_a_wagering_round_from_a_store(wagers, stored):
    job, reports, outcomes = stored
    if wagers == "stake":
        del job["report"]["variable"]
    found = ds.run({**job, "wagering": {"wagers": wagers}})
    xr.testing.assert_allclose(found.payment, settle_wagers(reports, outcomes, wagers=WAGERS, kernel=UNIT).payment)


@pytest.fixture
def tabled(here):
    rows = [f"{name},{value},{WAGERS[name]},1" for name, values in REPORTS.items() for value in values]
    Path("reports.csv").write_text("\n".join(["forecaster,rate,wager,round", *rows, "zoe,9,7,2"]))
    Path("outcome.csv").write_text("rate\n1.2\n")
    return {
        "kind": "sample-score",
        "output": "out.zarr",
        "report": {"path": "reports.csv", "where": ["round=1"]},
        "outcomes": {"path": "outcome.csv"},
        "kernel": {"bandwidth": 1.0},
    }


def test_a_wagering_round_from_a_table(tabled):
    found = ds.run({**tabled, "wagering": {"wagers": "wager"}}).payment.to_series().to_dict()
    assert found == pytest.approx(settle_wagers(REPORTS, 1.2, wagers=WAGERS, kernel=UNIT).payment.to_series().to_dict())


def test_a_market_follows_the_order_of_the_table(tabled):
    tabled["report"]["columns"] = ["rate"]
    found = ds.run({**tabled, "market": {"opening": {"path": "outcome.csv"}}})
    xr.testing.assert_allclose(found.payoff, settle_market(REPORTS, 1.2, opening=[1.2], kernel=UNIT).payoff)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"wagering": {"wagers": "wager"}}, "rows of zoe differ"),
        ({"market": {"opening": {"path": "outcome.csv"}}}, "rows of zoe do not lie together"),
        ({"wagering": {"wagers": {**WAGERS, "al": -1}}}, "wager must be zero or"),
        ({"wagering": {"wagers": [1, 2, 3]}}, "wagers must be"),
        ({"wagering": {"wagers": 1}, "fee": 0.1}, "no fee"),
        ({"wagering": {"wagers": 1}, "pairs_per_row": 5}, "not both"),
        ({"wagering": {"wagers": 1}, "kernel": {"name": "energy"}}, "bounded"),
        ({"kernel": {"bandwidth": "median"}}, "proper"),
        ({"cross_pairs": True}, "pairs_per_row"),
        ({"fee": -1}, "fee"),
    ],
)
def test_bad_jobs_are_refused(keys, message, tabled):
    with pytest.raises(ds.InputError, match=message):
        ds.run({**tabled, "report": {"path": "reports.csv", "columns": ["rate"]}, **keys})
