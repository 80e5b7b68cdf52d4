"""Several forecasters' reports, of any sizes and forms, and the outcomes that they are scored on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from distscore.core.arrays import Array, is_labelled, is_lazy, is_pandas
from distscore.core.dimensions import Dims
from distscore.core.errors import InputError
from distscore.elicitation.forms import as_samples, encode_categories, load_rows, restore_features
from distscore.engine.combined import combine_plans
from distscore.engine.layout import Computation, Layout
from distscore.engine.plan import PartialResult
from distscore.gram.arguments import USUAL_SET_DIMS, NanPolicy, Side, align_features, make_side
from distscore.kernels.kernels import Kernel

FORECASTER = "forecaster"


@dataclass(frozen=True)
class Entries:
    """Reports, in batches of like size: padding all of them to the longest could cost far more than scoring them."""

    batches: Sequence[Side]
    sizes: Mapping[str, int]  # of the dimensions that tell reports apart
    coords: Mapping[str, Any]
    is_labelled: bool
    order: Array | None = None  # where each report lies among the batches' reports
    is_padded: bool = False

    @classmethod
    def of_array(cls, reports: Side) -> "Entries":
        return cls([reports], reports.set_sizes, reports.set_coords, reports.is_xarray)

    @classmethod
    def of_rows(cls, like: Side, reports: Sequence[Array], coords: Mapping[str, Any]) -> "Entries":
        """Gather reports that are each (row, feature), with the features of `like` and no NaN."""
        classes = np.array([(len(rows) - 1).bit_length() for rows in reports])
        batches = []
        for size_class in np.unique(classes):
            members = [reports[at] for at in np.flatnonzero(classes == size_class).tolist()]
            padded = np.full((len(members), max(map(len, members)), like.samples.features), np.nan)
            for target, rows in zip(padded, members, strict=True):
                target[: len(rows)] = rows
            name = f"reports of up to {padded.shape[1]:,} samples"
            data = restore_features(like, padded, FORECASTER)
            batches.append(make_side(name, data, sample_dim=1, set_dim=0, nan_policy="omit"))
        order = classes.argsort(kind="stable").argsort()
        return cls(batches, {FORECASTER: len(reports)}, coords, is_labelled=True, order=order, is_padded=True)

    def score_batches(self, score: Callable[[Side], Computation]) -> Computation:
        """Join the computations that `score` gives for each batch into one for all the reports.

        A field that depends on the report must have the reports on its last axis.
        """
        parts = {batch.samples.name: score(batch) for batch in self.batches}
        first = next(iter(parts.values()))
        if self.order is None:
            return first
        batch_dim = next(iter(self.batches[0].set_sizes))
        fields = dict(first.layout.fields)
        by_report = [name for name, field in fields.items() if batch_dim in field.dims]
        fields |= {name: replace(fields[name], dims=(*fields[name].dims[:-1], self.dim)) for name in by_report}
        if self.is_padded:
            fields.pop("omitted_samples", None)  # it would count the padding
        plan = combine_plans({name: part.plan.then(part.layout.shaped) for name, part in parts.items()})
        layout = Layout(fields, {**first.layout.sizes, **self.sizes}, {**first.layout.coords, **self.coords})
        return Computation(plan.then(partial(_join_batches, by_report, self.order)), layout)

    @property
    def dim(self) -> str:
        """The one dimension of the reports, which a mechanism needs."""
        if len(self.sizes) != 1:
            raise InputError(
                f"A mechanism needs its reports along one dimension, not {len(self.sizes)}. Name it with "
                "forecaster_dim, or give a report for each forecaster."
            )
        return next(iter(self.sizes))


@dataclass(frozen=True)
class ReportReader:
    """Turns the reports and outcomes that a Python function is given into sample sets."""

    kernel: Kernel
    sample_dim: Dims
    nan_policy: NanPolicy
    draws: int
    seed: int

    def read_report(self, name: str, data: Any, weights: Any = None, set_dim: Dims = None) -> Side:
        samples = as_samples(data, self.kernel, self.draws, self.seed)
        sample_dim = self.sample_dim if hasattr(data, "__len__") else None  # what is drawn has its samples first
        return make_side(
            name, samples, weights=weights, sample_dim=sample_dim, set_dim=set_dim, nan_policy=self.nan_policy
        )

    def read_entries(self, reports: Any, forecaster_dim: Dims, weights: Any = None) -> Entries:
        """Read several reports from one array, or from a mapping of names to reports."""
        if not isinstance(reports, Mapping) or is_labelled(reports):
            set_dim = USUAL_SET_DIMS if forecaster_dim is None else forecaster_dim
            return Entries.of_array(self.read_report("report", reports, weights, set_dim))
        if weights is not None:
            raise InputError("Weights need the reports in one array, not in a mapping.")
        if not reports:
            raise InputError("There are no reports.")
        sides = [self.read_report(f"the report of {name!r}", report) for name, report in reports.items()]
        like = next((one for one in sides if one.array is not None), sides[0])
        names = np.fromiter(reports, object, len(reports))
        return Entries.of_rows(like, [load_rows(align_features(like, one)) for one in sides], {FORECASTER: names})

    def read_participants(self, reports: Any, forecaster_dim: Dims) -> Entries:
        """As `read_entries`, but a list holds a report for each forecaster, and so does an unlabelled first axis."""
        if isinstance(reports, list | tuple):
            reports = dict(enumerate(reports))
        elif forecaster_dim is None and (isinstance(reports, np.ndarray) or is_lazy(reports)) and reports.ndim:
            import xarray as xr

            reports = xr.DataArray(reports).rename(dim_0=FORECASTER)
        return self.read_entries(reports, forecaster_dim)

    def read_outcomes(self, outcomes: Any, entries: Entries, weights: Any = None) -> Side:
        """Read a sample set of outcomes, or a single one, which has the shape of one of the reports' samples."""
        outcomes = encode_categories(outcomes, self.kernel)
        samples = entries.batches[0].samples
        is_one = _is_single_outcome(outcomes, [samples.shape[axis] for axis in samples.feature_axes])
        if is_one and is_pandas(outcomes) and outcomes.ndim == 1:  # a row of a DataFrame
            outcomes = outcomes.to_frame().T
            is_one = False
        sample_dim = () if is_one else self.sample_dim
        return make_side("outcomes", outcomes, weights=weights, sample_dim=sample_dim, nan_policy=self.nan_policy)


def _is_single_outcome(outcomes: Any, features: list[int]) -> bool:
    """Whether the outcomes have no dimension besides the features."""
    if hasattr(outcomes, "data_vars"):
        return False
    try:
        return sorted(np.shape(outcomes)) == sorted(features)
    except ValueError:  # ragged, which `make_side` explains
        return False


def _join_batches(by_report: list[str], order: Array, parts: list[PartialResult]) -> PartialResult:
    return parts[-1] | {name: np.concatenate([part[name] for part in parts], -1)[..., order] for name in by_report}
