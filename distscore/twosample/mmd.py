"""Squared maximum mean discrepancy, and the Gram sums behind it."""

from typing import Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult
from distscore.gram.arguments import Side
from distscore.gram.plan import SumOptions
from distscore.gram.sums import Sums, plan_from_sums
from distscore.kernels.kernels import Kernel

_KERNEL_SUMS = {
    "sum_xx": "weighted sum of k(x, x') over all pairs",
    "sum_xy": "weighted sum of k(x, y) over all pairs",
    "sum_yy": "weighted sum of k(y, y') over all pairs",
    "off_diagonal_x": "sum_xx without the diagonal",
    "off_diagonal_y": "sum_yy without the diagonal",
}
_SIDE_TOTALS = {
    "diagonal": ("weighted sum of the kernel between each row and itself", "float64"),
    "weight": ("sum of the weights", "float64"),
    "pair_weight": ("sum of the products of two different rows' weights", "float64"),
    "n": ("rows used", "int64"),
    "omitted": ("rows left out for a NaN", "int64"),
}
ESTIMATORS = {"mmd2": "unbiased", "mmd2_biased": "biased"}  # by the name of the variable
_MOST_TABLE_VALUES = 2**24


def require_modest_table(kernel: Kernel, groups: int, noun: str) -> None:
    """Refuse a table that would be too large. `noun` is the message's word for the groups."""
    if kernel.outputs * groups**2 > _MOST_TABLE_VALUES:
        raise InputError(f"{kernel.outputs:,} bandwidths are too many for {groups:,} {noun}. Ask for fewer of either.")


def squared_mmd(sums: Sums, *, unbiased: bool) -> Array:
    value = sums.x.mean(unbiased=unbiased) + sums.y.mean(unbiased=unbiased) - 2 * sums.mean_between
    if not unbiased:
        value = np.maximum(value, 0)  # only rounding can make it negative
    return np.asarray(value)


def unpooled_attrs(long_name: str) -> dict[str, Any]:
    """The attributes of a variable whose mean would mislead."""
    return {"long_name": long_name, "pooling": "none"}


def mmd_fields(options: SumOptions) -> dict[str, Field]:
    """The result's variables for the two estimators."""
    attrs = {"long_name": "squared maximum mean discrepancy", "orientation": "lower is more alike", **options.attrs}
    return {name: Field(options.dims, {**attrs, "estimator": estimator}) for name, estimator in ESTIMATORS.items()}


def sum_fields(options: SumOptions) -> dict[str, Field]:
    """The result's variables for the Gram sums, and for each side's totals."""
    fields = {}
    for name, long_name in _KERNEL_SUMS.items():
        fields[name] = Field(options.dims, {"long_name": long_name, **options.attrs}, is_detail=True)
    for name, (long_name, dtype) in _SIDE_TOTALS.items():
        for side in ("x", "y"):
            fields[f"{name}_{side}"] = Field((), {"long_name": long_name}, dtype, is_detail=name != "n")
    return fields


def plan_mmd(x: Side, y: Side, options: SumOptions, fields: dict[str, Field], *, fewest_rows: int = 1) -> Computation:
    """The computation of the `fields`, which may be any of `mmd_fields` and `sum_fields`."""
    return plan_from_sums(x, y, options, fields, estimate_mmd, fewest_rows=fewest_rows)


def estimate_mmd(sums: Sums) -> PartialResult:
    """The values of all of `mmd_fields` and `sum_fields`."""
    values = {name: squared_mmd(sums, unbiased=estimator == "unbiased") for name, estimator in ESTIMATORS.items()}
    values["sum_xx"] = sums.x.whole
    values["sum_xy"] = sums.between
    values["sum_yy"] = sums.y.whole
    for side, totals in (("x", sums.x), ("y", sums.y)):
        values[f"off_diagonal_{side}"] = totals.off_diagonal
        values[f"diagonal_{side}"] = totals.diagonal
        values[f"weight_{side}"] = totals.weight
        values[f"pair_weight_{side}"] = totals.pair_weight
        values[f"n_{side}"] = totals.count
        values[f"omitted_{side}"] = totals.omitted
    return values
