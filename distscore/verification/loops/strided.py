"""Hands the loops an array of any memory order as one type, so that each is compiled once and nothing is copied."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from distscore.core.arrays import Array
from distscore.kernels.compiler import inlined
from distscore.kernels.simd import element, load, store, zeros
from distscore.verification.loops.shuffles import SQUARE_BYTES, transpose

SPARE_ROWS = SQUARE_BYTES // 4  # `fill` writes whole squares


class Strided(NamedTuple):
    """The value at (case, member, feature) is `values[case * case_step + member * member_step + ...]`."""

    values: Array
    cases: int
    members: int
    features: int
    case_step: int
    member_step: int
    feature_step: int


def strided(array: Array, real: Any = None) -> Strided:
    """An array of (case, member) or (case, member, feature). float32 stays so, unless `real` says otherwise."""
    real = real or (np.float32 if array.dtype == np.float32 else np.float64)
    array = np.atleast_3d(array)
    if array.dtype != real or any(step < 0 or step % array.itemsize for step in array.strides):
        array = array.astype(real)
    steps = [step // array.itemsize for step in array.strides]
    span = 1 + sum((size - 1) * step for size, step in zip(array.shape, steps, strict=True))
    return Strided(as_strided(array, (span,), (array.itemsize,), writeable=False), *array.shape, *steps)


@inlined
def fill(tile: Array, source: Strided, case: int, member: int, rows: int) -> None:
    """Copy to tile[row, lane] the member `member + row` of the case `case + lane`. Spare lanes repeat the last case."""
    values = source.values
    lanes = tile.shape[1]
    start = case * source.case_step + member * source.member_step
    side = SQUARE_BYTES // tile.itemsize
    is_full = case + lanes <= source.cases
    if source.case_step == 0:
        for row in range(rows):
            store(tile, (row, 0), zeros(tile) + element(values, (start + row * source.member_step,)))
    elif is_full and source.case_step == 1:
        for row in range(rows):
            store(tile, (row, 0), load(values, (start + row * source.member_step,)))
    elif is_full and source.member_step == 1 and start + (lanes - 1) * source.case_step + rows + side <= len(values):
        for lane in range(0, lanes, side):
            for row in range(0, rows, side):
                corner = start + lane * source.case_step + row
                transpose(values, corner, source.case_step, tile, row * lanes + lane, lanes)
    else:
        for row in range(rows):
            for lane in range(lanes):
                offset = min(lane, source.cases - 1 - case) * source.case_step + row * source.member_step
                tile[np.uintp(row), np.uintp(lane)] = element(values, (start + offset,))
