import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import distscore as ds
from distscore.elicitation import CostMarket, settle_market

GRID = np.linspace(-3, 3, 61)
KERNELS = [ds.Gaussian(1.0), ds.Gaussian(0.05), ds.Energy(), ds.CustomKernel(lambda x, y: x @ y.T)]
UNIT = KERNELS[0]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_cost_is_the_conjugate(kernel, rng):
    grid, shares = rng.normal(size=(8, 2)), rng.normal(size=8)
    gram, even = 3 * kernel(grid, grid), np.full(8, 1 / 8)
    best = optimize.minimize(
        lambda p: p @ gram @ p / 2 - p @ (gram @ even + shares),
        even,
        bounds=[(0, 1)] * 8,
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-13,
    )
    market = CostMarket(grid, kernel=kernel, liquidity=3)
    assert market.quote(shares) == pytest.approx(-best.fun - even @ gram @ even / 2, abs=1e-8)
    assert market.quote(shares) == market.trade("a", shares)
    np.testing.assert_allclose(market.prices, best.x, atol=1e-5)


@pytest.mark.parametrize("size", [1e-6, 0.1, 1e4])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_costs_are_path_independent_and_the_loss_is_bounded(kernel, size, rng):
    trades, (direct, winding) = size * rng.normal(size=(4, 61)), (CostMarket(GRID, kernel=kernel) for _ in range(2))
    paid = sum(winding.trade(trader, shares) for trader, shares in enumerate(trades))
    assert paid == pytest.approx(direct.trade("a", trades.sum(axis=0)), rel=1e-11, abs=1e-10)
    assert winding.prices.min() >= 0
    assert winding.prices.sum() == pytest.approx(1)
    assert winding.quote(np.full(61, 2.0)) == pytest.approx(2)
    assert winding.quote(-trades.sum(axis=0)) == pytest.approx(-paid, rel=1e-11, abs=1e-10)
    assert winding.settle(GRID[trades.sum(axis=0).argmax()]).maker_loss <= winding.worst_case_loss + 1e-9


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_it_pays_what_the_market_scoring_rule_pays(kernel, rng):
    reports, market = (
        {"a": rng.choice(GRID, 9), "b": rng.choice(GRID, 500)},
        CostMarket(GRID, kernel=kernel, liquidity=5),
    )
    for trader, report in reports.items():
        market.trade(trader, market.shares_for(market.on_grid(report)))
    expected = settle_market(reports, GRID[40], opening=GRID, kernel=kernel, liquidity=5)
    np.testing.assert_allclose(
        market.settle(GRID[40] + 0.01).profit, expected.payoff, atol=5e-10 * np.abs(kernel(GRID, GRID)).max()
    )


@pytest.mark.parametrize("bandwidth", [0.1, 1.0])
def test_prices_move_to_a_belief(bandwidth):
    market, belief = CostMarket(GRID, kernel=ds.Gaussian(bandwidth)), stats.norm.pdf(GRID, 0.5, 0.8)
    market.trade("a", market.shares_for(belief))
    np.testing.assert_allclose(market.prices, belief / belief.sum(), atol=1e-5)


@pytest.mark.parametrize("form", [dict, pd.Series, lambda shares: pd.Series(shares).to_xarray()])
def test_named_shares_go_to_their_outcomes(form):
    weather, line = CostMarket(["rain", "sun", "snow"], kernel=ds.Delta()), CostMarket(GRID, kernel=UNIT)
    assert weather.quote(form({"snow": 1, "rain": 2})) == weather.quote([2, 0, 1])
    assert line.quote(form({0.3: 1})) == line.quote(np.arange(61) == 33)
    with pytest.raises(ds.InputError, match="not on the grid"):
        line.quote(form({0.35: 1}))


def test_a_sure_and_right_trader_wins_the_worst_case():
    market = CostMarket(["rain", "sun", "snow"], kernel=ds.Delta(), liquidity=10, opening=[5, 4, 1])
    np.testing.assert_allclose(market.prices, [0.5, 0.4, 0.1])
    market.trade("a", market.shares_for(market.on_grid(["snow"])))
    with pytest.raises(ds.InputError, match="not on the grid"):
        market.settle("hail")
    assert market.worst_case_loss == pytest.approx(5 * (0.5**2 + 0.4**2 + 0.9**2))
    assert market.settle("snow").profit.sel(trader="a") == pytest.approx(market.worst_case_loss)
    for call in (lambda: market.trade("a", [0, 0, 1]), lambda: market.settle("rain")):
        with pytest.raises(ds.InputError, match="settled"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CostMarket([1, 1, 2], kernel=UNIT), "more than once"),
        (lambda: CostMarket(np.arange(5000), kernel=UNIT), "limit"),
        (lambda: CostMarket(GRID, kernel=ds.Gaussian()), "proper"),
        (lambda: CostMarket(GRID, kernel=UNIT, liquidity=-1), "liquidity"),
        (lambda: CostMarket([1, 2], kernel=UNIT, opening=[0, 0]), "above zero"),
        (lambda: CostMarket([1, 2], kernel=UNIT).trade("a", [1]), "2 numbers"),
        (lambda: CostMarket([1, 2], kernel=UNIT).trade("a", [1, np.nan]), "nan"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()
