"""From beliefs to reports and back, on NumPy, Dask and xarray."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np

from distscore.core.arrays import Array, is_labelled, is_lazy, slices_up_to
from distscore.core.blocks import Grid
from distscore.core.checks import reals
from distscore.core.dimensions import find_axis, unnamed_dims
from distscore.core.errors import InputError
from distscore.core.threads import on_all_cores
from distscore.risk.forecaster import binary, simplex
from distscore.risk.forecaster.rules import PaymentScheme
from distscore.risk.forecaster.utilities import CARA, Utility
from distscore.risk.probabilities import normalise_vectors, require_probabilities

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from distscore.core.types import AnyArray, InMemory
    from distscore.risk.types import LazyOrLabelled

OutcomeDim: TypeAlias = str | int | None
RowFunction: TypeAlias = Callable[[Array, PaymentScheme, Utility], Array]  # on flat probabilities, or rows of them

_VALUES_AT_ONCE = 2**16


@overload
def optimal_report(
    belief: LazyOrLabelled, *, rule: PaymentScheme, utility: Utility, outcome_dim: OutcomeDim = None
) -> LazyOrLabelled: ...
@overload
def optimal_report(belief: float, *, rule: PaymentScheme, utility: Utility, outcome_dim: None = None) -> np.float64: ...
@overload
def optimal_report(
    belief: InMemory, *, rule: PaymentScheme, utility: Utility, outcome_dim: OutcomeDim = None
) -> NDArray[np.float64]: ...
def optimal_report(belief: AnyArray, *, rule: PaymentScheme, utility: Utility, outcome_dim: OutcomeDim = None) -> Any:
    """The report that maximises the forecaster's expected utility, to within 1e-10. NaN gives NaN.

    Args:
        belief: Probabilities of an event, each taken on its own; or with `outcome_dim`, probability vectors.
        rule: Such as `Quadratic(scale=10)`.
        utility: Such as `CARA(0.5)`. Its parameters may be arrays, which broadcast against the beliefs.
        outcome_dim: The name or number of the axis along which beliefs sum to 1.

    Returns:
        The same kind of array as the beliefs. Where the utility's parameters are arrays, the result also takes on their
        dimensions, labels and laziness, which its declared type does not show.
    """
    return _RowwiseCall("belief", _optimal_reports, rule, utility).apply(belief, outcome_dim)


@overload
def implied_belief(
    report: LazyOrLabelled, *, rule: PaymentScheme, utility: Utility, outcome_dim: OutcomeDim = None
) -> LazyOrLabelled: ...
@overload
def implied_belief(report: float, *, rule: PaymentScheme, utility: Utility, outcome_dim: None = None) -> np.float64: ...
@overload
def implied_belief(
    report: InMemory, *, rule: PaymentScheme, utility: Utility, outcome_dim: OutcomeDim = None
) -> NDArray[np.float64]: ...
def implied_belief(report: AnyArray, *, rule: PaymentScheme, utility: Utility, outcome_dim: OutcomeDim = None) -> Any:
    """The belief for which this report is optimal: pᵢ ∝ qᵢ / u′(payoffᵢ). The arguments are those of `optimal_report`.

    Many beliefs lead to a report that is at a limit, or at 0 or 1 under the linear rule. This is the least extreme.
    """
    return _RowwiseCall("report", _implied_beliefs, rule, utility).apply(report, outcome_dim)


@overload
def payoff(report: LazyOrLabelled, *, rule: PaymentScheme, outcome_dim: OutcomeDim = None) -> LazyOrLabelled: ...
@overload
def payoff(report: float, *, rule: PaymentScheme, outcome_dim: None = None) -> np.float64: ...
@overload
def payoff(report: InMemory, *, rule: PaymentScheme, outcome_dim: OutcomeDim = None) -> NDArray[np.float64]: ...
def payoff(report: AnyArray, *, rule: PaymentScheme, outcome_dim: OutcomeDim = None) -> Any:
    """What the report earns if its event occurs; or with `outcome_dim`, for each outcome."""
    return _RowwiseCall("report", _payoffs, rule, CARA(0.0)).apply(report, outcome_dim)


def _optimal_reports(beliefs: Array, scheme: PaymentScheme, utility: Utility) -> Array:
    rule, effective_utility = binary.resolve_incentives(scheme, utility, _count_outcomes(beliefs))
    if beliefs.ndim == 1:
        return np.asarray(
            binary.expit(binary.report_logits(binary.logit(beliefs), rule, effective_utility)).clip(*rule.bounds)
        )
    simplex.require_solvable(rule, beliefs.shape[1])
    return simplex.optimal_reports(beliefs, rule, effective_utility)


def _implied_beliefs(reports: Array, scheme: PaymentScheme, utility: Utility) -> Array:
    rule, effective_utility = binary.resolve_incentives(scheme, utility, _count_outcomes(reports))
    rule.require_allowed(reports)
    if reports.ndim == 1:
        return binary.expit(binary.belief_logits(binary.logit(reports), rule, effective_utility))
    return simplex.implied_beliefs(reports, rule, effective_utility)


def _payoffs(reports: Array, scheme: PaymentScheme, utility: Utility) -> Array:
    rule, _ = scheme.effective_incentives(utility)
    rule.require_allowed(reports)
    with np.errstate(all="ignore"):
        if reports.ndim == 1:
            return scheme.payoffs(np.stack([reports, 1 - reports], axis=-1), None)[:, 0]
        return scheme.payoffs(reports, reports.shape[1])


def _count_outcomes(values: Array) -> int | None:
    return None if values.ndim == 1 else values.shape[1]


def require_scheme(rule: object) -> None:
    if not isinstance(rule, PaymentScheme):
        raise InputError(f"rule must be a rule, such as ds.risk.Quadratic() with its brackets, not {rule!r:.80}.")


@dataclass(frozen=True)
class _RowwiseCall:
    """Applies a function of rows to any kind of array, broadcast against the utility's parameters."""

    what: str
    function: RowFunction
    scheme: PaymentScheme
    utility: Utility

    def __post_init__(self) -> None:
        require_scheme(self.scheme)
        if not isinstance(self.utility, Utility):
            raise InputError(f"utility must have its coefficient, as ds.risk.CARA(0.5) does, not {self.utility!r:.80}.")

    def apply(self, data: Any, outcome_dim: OutcomeDim) -> Any:
        parameters = self.utility.parameters
        if any(map(is_labelled, (data, *parameters))):
            return self._apply_labelled(data, outcome_dim)
        data = data if is_lazy(data) else reals(f"The {self.what}", data)
        if outcome_dim is None:
            return self._apply_unlabelled(data, *parameters, has_outcomes=False)[()]
        axis = find_axis("outcome_dim", outcome_dim, f"the {self.what}", unnamed_dims(data.ndim)) - data.ndim
        result = self._apply_unlabelled(np.moveaxis(data, axis, -1), *parameters, has_outcomes=True)
        return np.moveaxis(result, -1, axis)

    def _apply_labelled(self, data: Any, outcome_dim: OutcomeDim) -> Any:
        import xarray as xr

        operands = (data, *self.utility.parameters)
        if any(np.ndim(operand) for operand in operands if not is_labelled(operand)):
            raise InputError(f"Give the {self.what}s and the utility's parameters all as xarray objects, or none.")
        dims = tuple(getattr(data, "dims", ()))
        core = [] if outcome_dim is None else [dims[find_axis("outcome_dim", outcome_dim, f"the {self.what}", dims)]]
        if any(set(core) & set(getattr(operand, "dims", ())) for operand in operands[1:]):
            raise InputError(f"The utility's parameters cannot vary along {core[0]!r}, the dimension of the outcomes.")
        try:
            result = xr.apply_ufunc(
                self._apply_unlabelled,
                *operands,
                input_core_dims=[core, *[[] for _ in operands[1:]]],
                output_core_dims=[core],
                kwargs={"has_outcomes": bool(core)},
                dask="allowed",
                keep_attrs=False,
            )
        except xr.AlignmentError as error:
            raise InputError(f"The {self.what}s and the utility's parameters have different labels: {error}") from error
        return result.transpose(*dims, ...)

    def _apply_unlabelled(self, data: Any, *parameters: Any, has_outcomes: bool) -> Any:
        """Apply the function to NumPy or Dask arrays, whose outcomes lie along the last axis if they have any."""
        shape = self._broadcast_shape(data, parameters, has_outcomes)
        if any(map(is_lazy, (data, *parameters))):
            return self._apply_lazily(data, parameters, shape, has_outcomes)
        return self._apply_in_memory(data, parameters, has_outcomes, on_all_cores)

    def _broadcast_shape(self, data: Any, parameters: tuple[Any, ...], has_outcomes: bool) -> tuple[int, ...]:
        """The shape of the result, without any axis of outcomes."""
        data_shape = np.shape(data)[:-1] if has_outcomes else np.shape(data)
        shapes = [data_shape, *map(np.shape, parameters)]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            raise InputError(f"The {self.what}s and the utility's parameters do not broadcast: {shapes}.") from None

    def _apply_lazily(self, data: Any, parameters: tuple[Any, ...], shape: tuple[int, ...], has_outcomes: bool) -> Any:
        import dask.array as da

        if not any(map(is_lazy, parameters)):  # what can be refused without the data is refused now
            outcomes = data.shape[-1] if has_outcomes else None
            binary.resolve_incentives(self.scheme, self.utility.with_parameters(*parameters), outcomes)
        lazy = da.asarray(data)
        columns = [da.asarray(values) for values in parameters]
        axes = tuple(range(len(shape)))
        if has_outcomes:
            lazy = lazy.rechunk({-1: -1})
            columns = [values[..., None] for values in columns]
            axes = (*axes, len(axes))
        if not np.isnan(lazy.shape).any():  # join small chunks, since a call costs as much as some thousands of values
            lazy = lazy.rechunk(tuple(map(tuple, Grid(lazy.chunks).resized(_VALUES_AT_ONCE, np.inf).chunks)))
        arrays_and_axes = []
        for array in (lazy, *columns):
            arrays_and_axes += [array, axes[len(axes) - array.ndim :]]
        meta = np.empty((0,) * len(axes))
        return da.blockwise(self._apply_to_block, axes, *arrays_and_axes, has_outcomes=has_outcomes, meta=meta)

    def _apply_to_block(self, data: Array, *columns: Array, has_outcomes: bool) -> Array:
        parameters = tuple(values[..., 0] for values in columns) if has_outcomes else columns
        return self._apply_in_memory(data, parameters, has_outcomes, map)

    def _apply_in_memory(
        self, data: Any, parameters: tuple[Any, ...], has_outcomes: bool, mapper: Callable[..., Any]
    ) -> Array:
        """Flatten the arrays to rows, and apply the function to a slice of those at a time."""
        data = reals(f"The {self.what}", data)
        shape = self._broadcast_shape(data, parameters, has_outcomes)
        row_shape = data.shape[-1:] if has_outcomes else ()
        rows = np.broadcast_to(data, shape + row_shape).reshape(prod(shape), *row_shape)
        flat_parameters = []
        for given in parameters:
            values = reals("A parameter", given)
            if values.ndim:
                values = np.broadcast_to(values, shape).reshape((-1, 1) if has_outcomes else -1)
            flat_parameters.append(values)
        utility = self.utility.with_parameters(*flat_parameters)

        rule, _ = self.scheme.effective_incentives(utility)
        values_per_row = prod(row_shape) ** 2 if simplex.needs_dense_jacobian(rule) else prod(row_shape)
        spans = slices_up_to(slice(0, len(rows)), _VALUES_AT_ONCE / max(values_per_row, 1))
        result = np.empty(rows.shape)

        def fill(span: slice) -> None:
            result[span] = self._apply_to_rows(rows[span], utility.at(span))

        if len(spans) == 1:
            fill(spans[0])
        else:
            list(mapper(fill, spans))
        return result.reshape(shape + row_shape)

    def _apply_to_rows(self, rows: Array, utility: Utility) -> Array:
        """Check the rows, and apply the function to those without a NaN."""
        if rows.ndim == 1:
            require_probabilities(self.what, rows)
        else:
            rows = normalise_vectors(self.what, rows)
        is_missing = np.isnan(rows if rows.ndim == 1 else rows[:, 0])
        for values in utility.parameters:
            is_missing |= np.isnan(values).ravel()
        if len(rows) and not is_missing.any():
            return self.function(rows, self.scheme, utility)
        result = np.full(rows.shape, np.nan)
        if not is_missing.all():
            result[~is_missing] = self.function(rows[~is_missing], self.scheme, utility.at(~is_missing))
        return result
