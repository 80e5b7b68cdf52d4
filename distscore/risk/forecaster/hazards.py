"""What goes wrong for someone who takes risk-averse reports at face value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distscore.core.arrays import Array, Data, is_labelled, is_lazy
from distscore.core.checks import reals
from distscore.core.errors import InputError
from distscore.risk.forecaster.reports import axis_of, dim_of, optimal_report
from distscore.risk.forecaster.rules import Scheme
from distscore.risk.forecaster.utilities import Utility

_TIE = 1e-9


class Coarsening(NamedTuple):
    """Three probabilities for each merged event. For a risk-neutral forecaster they are equal."""

    belief: Data
    asked_finely: Data  # the sum of the reports on its outcomes
    asked_coarsely: Data  # the report when only the merged events are asked about


def coarsening(
    belief: Data, events: Sequence[Sequence[int]], *, rule: Scheme, utility: Utility, outcome_dim: str | int = -1
) -> Coarsening:
    """How merging outcomes into events changes the reports.

    Args:
        belief: Probability vectors along `outcome_dim`, along which the results have an entry for each event.
        events: The positions of each event's outcomes, such as [[0], [1, 2]]. Each outcome is in exactly one.
    """
    fine = optimal_report(belief, rule=rule, utility=utility, outcome_dim=outcome_dim)
    outcomes = _Outcomes(belief, outcome_dim)
    if sorted(position for event in events for position in np.ravel(event)) != list(range(outcomes.count)):
        raise InputError(f"The events must hold each position from 0 to {outcomes.count - 1} once, not {events!r:.80}.")
    members = np.array([np.isin(np.arange(outcomes.count), event) for event in events], float)
    merged = outcomes.combined(belief, members).clip(0, 1)
    coarse = optimal_report(merged, rule=rule, utility=utility, outcome_dim=outcomes.dim)
    return Coarsening(merged, outcomes.combined(fine, members), coarse)


def violates_dominance(
    first: Data,
    second: Data,
    prizes: Data,
    *,
    rule: Scheme,
    utility: Utility,
    decider: Any = None,
    outcome_dim: str | int = -1,
) -> Data:
    """Whether a naive decision-maker prefers one lottery though the other first-order stochastically dominates it.

    Args:
        first: The forecaster's beliefs over the outcomes under one choice.
        second: Those under the other choice.
        prizes: What each outcome pays the decision-maker, under either choice.
        rule: How the forecaster is paid.
        utility: The forecaster's.
        decider: The decision-maker's utility, an increasing function of the prize; by default the prize itself.
    """
    reports = [
        optimal_report(belief, rule=rule, utility=utility, outcome_dim=outcome_dim) for belief in (first, second)
    ]
    outcomes, prizes = _Outcomes(first, outcome_dim), reals("The prizes", prizes)
    worth = prizes if decider is None else np.asarray(decider(prizes), float)
    if not (prizes.shape == (outcomes.count,) == (_Outcomes(second, outcome_dim).count,) and np.isfinite(worth).all()):
        raise InputError(f"Both lotteries need one finite prize for each outcome, and the first has {outcomes.count}.")
    # How much likelier the first lottery makes each prize or a better one, and how much the decider prefers it.
    lead = outcomes.combined(outcomes.difference(first, second), 1.0 * (prizes >= np.unique(prizes)[:, None]))
    scaled = (worth - worth.min()) / (np.ptp(worth) or 1)
    preference = outcomes.combined(outcomes.difference(*reports), scaled[None]).sum(outcomes.dim)
    least, most = lead.min(outcomes.dim), lead.max(outcomes.dim)
    first_dominates, second_dominates = (least > -1e-14) & (most > 1e-14), (most < 1e-14) & (least < -1e-14)
    return (first_dominates & (preference < -_TIE)) | (second_dominates & (preference > _TIE))


class _Outcomes:
    """Arithmetic along the outcomes of any kind of array."""

    def __init__(self, data: Data, dim: str | int) -> None:
        self.dim: Any = dim_of(dim, data) if is_labelled(data) else axis_of(dim, np.ndim(data)) - np.ndim(data)
        self.count: int = data.sizes[self.dim] if is_labelled(data) else _array(data).shape[self.dim]

    def combined(self, data: Data, matrix: Array) -> Data:
        """The sums that the rows of the matrix weigh, in place of the outcomes."""
        if is_labelled(data):
            import xarray as xr

            weighed = xr.dot(data, xr.DataArray(matrix, dims=("_row", self.dim)), dim=self.dim)
            return weighed.rename(_row=self.dim).transpose(*data.dims)
        return np.moveaxis(np.moveaxis(_array(data), self.dim, -1) @ matrix.T, -1, self.dim)

    def difference(self, first: Data, second: Data) -> Data:
        if is_labelled(first):
            import xarray as xr

            try:
                first, second = xr.align(first, second, join="exact")
            except xr.AlignmentError as error:
                raise InputError(f"The two lotteries have different labels: {error}") from error
        return _array(first) - _array(second)


def _array(data: Data) -> Data:
    return data if is_lazy(data) or is_labelled(data) else reals("A belief", data)
