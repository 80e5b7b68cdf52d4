"""Squared maximum mean discrepancy, and the Gram sums behind it."""

from typing import Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult
from distscore.gram.arguments import Side
from distscore.gram.summation import SumOptions
from distscore.gram.sums import Sums, from_sums
from distscore.kernels.kernels import Kernel

_KERNEL_SUMS = {
    "sum_xx": "weighted sum of k(x, x') over all pairs",
    "sum_xy": "weighted sum of k(x, y) over all pairs",
    "sum_yy": "weighted sum of k(y, y') over all pairs",
    "off_diagonal_x": "sum_xx without the diagonal",
    "off_diagonal_y": "sum_yy without the diagonal",
}
_TOTALS = {
    "diagonal": ("weighted sum of the kernel between each row and itself", "float64"),
    "weight": ("sum of the weights", "float64"),
    "pair_weight": ("sum of the products of two different rows' weights", "float64"),
    "n": ("rows used", "int64"),
    "omitted": ("rows left out for a NaN", "int64"),
}
ESTIMATORS = {"mmd2": "unbiased", "mmd2_biased": "biased"}
_MOST_TABLE_VALUES = 2**24


def require_modest_table(kernel: Kernel, groups: int, noun: str) -> None:
    if kernel.outputs * groups**2 > _MOST_TABLE_VALUES:
        raise InputError(f"{kernel.outputs:,} bandwidths are too many for {groups:,} {noun}. Ask for fewer of either.")


def squared_mmd(sums: Sums, *, unbiased: bool) -> Array:
    value = sums.x.mean(unbiased=unbiased) + sums.y.mean(unbiased=unbiased) - 2 * sums.mean_between
    return np.asarray(value if unbiased else np.maximum(value, 0))


def unpooled(long_name: str) -> dict[str, Any]:
    """The attributes of a variable whose mean would mislead."""
    return {"long_name": long_name, "pooling": "none"}


def mmd_fields(summing: SumOptions) -> dict[str, Field]:
    attrs = {"long_name": "squared maximum mean discrepancy", "orientation": "lower is more alike", **summing.attrs}
    return {name: Field(summing.dims, {**attrs, "estimator": estimator}) for name, estimator in ESTIMATORS.items()}


def sum_fields(summing: SumOptions) -> dict[str, Field]:
    fields = {
        name: Field(summing.dims, {"long_name": text, **summing.attrs}, is_detail=True)
        for name, text in _KERNEL_SUMS.items()
    }
    for name, (text, dtype) in _TOTALS.items():
        fields |= {f"{name}_{side}": Field((), {"long_name": text}, dtype, is_detail=name != "n") for side in "xy"}
    return fields


def compare(x: Side, y: Side, summing: SumOptions, fields: dict[str, Field], *, fewest_rows: int = 1) -> Computation:
    """Any of `mmd_fields` and `sum_fields`."""
    return from_sums(x, y, summing, fields, estimates, fewest_rows=fewest_rows)


def estimates(sums: Sums) -> PartialResult:
    values = {name: squared_mmd(sums, unbiased=estimator == "unbiased") for name, estimator in ESTIMATORS.items()}
    for name, side in {"x": sums.x, "y": sums.y}.items():
        values |= {f"{total}_{name}": value for total, value in side._asdict().items()}
        values |= {f"sum_{name}{name}": side.whole, f"n_{name}": side.count}
    return values | {"sum_xy": sums.between}
