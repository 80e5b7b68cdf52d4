"""Keeps every case's score. Units spill their blocks, and the result reads them back as it is written."""

import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box
from distscore.core.blocks import BlockIndex, Blocks, Grid
from distscore.core.totals import with_prefix
from distscore.engine.layout import Field
from distscore.engine.plan import Inputs, PartialResult
from distscore.engine.spilled_arrays import SpilledArrays
from distscore.labels.matching import plain
from distscore.verification.scorer import Scorer
from distscore.verification.sources.source import CaseAxes, CaseBlock

_SCORES, _LABELS = "scores ", "labels "
_FEWEST_CASES_IN_A_CHUNK = 2**18


def spill_cases(block: CaseBlock, scorer: Scorer, name: str, inputs: Inputs) -> PartialResult:
    """Cases that lie along one dimension take their labels with them."""
    labels, values = block.labels, block.scores.values
    if not block.is_selected.all():
        values = np.where(np.broadcast_to(block.is_selected, labels.case_shape).ravel(), values, np.nan)
    groups = {_SCORES + output: [values[:, scorer.rows[output]]] for output in scorer.with_intervals}
    if labels.schema.are_rows:
        names = (dim for dim in labels.schema.dims if dim not in labels.schema.features)
        groups |= {_LABELS + dim: list(labels.labels[dim].compacted()) for dim in names}
    return SpilledArrays.keep(inputs, name, groups) | {f"cases {name}": np.array(values.shape[-1])}


def per_case_variables(
    result: PartialResult, scorer: Scorer, models: Sequence[str], axes: CaseAxes | None
) -> tuple[dict[str, xr.Variable], dict[str, xr.Variable]]:
    """The scores and their coordinates, as Dask arrays that read the spilled blocks."""
    sizes = dict(sorted(with_prefix(result, "cases ").items()))
    blocks = [SpilledArrays.of(result, name) for name in sizes]
    if axes is None:
        dim, grid = "vector" if scorer.are_vectors else "case", Grid([list(map(int, sizes.values()))])
        axes = CaseAxes([dim], grid, _row_labels(blocks, dim, grid))
    variables = {}
    for output in scorer.with_intervals:
        score, _ = scorer.outputs[output]
        leading = {"model": len(models)} if any(models) else {}
        leading |= {dim: len(labels) for dim, labels in score.labels.items()}
        grid = Grid([*([size] for size in leading.values()), *axes.grid.chunks])
        values = _lazy(_SpilledBlocks(grid, np.dtype(float), blocks, partial(_read_scores, _SCORES + output)))
        attrs = Field((), scorer.attrs(output), is_detail=True).stored_attrs
        variables[f"{output}_per_case"] = xr.Variable([*leading, *axes.dims], values, attrs).transpose(
            ..., *score.labels
        )
    return variables, dict(axes.coords)


def _row_labels(blocks: Sequence[SpilledArrays], dim: str, grid: Grid) -> dict[str, xr.Variable]:
    """A coordinate's name may hold no space."""
    coords = {}
    for group in (name for name in blocks[0].groups if name.startswith(_LABELS)):
        dtype = _label_type(blocks, group)
        values = _lazy(_SpilledBlocks(grid, dtype, blocks, partial(_read_labels, group, dtype)))
        coords[re.sub(r"\s+", "_", f"{dim}_{group.removeprefix(_LABELS)}")] = xr.Variable(dim, values)
    return coords


def _label_type(blocks: Sequence[SpilledArrays], group: str) -> np.dtype[Any]:
    """Whole numbers are integers only if they are so in every block."""
    for block in blocks:
        dtype = plain(block.read(group)[1]).dtype
        if dtype.kind != "i":
            return np.dtype(object) if dtype.kind in "UO" else dtype
    return np.dtype(np.int64)


def _read_scores(group: str, block: SpilledArrays) -> Array:
    return block.read(group)[0]


def _read_labels(group: str, dtype: np.dtype[Any], block: SpilledArrays) -> Array:
    codes, values = block.read(group)
    return np.asarray(values.astype(dtype)[codes])


class _SpilledBlocks(Blocks):
    def __init__(
        self, grid: Grid, dtype: np.dtype[Any], blocks: Sequence[SpilledArrays], read: Callable[[SpilledArrays], Array]
    ) -> None:
        super().__init__(grid, dtype)
        self._blocks, self._read = blocks, read

    def block(self, index: BlockIndex) -> Array:
        shape = [span.stop - span.start for span in self.grid.box(index)]
        return self._read(self._blocks[int(np.ravel_multi_index(index, self.grid.counts))]).reshape(shape)


@dataclass(frozen=True)
class _ReadChunk:
    source: Blocks

    def __call__(self, block_info: Any) -> Array:
        box: Box = tuple(slice(*ends) for ends in block_info[None]["array-location"])
        return self.source[box]


def _lazy(source: Blocks) -> Any:
    """In chunks of one shape, as a store needs, that overlap few of the spilled blocks."""
    import dask.array as da

    joined = source.grid.resized(_FEWEST_CASES_IN_A_CHUNK, np.inf)
    chunks = da.core.normalize_chunks(tuple(map(max, joined.chunks)), source.shape)
    meta = np.empty((0,) * len(chunks), source.dtype)
    return da.map_blocks(_ReadChunk(source), chunks=chunks, meta=meta, name=f"per-case-{uuid.uuid4().hex}")
