"""The Python functions for two sample sets.

A result is labelled if any sample set is, and lazy if any input is. The overloads go by the sample sets alone, so they
do not show that Dask weights make the result of NumPy rows lazy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from distscore.core.arrays import is_labelled, is_pandas
from distscore.core.dimensions import Dims
from distscore.core.errors import InputError, unknown
from distscore.core.types import AnyArray, InMemory, Labelled, Lazy
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, StageResults
from distscore.gram.arguments import NanPolicy, align_features, make_side, make_sides, require_sample_dims
from distscore.gram.devices import DeviceName
from distscore.gram.median import MEDIAN_STAGE, median_stages
from distscore.gram.plan import Method, SumOptions
from distscore.gram.splits import split_by_dimension, split_by_labels
from distscore.gram.survey import SampleSurvey
from distscore.kernels.kernels import Gaussian, Kernel, Polynomial
from distscore.kernels.pairwise import Precision
from distscore.twosample.analysis import PermutationOptions, plan_analysis
from distscore.twosample.approximate import USUAL_FREQUENCIES, USUAL_PAIRS_PER_ROW, Approximation, plan_approximate_mmd
from distscore.twosample.features import has_spectrum
from distscore.twosample.matrix import plan_mmd_matrix
from distscore.twosample.mmd import mmd_fields, plan_mmd, sum_fields
from distscore.twosample.witness import plan_witness

if TYPE_CHECKING:
    import xarray as xr

_CMMD_BANDWIDTH = 10.0
_CMMD_SCALE = 1000

_Values: TypeAlias = np.float64 | NDArray[np.float64]  # an array if the kernel has a list of bandwidths


# These spare the overloads the keywords of each function. mypy checks them against the real signatures.
class _MedianOptions(TypedDict, total=False):
    sample_dim: Dims
    nan_policy: NanPolicy
    seed: int


class _InputOptions(_MedianOptions, total=False):
    x_weights: AnyArray | None
    y_weights: AnyArray | None
    method: Method
    precision: Precision
    device: DeviceName


class _WitnessOptions(_InputOptions, total=False):
    kernel: Kernel


class _MmdOptions(_WitnessOptions, total=False):
    unbiased: bool


@overload
def mmd2(x: Labelled, y: AnyArray, **options: Unpack[_MmdOptions]) -> xr.DataArray: ...
@overload
def mmd2(x: AnyArray, y: Labelled, **options: Unpack[_MmdOptions]) -> xr.DataArray: ...
@overload
def mmd2(x: Lazy, y: InMemory | Lazy, **options: Unpack[_MmdOptions]) -> Lazy: ...
@overload
def mmd2(x: InMemory | Lazy, y: Lazy, **options: Unpack[_MmdOptions]) -> Lazy: ...
@overload
def mmd2(x: InMemory, y: InMemory, **options: Unpack[_MmdOptions]) -> _Values: ...
def mmd2(
    x: AnyArray,
    y: AnyArray,
    *,
    kernel: Kernel = Gaussian(),
    unbiased: bool = True,
    x_weights: AnyArray | None = None,
    y_weights: AnyArray | None = None,
    sample_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    device: DeviceName = "cpu",
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
) -> Any:
    """The squared maximum mean discrepancy, mean k(x, x') + mean k(y, y') - 2 mean k(x, y) (Gretton et al., 2012).

    Args:
        x, y: Sample sets of shape (sample, feature...), or 1-D. Labelled features are matched by label.
        kernel: With a list of bandwidths, the result has one value for each.
        unbiased: Leave out the pairs of a row with itself. The result can then be negative.
        x_weights, y_weights: One weight for each row, zero or above. They need not sum to 1.
        sample_dim: The dimensions, or the axis, along which the rows lie.
        method: "direct" always visits every pair. Both methods are exact.
        precision: "float32" makes the arithmetic of each pair faster, and accurate to about six digits.
        device: "gpu" sums the pairs on an NVIDIA GPU. It needs the `gpu` extra.
        nan_policy: "omit" leaves out the rows that hold a NaN.
        seed: For the rows drawn to find a median bandwidth, where there are more than 2,000.
    """
    options = SumOptions(kernel, method, precision, seed, device)
    first, second = make_sides(sample_dim, nan_policy, x=(x, x_weights), y=(y, y_weights))
    name = "mmd2" if unbiased else "mmd2_biased"
    fields = {name: mmd_fields(options)[name]}
    computation = plan_mmd(first, second, options, fields, fewest_rows=2 if unbiased else 1)
    return computation.variable(name, labelled=first.is_xarray or second.is_xarray)


def gram_sums(
    x: AnyArray,
    y: AnyArray,
    *,
    kernel: Kernel,
    x_weights: AnyArray | None = None,
    y_weights: AnyArray | None = None,
    sample_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    device: DeviceName = "cpu",
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
) -> xr.Dataset:
    """The sums `sum_xx`, `sum_xy` and `sum_yy` of wᵢ wⱼ k(i, j), with their diagonals, weight totals and counts.

    The arguments are those of `mmd2`. The Dataset is lazy if the input is.
    """
    options = SumOptions(kernel, method, precision, seed, device)
    first, second = make_sides(sample_dim, nan_policy, x=(x, x_weights), y=(y, y_weights))
    return plan_mmd(first, second, options, sum_fields(options)).dataset()


def mmd_test(
    x: AnyArray,
    y: AnyArray,
    *,
    kernel: Kernel | None = None,
    permutations: int = 999,
    seed: int = 0,
    bins: int | None = None,
    block_length: int | None = None,
    x_weights: AnyArray | None = None,
    y_weights: AnyArray | None = None,
    sample_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    device: DeviceName = "cpu",
    nan_policy: NanPolicy = "raise",
) -> xr.Dataset:
    """A permutation test of whether x and y have one distribution: `statistic`, `pvalue`, `mmd2`, `standard_error`.

    Up to 600 rows in all are permuted one by one. More are put in random bins, and the bins are permuted, which is
    as valid and needs only one pass over the kernel. Other arguments are those of `mmd2`.

    Args:
        kernel: By default the test aggregates Gaussian kernels of eight bandwidths. A list is aggregated likewise.
        permutations: With 0 there is only the standard error, and the rows may have weights.
        bins: How many the smaller side gets; by default 32.
        block_length: For time series: keep runs of at least this many consecutive rows together.
    """
    options = SumOptions(Gaussian() if kernel is None else kernel, method, precision, seed, device)
    aggregate = kernel is None and permutations != 0
    test = PermutationOptions(permutations, aggregate, bins, block_length)
    first, second = make_sides(sample_dim, nan_policy, x=(x, x_weights), y=(y, y_weights))
    return plan_analysis(first, second, options, test).dataset()


@overload
def witness(x: Labelled, y: AnyArray, *, at: AnyArray, **options: Unpack[_WitnessOptions]) -> xr.DataArray: ...
@overload
def witness(x: AnyArray, y: Labelled, *, at: AnyArray, **options: Unpack[_WitnessOptions]) -> xr.DataArray: ...
@overload
def witness(x: AnyArray, y: AnyArray, *, at: Labelled, **options: Unpack[_WitnessOptions]) -> xr.DataArray: ...
@overload
def witness(x: Lazy, y: InMemory | Lazy, *, at: InMemory | Lazy, **options: Unpack[_WitnessOptions]) -> Lazy: ...
@overload
def witness(x: InMemory | Lazy, y: Lazy, *, at: InMemory | Lazy, **options: Unpack[_WitnessOptions]) -> Lazy: ...
@overload
def witness(x: InMemory | Lazy, y: InMemory | Lazy, *, at: Lazy, **options: Unpack[_WitnessOptions]) -> Lazy: ...
@overload
def witness(x: InMemory, y: InMemory, *, at: InMemory, **options: Unpack[_WitnessOptions]) -> NDArray[np.float64]: ...
def witness(
    x: AnyArray,
    y: AnyArray,
    *,
    at: AnyArray,
    kernel: Kernel = Gaussian(),
    x_weights: AnyArray | None = None,
    y_weights: AnyArray | None = None,
    sample_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    device: DeviceName = "cpu",
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
) -> Any:
    """mean k(x, t) - mean k(y, t) for each row t of `at`: above zero where x is the denser, and below where y is.

    Other arguments are those of `mmd2`. With `nan_policy="omit"`, a row of `at` that holds a NaN gives NaN.
    """
    first, second, points = make_sides(sample_dim, nan_policy, x=(x, x_weights), y=(y, y_weights), at=(at, None))
    computation = plan_witness(first, second, points, SumOptions(kernel, method, precision, seed, device))
    return computation.variable("witness", labelled=any(one.is_xarray for one in (first, second, points)))


@overload
def kid(x: Labelled, y: AnyArray, **options: Unpack[_InputOptions]) -> xr.DataArray: ...
@overload
def kid(x: AnyArray, y: Labelled, **options: Unpack[_InputOptions]) -> xr.DataArray: ...
@overload
def kid(x: Lazy, y: InMemory | Lazy, **options: Unpack[_InputOptions]) -> Lazy: ...
@overload
def kid(x: InMemory | Lazy, y: Lazy, **options: Unpack[_InputOptions]) -> Lazy: ...
@overload
def kid(x: InMemory, y: InMemory, **options: Unpack[_InputOptions]) -> np.float64: ...
def kid(x: AnyArray, y: AnyArray, **options: Unpack[_InputOptions]) -> Any:
    """The kernel inception distance of two sets of embeddings (Bińkowski et al., 2018), from all rows.

    It is the unbiased MMD² with the kernel (x·y / features + 1)³. The options are those of `mmd2`.
    """
    return mmd2(x, y, kernel=Polynomial(), unbiased=True, **options)


@overload
def cmmd(x: Labelled, y: AnyArray, **options: Unpack[_InputOptions]) -> xr.DataArray: ...
@overload
def cmmd(x: AnyArray, y: Labelled, **options: Unpack[_InputOptions]) -> xr.DataArray: ...
@overload
def cmmd(x: Lazy, y: InMemory | Lazy, **options: Unpack[_InputOptions]) -> Lazy: ...
@overload
def cmmd(x: InMemory | Lazy, y: Lazy, **options: Unpack[_InputOptions]) -> Lazy: ...
@overload
def cmmd(x: InMemory, y: InMemory, **options: Unpack[_InputOptions]) -> np.float64: ...
def cmmd(x: AnyArray, y: AnyArray, **options: Unpack[_InputOptions]) -> Any:
    """The CMMD of two sets of CLIP embeddings (Jayasumana et al., 2024).

    It is 1000 times the biased MMD² with `Gaussian(10)`. The options are those of `mmd2`.
    """
    value: Any = _CMMD_SCALE * mmd2(x, y, kernel=Gaussian(_CMMD_BANDWIDTH), unbiased=False, **options)
    if is_labelled(value):
        return value.rename("cmmd").assign_attrs(long_name="CMMD")
    return value


def mmd_matrix(
    x: AnyArray,
    *,
    by: AnyArray | str | int,
    kernel: Kernel = Gaussian(),
    weights: AnyArray | None = None,
    sample_dim: Dims = None,
    method: Method = "auto",
    precision: Precision = "float64",
    device: DeviceName = "cpu",
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
) -> xr.Dataset:
    """`mmd2` and `mmd2_biased` between every two groups of x, along `group` and `other_group`.

    A median bandwidth is that of all the rows. Other arguments are those of `mmd2`.

    Args:
        by: A label for each row; the name of a column, coordinate or variable of x that holds them; or the name or
            number of a dimension along which the groups lie.
    """
    options = SumOptions(kernel, method, precision, seed, device)
    if isinstance(by, int | str) and _is_dimension(x, by):
        rows = make_side(
            "x", x, weights=weights, sample_dim=sample_dim, set_dim=by, set_argument="by", nan_policy=nan_policy
        )
        require_sample_dims(sample_dim, rows)
        return plan_mmd_matrix(split_by_dimension(rows), options).dataset()
    if isinstance(by, str):
        x, by = _separate_labels(x, by)
    [rows] = make_sides(sample_dim, nan_policy, x=(x, weights))
    return plan_mmd_matrix(split_by_labels(rows, by), options).dataset()


def _is_dimension(x: Any, by: int | str) -> bool:
    """Whether `by` is the number or the name of a dimension of x."""
    return isinstance(by, int) or (is_labelled(x) and by in x.dims)


def _separate_labels(x: Any, name: str) -> tuple[Any, Any]:
    """x without its column, coordinate or variable of this name; and that."""
    if not (is_labelled(x) or (is_pandas(x) and x.ndim == 2)):
        raise InputError(f"x has no names, so give a label for each row, or an axis number, in place of {name!r}.")
    names = x.columns if is_pandas(x) else [*x.dims, *x.coords, *getattr(x, "data_vars", ())]
    if name not in names:
        raise unknown("name in x:", name, names)
    rest = x.drop(columns=name) if is_pandas(x) else x.drop_vars(name)
    return rest, x[name]


def approximate_mmd2(
    x: AnyArray,
    y: AnyArray,
    *,
    kernel: Kernel = Gaussian(),
    estimator: Approximation | None = None,
    frequencies: int = USUAL_FREQUENCIES,
    pairs_per_row: float = USUAL_PAIRS_PER_ROW,
    x_weights: AnyArray | None = None,
    y_weights: AnyArray | None = None,
    sample_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
) -> xr.Dataset:
    """An unbiased estimate of `mmd2` in linear time, with its `standard_error` about the exact value.

    Other arguments are those of `mmd2`.

    Args:
        estimator: "features" uses so many random `frequencies`, and is the default for kernels with a bandwidth.
            "pairs" draws `pairs_per_row` random pairs for each row, and takes any kernel.
    """
    options = SumOptions(kernel, seed=seed)
    first, second = make_sides(sample_dim, nan_policy, x=(x, x_weights), y=(y, y_weights))
    if not estimator:
        estimator = "features" if has_spectrum(kernel) else "pairs"
    return plan_approximate_mmd(first, second, options, estimator, frequencies, pairs_per_row).dataset()


@overload
def median_distance(x: Labelled, y: AnyArray | None = None, **options: Unpack[_MedianOptions]) -> xr.DataArray: ...
@overload
def median_distance(x: AnyArray, y: Labelled, **options: Unpack[_MedianOptions]) -> xr.DataArray: ...
@overload
def median_distance(x: Lazy, y: InMemory | Lazy | None = None, **options: Unpack[_MedianOptions]) -> Lazy: ...
@overload
def median_distance(x: InMemory | Lazy, y: Lazy, **options: Unpack[_MedianOptions]) -> Lazy: ...
@overload
def median_distance(x: InMemory, y: InMemory | None = None, **options: Unpack[_MedianOptions]) -> np.float64: ...
def median_distance(
    x: AnyArray, y: AnyArray | None = None, *, sample_dim: Dims = None, nan_policy: NanPolicy = "raise", seed: int = 0
) -> Any:
    """The median distance between the rows of x, or of x and y pooled: the value of `bandwidth="median"`."""
    options = SumOptions(Gaussian(), seed=seed)
    if y is None:
        sides = make_sides(sample_dim, nan_policy, x=(x, None))
    else:
        first, second = make_sides(sample_dim, nan_policy, x=(x, None), y=(y, None))
        sides = [first, align_features(first, second)]
    surveys = [SampleSurvey(one.samples, options.kernel) for one in sides]
    inputs = {name: source for one in sides for name, source in one.inputs.items()}
    plan = Plan(inputs, [*surveys, *median_stages(surveys, options.seed)], _take_median)
    computation = Computation(plan, Layout({"distance": Field(())}, {}))
    return computation.variable("distance", labelled=any(one.is_xarray for one in sides))


def _take_median(known: StageResults) -> PartialResult:
    return known[MEDIAN_STAGE]
