"""The Python function that sums up an ensemble's calibration over many cases."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box, Data, as_list, is_labelled, is_pandas, length, one_array
from distscore.core.blocks import Grid
from distscore.core.checks import reals
from distscore.core.errors import InputError, listed, require_choice
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import Inputs, PartialResult, Plan, Stage, StageResults, unit_seconds
from distscore.labels.matching import reordering
from distscore.verification import diagnostics, totals
from distscore.verification.arguments import Arguments, Dims, Given, settled
from distscore.verification.cases import Cases
from distscore.verification.diagnostics import Diagnosis
from distscore.verification.ensembles import require_weights
from distscore.verification.loops.totals import add_means, add_spans
from distscore.verification.totals import Numbering, cut, ratio

_SHORTEST_UNIT_SECONDS = 0.01


def diagnose(
    forecast: Data,
    observed: Data,
    *,
    by: Dims = (),
    weights: Data = None,
    member_dim: Dims = "member",
    member_weights: Data = None,
) -> xr.Dataset:
    """The ensemble mean's `bias` and `rmse`, the `spread`, the `spread_skill_ratio` and the `rank_histogram`.

    The other arguments are those of `crps`. The Dataset is lazy if the input is.

    Args:
        by: The dimensions to keep; the means are over all the others. Without labels they are dim_0, dim_1, ...
        weights: Of the cases, such as the cosine of the latitude. Labelled ones are matched by label.
    """
    arguments = settled(Given(forecast, observed, member_dim, member_weights))
    cases = arguments.cases
    for dim in as_list(by):
        require_choice("dimension", dim, arguments.dims)
    kept = {dim: axis for axis, dim in enumerate(arguments.dims) if dim in as_list(by)}
    groups = Numbering.by_position(cases.case_shape, list(kept.values()))
    stage = _Diagnosing(cases, groups, _case_weights(weights, arguments))
    fields = dict.fromkeys(("bias", "rmse", "spread", "spread_skill_ratio"), Field((*kept,)))
    fields |= {"rank_histogram": Field((*kept, "rank")), "n_cases": Field((*kept,), dtype="int64")}
    coords = {name: labels.variable for name, labels in arguments.coords.items() if set(labels.dims) <= set(kept)}
    sizes = dict(zip(kept, groups.shape, strict=True)) | {"rank": cases.members + 1}
    layout = Layout(fields, sizes, coords | {"rank": np.arange(1, cases.members + 2)})
    return Computation(Plan(arguments.inputs, [stage], stage.finish), layout).dataset()


@dataclass(frozen=True, eq=False)
class _Diagnosing(Stage):
    """A unit is a tile. Its state is a ledger of the groups that the tile touches."""

    cases: Cases
    groups: Numbering
    weights: Array  # broadcasts over the cases

    @cached_property
    def _tiles(self) -> Grid:
        seconds = max(unit_seconds(self.seconds), _SHORTEST_UNIT_SECONDS)
        return self.cases.tiles(self.cases.count * seconds / self.seconds)

    @property
    def name(self) -> str:
        return "diagnose"

    @property
    def units(self) -> int:
        return len(self._tiles)

    @property
    def seconds(self) -> float:
        return 1e-9 * self.cases.count * (60 + self.cases.members)

    @property
    def memory(self) -> int:
        return 16 * self._tiles.largest_block * self.cases.case_values

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.cases.reads(self._tiles.numbered(unit))

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        tile, bins = self._tiles.numbered(unit), self.cases.members + 1
        shape = tuple(map(length, tile))
        keys, cells = totals.cells_of(self.groups.within(tile), shape)
        weights = totals.flat(cut(self.weights, tile), shape)
        means, ranks = np.zeros((len(keys), len(diagnostics.MEANS), 3)), np.zeros((len(keys), bins))
        for span, values in self._diagnoses(inputs, tile):
            add_means(cells[span], weights[span], values[: len(diagnostics.MEANS)], means)
            add_spans(cells[span], weights[span], values[len(diagnostics.MEANS) :], bins, ranks)
        return {"groups": keys, "groups.means": means, "groups.ranks": ranks}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return totals.merged(earlier, later)

    def finish(self, known: StageResults) -> PartialResult:
        groups = (prod(self.groups.shape),)
        sums, ranks = (totals.dense(known[self.name], f"groups.{name}", groups) for name in ("means", "ranks"))
        means = dict(zip(diagnostics.MEANS, ratio(sums[..., 0], sums[..., 1]).T, strict=True))
        counts = {"rank_histogram": ratio(ranks, ranks.sum(axis=1, keepdims=True)), "n_cases": sums[:, 0, 2]}
        return {"bias": means["bias"], **diagnostics.derived(means), **counts}

    def _diagnoses(self, inputs: Inputs, tile: Box) -> Iterator[tuple[slice, Array]]:
        start = 0
        for batch in self.cases.read(inputs, tile).batches():
            yield slice(start, start := start + len(batch.observed)), np.array(Diagnosis.of(batch))


def _case_weights(weights: Data, arguments: Arguments) -> Array:
    """With an axis for each of the cases' dimensions."""
    dims, shape = arguments.dims, arguments.cases.case_shape
    if is_labelled(weights) or (is_pandas(weights) and arguments.coords):
        weights = _in_order(_labelled(weights, dims), arguments)
    values = reals("weights", 1 if weights is None else weights)
    sizes = (1,) * (len(shape) - values.ndim) + values.shape
    if len(sizes) > len(shape) or any(size not in (1, wanted) for size, wanted in zip(sizes, shape, strict=True)):
        raise InputError(f"The weights have shape {values.shape}, and the cases {shape}, along {listed(dims)}.")
    require_weights(values, "weights of the cases")
    return values.reshape(sizes)


def _labelled(weights: Data, dims: tuple[str, ...]) -> Data:
    if is_labelled(weights):
        return one_array("weights", weights)
    # An index without a name lies along the last dimensions, as an array without labels does.
    names = [axis.name or dim for axis, dim in zip(weights.axes, dims[-weights.ndim :], strict=False)]
    return xr.DataArray(weights.to_numpy(), [axis.to_numpy() for axis in weights.axes], names)


def _in_order(weights: Data, arguments: Arguments) -> Array:
    for dim in weights.dims:
        require_choice("dimension of the weights:", dim, arguments.dims)
        if dim in weights.indexes and dim in arguments.coords:
            order = reordering(weights[dim].values, arguments.coords[dim].values, dim, ("weights", "the forecast"))
            weights = weights if order is None else weights.isel({dim: order})
    return np.asarray(weights.variable.set_dims(arguments.dims).values)
