"""From beliefs to reports and back, on NumPy, Dask and xarray."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

import numpy as np

from distscore.core.arrays import Array, Data, is_labelled, is_lazy, slices_up_to
from distscore.core.blocks import Grid
from distscore.core.checks import reals
from distscore.core.errors import InputError, require_choice
from distscore.core.threads import on_all_cores
from distscore.risk.forecaster import binary, simplex
from distscore.risk.forecaster.rules import Scheme
from distscore.risk.forecaster.utilities import CARA, Utility
from distscore.risk.probabilities import normalised, require_probabilities

OutcomeDim: TypeAlias = str | int | None
Rows: TypeAlias = Callable[[Array, Scheme, Utility], Array]  # on a flat array of probabilities, or rows of them

_VALUES_AT_ONCE = 2**16


def optimal_report(belief: Data, *, rule: Scheme, utility: Utility, outcome_dim: OutcomeDim = None) -> Data:
    """The report that maximises the forecaster's expected utility, to within 1e-10. NaN gives NaN.

    Args:
        belief: Probabilities of an event, each taken on its own; or with `outcome_dim`, probability vectors.
        rule: Such as `Quadratic(scale=10)`.
        utility: Such as `CARA(0.5)`. Its parameters may be arrays, which broadcast against the beliefs.
        outcome_dim: The name or number of the axis along which beliefs sum to 1.
    """
    return Conversion("belief", _optimal, rule, utility).of(belief, outcome_dim)


def implied_belief(report: Data, *, rule: Scheme, utility: Utility, outcome_dim: OutcomeDim = None) -> Data:
    """The belief for which this report is optimal: pᵢ ∝ qᵢ / u′(payoffᵢ). The arguments are those of `optimal_report`.

    Many beliefs lead to a report that is at a limit, or at 0 or 1 under the linear rule. This is the least extreme.
    """
    return Conversion("report", implied, rule, utility).of(report, outcome_dim)


def payoff(report: Data, *, rule: Scheme, outcome_dim: OutcomeDim = None) -> Data:
    """What the report earns if its event occurs; or with `outcome_dim`, for each outcome."""
    return Conversion("report", _paid, rule, CARA(0.0)).of(report, outcome_dim)


def _optimal(beliefs: Array, scheme: Scheme, utility: Utility) -> Array:
    rule, felt = binary.paired(scheme, utility, _outcomes(beliefs))
    if beliefs.ndim == 1:
        return np.asarray(binary.expit(binary.report_logits(binary.logit(beliefs), rule, felt)).clip(*rule.bounds))
    simplex.require_solvable(rule, beliefs.shape[1])
    return simplex.reports_for(beliefs, rule, felt)


def implied(reports: Array, scheme: Scheme, utility: Utility) -> Array:
    rule, felt = binary.paired(scheme, utility, _outcomes(reports))
    rule.require_allowed(reports)
    if reports.ndim == 1:
        return binary.expit(binary.belief_logits(binary.logit(reports), rule, felt))
    return simplex.beliefs_behind(reports, rule, felt)


def _paid(reports: Array, scheme: Scheme, utility: Utility) -> Array:
    scheme.faced_by(utility)[0].require_allowed(reports)
    with np.errstate(all="ignore"):
        if reports.ndim == 1:
            return scheme.payoffs(np.stack([reports, 1 - reports], axis=-1), None)[:, 0]
        return scheme.payoffs(reports, reports.shape[1])


def _outcomes(values: Array) -> int | None:
    return None if values.ndim == 1 else values.shape[1]


def require_scheme(rule: object) -> None:
    if not isinstance(rule, Scheme):
        raise InputError(f"rule must be a rule, such as ds.risk.Quadratic() with its brackets, not {rule!r:.80}.")


@dataclass(frozen=True)
class Conversion:
    """Applies a function of rows to any kind of array, broadcast against the utility's parameters."""

    what: str
    function: Rows
    scheme: Scheme
    utility: Utility

    def __post_init__(self) -> None:
        require_scheme(self.scheme)
        if not isinstance(self.utility, Utility):
            raise InputError(f"utility must have its coefficient, as ds.risk.CARA(0.5) does, not {self.utility!r:.80}.")

    def of(self, data: Data, outcome_dim: OutcomeDim) -> Data:
        parameters = self.utility.parameters
        if any(map(is_labelled, (data, *parameters))):
            return self._labelled(data, outcome_dim)
        data = data if is_lazy(data) else reals(f"The {self.what}", data)
        if outcome_dim is None:
            return self._unlabelled(data, *parameters, has_outcomes=False)[()]
        axis = axis_of(outcome_dim, data.ndim) - data.ndim
        return np.moveaxis(self._unlabelled(np.moveaxis(data, axis, -1), *parameters, has_outcomes=True), -1, axis)

    def _labelled(self, data: Data, outcome_dim: OutcomeDim) -> Data:
        import xarray as xr

        operands = (data, *self.utility.parameters)
        if any(np.ndim(operand) for operand in operands if not is_labelled(operand)):
            raise InputError(f"Give the {self.what}s and the utility's parameters all as xarray objects, or none.")
        core = [] if outcome_dim is None else [dim_of(outcome_dim, data)]
        if any(set(core) & set(getattr(operand, "dims", ())) for operand in operands[1:]):
            raise InputError(f"The utility's parameters cannot vary along {core[0]!r}, the dimension of the outcomes.")
        try:
            result = xr.apply_ufunc(
                self._unlabelled,
                *operands,
                input_core_dims=[core, *[[] for _ in operands[1:]]],
                output_core_dims=[core],
                kwargs={"has_outcomes": bool(core)},
                dask="allowed",
                keep_attrs=False,
            )
        except xr.AlignmentError as error:
            raise InputError(f"The {self.what}s and the utility's parameters have different labels: {error}") from error
        return result.transpose(*getattr(data, "dims", ()), ...)

    def _unlabelled(self, data: Data, *parameters: Data, has_outcomes: bool) -> Data:
        shapes = [np.shape(data)[: np.ndim(data) - has_outcomes], *map(np.shape, parameters)]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise InputError(f"The {self.what}s and the utility's parameters do not broadcast: {shapes}.") from None
        if not any(map(is_lazy, (data, *parameters))):
            return self._computed(reals(f"The {self.what}", data), parameters, shape, has_outcomes)
        import dask.array as da

        if not any(map(is_lazy, parameters)):  # what can be refused without the data is refused now
            binary.paired(
                self.scheme, self.utility.with_parameters(*parameters), data.shape[-1] if has_outcomes else None
            )
        lazy = da.asarray(data).rechunk({-1: -1}) if has_outcomes else da.asarray(data)
        if not np.isnan(lazy.shape).any():  # a call costs as much as some thousands of values
            lazy = lazy.rechunk(tuple(map(tuple, Grid(lazy.chunks).resized(_VALUES_AT_ONCE, np.inf).chunks)))
        columns = [da.asarray(values)[..., None] if has_outcomes else da.asarray(values) for values in parameters]
        axes = tuple(range(len(shape) + has_outcomes))
        indexed = (item for array in (lazy, *columns) for item in (array, axes[len(axes) - array.ndim :]))
        return da.blockwise(self._block, axes, *indexed, has_outcomes=has_outcomes, meta=np.empty((0,) * len(axes)))

    def _block(self, data: Array, *columns: Array, has_outcomes: bool) -> Array:
        parameters = tuple(values[..., 0] for values in columns) if has_outcomes else columns
        shape = np.broadcast_shapes(np.shape(data)[: np.ndim(data) - has_outcomes], *map(np.shape, parameters))
        return self._computed(reals(f"The {self.what}", data), parameters, shape, has_outcomes, map)

    def _computed(
        self,
        data: Array,
        parameters: tuple[Data, ...],
        shape: tuple[int, ...],
        has_outcomes: bool,
        mapper: Callable[..., Data] = on_all_cores,
    ) -> Array:
        tail = data.shape[data.ndim - has_outcomes :]
        rows = np.broadcast_to(data, shape + tail).reshape(prod(shape), *tail)
        flat = [reals("A parameter", values) for values in parameters]
        flat = [
            np.broadcast_to(values, shape).reshape(-1, *[1] * has_outcomes) if values.ndim else values
            for values in flat
        ]
        utility, result = self.utility.with_parameters(*flat), np.empty(rows.shape)
        width = prod(tail) ** (1 + simplex.is_dense(self.scheme.faced_by(utility)[0]))
        spans = slices_up_to(slice(0, len(rows)), _VALUES_AT_ONCE / max(width, 1))

        def fill(span: slice) -> None:
            result[span] = self._rows(rows[span], utility.at(span))

        list((mapper if len(spans) > 1 else map)(fill, spans))
        return result.reshape(shape + tail)

    def _rows(self, rows: Array, utility: Utility) -> Array:
        if rows.ndim == 1:
            require_probabilities(self.what, rows)
        else:
            rows = normalised(self.what, rows)
        is_missing = np.isnan(sum(utility.parameters, rows if rows.ndim == 1 else rows[:, :1])).ravel()
        if len(rows) and not is_missing.any():
            return self.function(rows, self.scheme, utility)
        result = np.full(rows.shape, np.nan)
        if not is_missing.all():
            result[~is_missing] = self.function(rows[~is_missing], self.scheme, utility.at(~is_missing))
        return result


def axis_of(dim: object, axes: int) -> int:
    if not (isinstance(dim, int | np.integer) and -axes <= dim < axes):
        raise InputError(f"An unlabelled array with {axes} axes has no axis {dim!r}. Give the axis by its number.")
    return int(dim) % axes


def dim_of(dim: str | int, data: Data) -> str:
    dims = list(getattr(data, "dims", ()))
    if isinstance(dim, str):
        require_choice("dimension", dim, dims)
        return dim
    return str(dims[axis_of(dim, len(dims))])
