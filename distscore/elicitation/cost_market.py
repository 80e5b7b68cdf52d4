"""A prediction market over a finite grid of outcomes, whose cost function is dual to the kernel score."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from distscore.core.arrays import Array, is_labelled, is_pandas
from distscore.core.errors import InputError
from distscore.elicitation import checks
from distscore.elicitation.entries import Entries, ReportReader
from distscore.elicitation.forms import DRAWS, load_rows
from distscore.elicitation.simplex import SimplexQuadratic
from distscore.gram.arguments import Side, align_features
from distscore.kernels.custom import Delta
from distscore.kernels.kernels import Kernel

if TYPE_CHECKING:
    import xarray as xr

    from distscore.core.types import AnyArray
    from distscore.elicitation.types import Report

    ByOutcome: TypeAlias = AnyArray | Mapping[Any, float]

MOST_OUTCOMES = 4096
_ROUNDING = 1e-6  # of the grid's extent


class CostMarket:
    """Sells shares that pay 1 if their outcome happens. To take the shares sold from q to q' costs C(q') - C(q).

    C(q) is the most of q · p - ½ liquidity · pᵀKp over the probability vectors p on the grid, where K is the kernel's
    matrix. The p that attains it is the market's `prices`. Shares and beliefs are arrays in the order of the grid, or
    mappings from outcomes.

    Args:
        grid: The outcomes, as a sample set without repeats.
        liquidity: The larger it is, the less a trade moves the prices, and the more the maker can lose.
        opening: The first prices, as a weight for each outcome. By default they are equal.
    """

    def __init__(
        self, grid: AnyArray, *, kernel: Kernel, liquidity: float = 1.0, opening: ByOutcome | None = None
    ) -> None:
        checks.require_one_bandwidth(kernel)
        self._reader = ReportReader(kernel, None, "raise", DRAWS, 0)
        self._grid = self._reader.read_report("grid", grid)
        if self._grid.samples.rows > MOST_OUTCOMES:
            raise InputError(f"The grid has {self._grid.samples.rows:,} outcomes. The limit is {MOST_OUTCOMES:,}.")
        self._points = load_rows(self._grid).astype(float)
        if len(np.unique(self._points, axis=0)) < len(self._points):
            raise InputError("The grid holds an outcome more than once. Remove the repeats.")
        kernel.diagonal(self._points)  # which checks a custom kernel
        gram = checks.check_finite("The kernel", kernel(self._points, self._points))
        self._quadratic = SimplexQuadratic(checks.check_liquidity(liquidity) * gram)
        self._gram = self._quadratic.matrix
        opening = np.ones(len(self._points)) if opening is None else opening
        self._prices = self._probabilities("The opening prices", opening)
        self._sold = self._gram @ self._prices  # the shares that would have led to these prices
        self._cost = float(self._sold @ self._prices / 2)
        self._opening = self._sold
        self._opening_cost = self._cost
        self._holdings: dict[Hashable, Array] = {}
        self._paid: dict[Hashable, float] = {}
        self._is_settled = False

    @property
    def prices(self) -> Array:
        """The implied distribution: the price of a very small number of each outcome's shares."""
        return self._prices.copy()

    @property
    def worst_case_loss(self) -> float:
        """The most that the maker can lose, whatever the trades and the outcome."""
        return float((self._gram.diagonal() / 2 - self._opening).max() + self._opening_cost)

    def shares_for(self, belief: ByOutcome) -> Array:
        """The best trade for a belief, given as a weight for each outcome. It moves the prices to that belief."""
        return np.asarray(self._gram @ self._probabilities("The belief", belief) - self._sold)

    def on_grid(self, report: Report, *, draws: int = 10 * DRAWS, seed: int = 0) -> Array:
        """A report in any form as a belief: the share of its samples that lie nearest to each outcome."""
        reader = ReportReader(self._reader.kernel, None, "raise", draws, seed)
        return self._round_to_grid(reader.read_report("report", report))

    def quote(self, shares: ByOutcome) -> float:
        """What a number of shares of each outcome would cost now. Negative numbers sell."""
        cost, _ = self._quadratic.conjugate(self._sold + self._in_grid_order("The shares", shares))
        return cost - self._cost

    def trade(self, trader: Hashable, shares: ByOutcome) -> float:
        """Buy the shares for the trader, and return their cost."""
        self._require_open()
        bought = self._in_grid_order("The shares", shares)
        held = self._holdings.get(trader, 0)
        cost, self._prices = self._quadratic.conjugate(self._sold + bought)
        charge = cost - self._cost
        self._cost = cost
        self._sold = self._sold + bought
        self._holdings[trader] = held + bought
        self._paid[trader] = self._paid.get(trader, 0) + charge
        return charge

    def settle(self, outcome: AnyArray) -> xr.Dataset:
        """Close the market at the grid's nearest outcome. Gives each trader's `paid`, `payout` and `profit`."""
        import xarray as xr

        self._require_open()
        happened = self._round_to_grid(self._reader.read_outcomes(outcome, Entries.of_array(self._grid)))
        self._is_settled = True
        paid = np.array(list(self._paid.values()))
        payout = np.array([held @ happened for held in self._holdings.values()])
        columns = {"paid": paid, "payout": payout, "profit": payout - paid}
        table = {name: ("trader", values) for name, values in columns.items()}
        traders = np.fromiter(self._paid, object, len(self._paid))
        return xr.Dataset({**table, "maker_loss": columns["profit"].sum()}, {"trader": traders})

    def _round_to_grid(self, given: Side) -> Array:
        """The share of the samples that lie nearest to each outcome."""
        _, nearest = self._nearest(given)
        return np.bincount(nearest, minlength=len(self._points)) / len(nearest)

    def _nearest(self, given: Side) -> tuple[Array, Array]:
        """Each sample's distance from the grid, and the position of its nearest outcome."""
        from scipy.spatial import KDTree

        distances, nearest = KDTree(self._points).query(load_rows(align_features(self._grid, given)))
        if isinstance(self._reader.kernel, Delta) and distances.any():
            raise InputError(f"The category in {given.samples.row_at(int(distances.argmax()))} is not on the grid.")
        return distances, nearest

    def _in_grid_order(self, name: str, given: Any) -> Array:
        if is_labelled(given) and given.indexes:
            given = given.to_series()
        if isinstance(given, Mapping) or is_pandas(given):
            given = self._place_on_grid(name, list(given.keys()), [amount for _, amount in given.items()])
        values = checks.check_values(name, given, lambda values: np.abs(values) < 1e100, "below 1e100 in magnitude")
        if values.shape != (len(self._points),):
            raise InputError(f"{name} must be {len(self._points):,} numbers, one an outcome, not {values.shape}.")
        return values

    def _place_on_grid(self, name: str, outcomes: list[Any], amounts: list[Any]) -> Array:
        distances, nearest = self._nearest(self._reader.read_report("the named outcomes", outcomes))
        is_on_grid = distances <= _ROUNDING * np.ptp(self._points)
        if not is_on_grid.all():
            raise InputError(f"{name}: {outcomes[is_on_grid.argmin()]!r} is not on the grid.")
        return np.bincount(nearest, checks.check_finite(name, amounts), len(self._points))

    def _probabilities(self, name: str, given: Any) -> Array:
        weights = checks.check_non_negative(name, self._in_grid_order(name, given))
        if not weights.any():
            raise InputError(f"{name} must have a weight above zero for some outcome.")
        return np.asarray(weights / weights.sum())

    def _require_open(self) -> None:
        if self._is_settled:
            raise InputError("This market has been settled. Open a new one.")
