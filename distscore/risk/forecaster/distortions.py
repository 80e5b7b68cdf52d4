"""What goes wrong for someone who takes risk-averse reports at face value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Required, TypedDict, TypeVar, Unpack, overload

import numpy as np

from distscore.core.arrays import Array, is_labelled, is_lazy
from distscore.core.checks import reals
from distscore.core.dimensions import find_axis, unnamed_dims
from distscore.core.errors import InputError
from distscore.risk.forecaster.reports import optimal_report
from distscore.risk.forecaster.rules import PaymentScheme
from distscore.risk.forecaster.utilities import Utility

if TYPE_CHECKING:
    import xarray as xr
    from numpy.typing import NDArray

    from distscore.core.types import AnyArray, InMemory, Lazy
    from distscore.risk.types import LazyOrLabelled

Values = TypeVar("Values")

_TIE = 1e-9


class Coarsening(NamedTuple, Generic[Values]):
    """Three probabilities for each merged event. For a risk-neutral forecaster they are equal."""

    belief: Values
    asked_finely: Values  # the sum of the reports on its outcomes
    asked_coarsely: Values  # the report when only the merged events are asked about


@overload
def coarsening(
    belief: LazyOrLabelled,
    events: Sequence[Sequence[int]],
    *,
    rule: PaymentScheme,
    utility: Utility,
    outcome_dim: str | int = -1,
) -> Coarsening[LazyOrLabelled]: ...
@overload
def coarsening(
    belief: InMemory,
    events: Sequence[Sequence[int]],
    *,
    rule: PaymentScheme,
    utility: Utility,
    outcome_dim: str | int = -1,
) -> Coarsening[NDArray[np.float64]]: ...
def coarsening(
    belief: AnyArray,
    events: Sequence[Sequence[int]],
    *,
    rule: PaymentScheme,
    utility: Utility,
    outcome_dim: str | int = -1,
) -> Coarsening[Any]:
    """How merging outcomes into events changes the reports.

    Args:
        belief: Probability vectors along `outcome_dim`, along which the results have an entry for each event.
        events: The positions of each event's outcomes, such as [[0], [1, 2]]. Each outcome is in exactly one.
    """
    fine = optimal_report(belief, rule=rule, utility=utility, outcome_dim=outcome_dim)
    outcomes = _OutcomeAxis(belief, outcome_dim)
    if sorted(position for event in events for position in np.ravel(event)) != list(range(outcomes.count)):
        raise InputError(f"The events must hold each position from 0 to {outcomes.count - 1} once, not {events!r:.80}.")
    members = np.array([np.isin(np.arange(outcomes.count), event) for event in events], float)
    merged = outcomes.weighted_sums(belief, members).clip(0, 1)
    coarse = optimal_report(merged, rule=rule, utility=utility, outcome_dim=outcomes.dim)
    return Coarsening(merged, outcomes.weighted_sums(fine, members), coarse)


class _DominanceOptions(TypedDict, total=False):
    rule: Required[PaymentScheme]
    utility: Required[Utility]
    decider: Callable[[Array], InMemory] | None
    outcome_dim: str | int


@overload
def violates_dominance(
    first: xr.DataArray, second: xr.DataArray, prizes: InMemory, **options: Unpack[_DominanceOptions]
) -> xr.DataArray: ...
@overload
def violates_dominance(
    first: Lazy, second: InMemory, prizes: InMemory, **options: Unpack[_DominanceOptions]
) -> Lazy: ...
@overload
def violates_dominance(
    first: InMemory, second: Lazy, prizes: InMemory, **options: Unpack[_DominanceOptions]
) -> Lazy: ...
@overload
def violates_dominance(
    first: InMemory, second: InMemory, prizes: InMemory, **options: Unpack[_DominanceOptions]
) -> np.bool_ | NDArray[np.bool_]: ...
def violates_dominance(
    first: AnyArray,
    second: AnyArray,
    prizes: InMemory,
    *,
    rule: PaymentScheme,
    utility: Utility,
    decider: Callable[[Array], InMemory] | None = None,
    outcome_dim: str | int = -1,
) -> Any:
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
    outcomes = _OutcomeAxis(first, outcome_dim)
    prizes = reals("The prizes", prizes)
    worth = prizes if decider is None else np.asarray(decider(prizes), float)
    if not (
        prizes.shape == (outcomes.count,) == (_OutcomeAxis(second, outcome_dim).count,) and np.isfinite(worth).all()
    ):
        raise InputError(f"Both lotteries need one finite prize for each outcome, and the first has {outcomes.count}.")
    # How much likelier the first lottery makes each prize or a better one, and how much the decider prefers it.
    is_as_good = prizes >= np.unique(prizes)[:, None]
    lead = outcomes.weighted_sums(outcomes.difference(first, second), is_as_good.astype(float))
    scaled = (worth - worth.min()) / (np.ptp(worth) or 1)
    preference = outcomes.weighted_sums(outcomes.difference(*reports), scaled[None]).sum(outcomes.dim)
    least, most = lead.min(outcomes.dim), lead.max(outcomes.dim)
    first_dominates = (least > -1e-14) & (most > 1e-14)
    second_dominates = (most < 1e-14) & (least < -1e-14)
    return (first_dominates & (preference < -_TIE)) | (second_dominates & (preference > _TIE))


class _OutcomeAxis:
    """Arithmetic along the outcomes of any kind of array."""

    def __init__(self, data: Any, dim: str | int) -> None:
        self.dim: Any
        self.count: int
        dims = tuple(data.dims) if is_labelled(data) else unnamed_dims(np.ndim(data))
        axis = find_axis("outcome_dim", dim, "the belief", dims)
        if is_labelled(data):
            self.dim = dims[axis]
            self.count = data.sizes[self.dim]
        else:
            # Counted from the end, since the utility's parameters may add leading axes.
            self.dim = axis - len(dims)
            self.count = _as_array(data).shape[self.dim]

    def weighted_sums(self, data: Any, matrix: Array) -> Any:
        """Replace the outcomes by sums over them, one with each row of the matrix as its weights."""
        if is_labelled(data):
            import xarray as xr

            weighed = xr.dot(data, xr.DataArray(matrix, dims=("_row", self.dim)), dim=self.dim)
            return weighed.rename(_row=self.dim).transpose(*data.dims)
        return np.moveaxis(np.moveaxis(_as_array(data), self.dim, -1) @ matrix.T, -1, self.dim)

    def difference(self, first: Any, second: Any) -> Any:
        if is_labelled(first):
            import xarray as xr

            try:
                first, second = xr.align(first, second, join="exact")
            except xr.AlignmentError as error:
                raise InputError(f"The two lotteries have different labels: {error}") from error
        return _as_array(first) - _as_array(second)


def _as_array(data: Any) -> Any:
    return data if is_lazy(data) or is_labelled(data) else reals("A belief", data)
