"""The Python functions for two sample sets."""

from typing import TYPE_CHECKING

from distscore.arrays import Data
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import Known, Plan, State
from distscore.gram.arguments import Dims, NanPolicy, matched, side
from distscore.gram.median import MEDIAN, median_stages
from distscore.gram.sums import Method, Summing
from distscore.gram.survey import Survey
from distscore.kernels.kernels import Gaussian, Kernel
from distscore.kernels.pairwise import Precision
from distscore.twosample.mmd import compare, mmd_fields, sum_fields

if TYPE_CHECKING:
    import xarray as xr


def mmd2(
    x: Data,
    y: Data,
    *,
    kernel: Kernel = Gaussian(),
    unbiased: bool = True,
    x_weights: Data = None,
    y_weights: Data = None,
    sample_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
) -> Data:
    """The squared maximum mean discrepancy, mean k(x, x') + mean k(y, y') - 2 mean k(x, y) (Gretton et al., 2012).

    Args:
        x, y: Sample sets of shape (sample, feature...), or 1-D. Labelled features are matched by label.
        kernel: With a list of bandwidths, the result has one value for each.
        unbiased: Leave out the pairs of a row with itself. The result can then be negative.
        x_weights, y_weights: One weight for each row, zero or above. They need not sum to 1.
        sample_dim: The dimensions, or the axis, along which the rows lie.
        method: "direct" always visits every pair. Both methods are exact.
        precision: "float32" makes the arithmetic of each pair faster, and accurate to about six digits.
        nan_policy: "omit" leaves out the rows that hold a NaN.
        seed: For the rows drawn to find a median bandwidth, where there are more than 2,000.
    """
    summing = Summing(kernel, method, precision, seed)
    first = side("x", x, weights=x_weights, sample_dim=sample_dim, nan_policy=nan_policy)
    second = side("y", y, weights=y_weights, sample_dim=sample_dim, nan_policy=nan_policy)
    name = "mmd2" if unbiased else "mmd2_biased"
    computation = compare(first, second, summing, {name: mmd_fields(summing)[name]}, fewest_rows=2 if unbiased else 1)
    return computation.variable(name, labelled=first.is_xarray or second.is_xarray)


def gram_sums(
    x: Data,
    y: Data,
    *,
    kernel: Kernel,
    x_weights: Data = None,
    y_weights: Data = None,
    sample_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
) -> "xr.Dataset":
    """The sums `sum_xx`, `sum_xy` and `sum_yy` of wᵢ wⱼ k(i, j), with their diagonals, weight totals and counts.

    The arguments are those of `mmd2`. The Dataset is lazy if the input is.
    """
    summing = Summing(kernel, method, precision, seed)
    first = side("x", x, weights=x_weights, sample_dim=sample_dim, nan_policy=nan_policy)
    second = side("y", y, weights=y_weights, sample_dim=sample_dim, nan_policy=nan_policy)
    return compare(first, second, summing, sum_fields(summing)).dataset()


def median_distance(
    x: Data, y: Data = None, *, sample_dim: Dims = None, nan_policy: NanPolicy = "raise", seed: int = 0
) -> Data:
    """The median distance between the rows of x, or of x and y pooled: the value of `bandwidth="median"`."""
    summing = Summing(Gaussian(), seed=seed)
    sides = [side("x", x, sample_dim=sample_dim, nan_policy=nan_policy)]
    if y is not None:
        sides.append(matched(sides[0], side("y", y, sample_dim=sample_dim, nan_policy=nan_policy)))
    surveys = [Survey(one.samples, summing.kernel) for one in sides]
    inputs = {name: source for one in sides for name, source in one.inputs.items()}
    plan = Plan(inputs, [*surveys, *median_stages(surveys, seed)], _distance)
    computation = Computation(plan, Layout({"distance": Field(())}, {}))
    return computation.variable("distance", labelled=any(one.is_xarray for one in sides))


def _distance(known: Known) -> State:
    return known[MEDIAN]
