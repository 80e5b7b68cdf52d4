import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import distscore as ds
from distscore.elicitation import escrow, settle_market, settle_wagers, worst_case_loss
from distscore.engine.combined import _Prefixed
from distscore.engine.plan import Stage
from tests import oracles

UNIT = ds.Gaussian(1.0)
COSINE = ds.CustomKernel(lambda x, y: 5 * np.cos(x - y.T), bounds=(-5, 5))
points = st.floats(-20, 20, allow_subnormal=False).map(lambda value: round(value, 6))
reports = st.lists(st.lists(points, min_size=1, max_size=9), min_size=1, max_size=5)


def test_wagers_are_shared_out_by_score(rng):
    given, wagers = [rng.normal(size=(size, 2)) for size in (5, 300, 1)], np.array([1.0, 2, 7])
    scores = np.array([oracles.sample_score(UNIT, report, [[0.3, 0]]) for report in given])
    settled = settle_wagers(given, [0.3, 0], wagers=wagers, kernel=UNIT)
    np.testing.assert_allclose(settled.payment, wagers * (1 + scores - scores @ wagers / 10))
    assert settled.n_samples.values.tolist() == [5, 300, 1]


@given(reports, points, st.lists(st.floats(1e-3, 1e6), min_size=5), st.sampled_from([UNIT, ds.Delta(), COSINE]))
def test_wagering_is_budget_balanced_and_nobody_loses_more_than_their_wager(given, outcome, wagers, kernel):
    settled = settle_wagers(given, outcome, wagers=wagers[: len(given)], kernel=kernel)
    assert settled.payment.sum() == pytest.approx(sum(wagers[: len(given)]), rel=1e-12)
    assert (settled.payment >= 0).all()


@pytest.mark.parametrize(("kernel", "worst"), [(UNIT, 100), (COSINE, np.pi)], ids=repr)
def test_the_worst_report_loses_nearly_all(kernel, worst):
    settled = settle_wagers([[worst], [0]], 0, wagers=[1, 999], kernel=kernel)
    assert settled.payment[0] == pytest.approx(1 / 1000)


def test_honesty_pays_best_in_both_mechanisms(rng):
    belief, rival = rng.normal(size=40), rng.normal(1, 2, size=9)

    def gains(report):
        wagered = settle_wagers([rival, report], belief, wagers=[3, 1], kernel=UNIT).profit[1]
        return np.array([wagered, settle_market([rival, report], belief, opening=[0], kernel=UNIT).payoff[1]])

    honest = gains(belief)
    for lie in (belief + 0.05, belief * 0.95, belief * 1.05, belief[1:], rival, [belief.mean()]):
        assert (gains(lie) < honest).all()


@pytest.mark.parametrize(
    "wagers",
    [{"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1}), xr.DataArray([2, 1], {"forecaster": ["b", "a"]}), [1, 2]],
    ids=type,
)
def test_wagers_are_matched_by_name(wagers):
    settled = settle_wagers({"a": [0], "b": [1, 2]}, 0, wagers=wagers, kernel=UNIT)
    assert settled.wager.to_series().to_dict() == {"a": 1, "b": 2}


def test_lazy_reports_give_lazy_payments(rng):
    given = rng.normal(size=(3, 50, 2))
    for settle, options in [(settle_wagers, {"wagers": 2}), (settle_market, {"opening": given[0, :9]})]:
        lazy = settle(da.from_array(given, chunks=(2, 20, 1)), [0, 1], kernel=UNIT, **options)
        assert lazy.chunks
        xr.testing.assert_identical(lazy.compute(), settle(given, [0, 1], kernel=UNIT, **options))


@given(reports, points, st.sampled_from([UNIT, ds.Energy()]))
def test_payoffs_telescope_and_split_into_payout_and_escrow(given, outcome, kernel):
    opening, rules = [-1.0, 0.0, 1.0], {"kernel": kernel, "liquidity": 7}
    settled, sequence = settle_market(given, outcome, opening=opening, fee=0.01, **rules), [opening, *given]
    scores = np.array([oracles.sample_score(kernel, report, [outcome]) for report in sequence])
    fees = 0.01 * np.array([len(report) for report in given])
    np.testing.assert_allclose(settled.payoff, 7 * np.diff(scores) - fees, atol=1e-11)
    np.testing.assert_allclose(settled.payoff, settled.payout - settled.escrow - settled.fees, atol=1e-11)
    assert settled.maker_loss == pytest.approx(7 * (scores[-1] - scores[0]) - fees.sum(), abs=1e-11)
    assert settled.maker_loss <= settled.worst_case_loss
    rise = oracles.mean_gram(kernel, given[0], given[0]) - oracles.mean_gram(kernel, opening, opening)
    assert [settled.escrow[0], escrow(given[0], opening, **rules)] == pytest.approx([7 * rise / 2] * 2, abs=1e-11)


def test_joined_plans_keep_every_part_of_their_stages():
    public = {name for name in vars(Stage) if not name.startswith("_")}
    assert public <= set(vars(_Prefixed))


def test_the_worst_case_is_reached(rng):
    opening, possible = rng.normal(size=30), np.linspace(-2, 3, 6)
    settled = settle_market([[1, 2], [100]], 100, opening=opening, kernel=UNIT, liquidity=3)
    assert settled.maker_loss == pytest.approx(settled.worst_case_loss)
    assert settled.maker_loss == pytest.approx(worst_case_loss(opening, kernel=UNIT, liquidity=3))
    losses = [settle_market([[sure]], sure, opening=opening, kernel=ds.Energy()).maker_loss for sure in possible]
    assert max(losses) == pytest.approx(worst_case_loss(opening, kernel=ds.Energy(), possible=possible))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wagers": [1, -1]}, "wager must be zero or a positive"),
        ({"wagers": [1, np.nan]}, "wager"),
        ({"wagers": 0}, "above zero"),
        ({"wagers": [1, 2, 3]}, "2 reports"),
        ({"wagers": {"a": 1, "c": 1}}, "lacks b"),
        ({"kernel": ds.Energy()}, "bounded"),
        ({"kernel": ds.CustomKernel(COSINE.function)}, "bounded"),
        ({"kernel": ds.Gaussian()}, "proper"),
        ({"kernel": ds.Gaussian([1, 2])}, "one bandwidth"),
    ],
)
def test_bad_wagering_rules_are_refused(options, message):
    with pytest.raises(ds.InputError, match=message):
        settle_wagers({"a": [0], "b": [1]}, 0, **{"wagers": 1, "kernel": UNIT, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fee": -1}, "fee"),
        ({"liquidity": 0}, "liquidity"),
        ({"opening": []}, "opening is empty"),
        ({"opening": [[1, 2]]}, "features"),
        ({"kernel": ds.Gaussian()}, "proper"),
    ],
)
def test_bad_market_rules_are_refused(options, message):
    with pytest.raises(ds.InputError, match=message):
        settle_market([[0], [1]], 0, **{"opening": [0], "kernel": UNIT, **options})


def test_an_unbounded_kernel_has_no_worst_case():
    with pytest.raises(ds.InputError, match="bounded"):
        worst_case_loss([0, 1], kernel=ds.Energy())
