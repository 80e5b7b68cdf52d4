"""Cuts a block of arrays into batches of ensembles, copying as little as it can."""

from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.blocks import Grid
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import require_weights

_BATCH_VALUES = 2**21
_BATCH_CASES = 2**15  # whose sums stay in the cache
_FEWEST_CASES_WORTH_A_CALL = 2048


class ArrayBlock(NamedTuple):
    """Arrays that broadcast to `shape`, whose axes are those of cases, then of features, then of members."""

    shape: tuple[int, ...]
    case_axes: int
    feature_axes: int
    forecast: Array
    observed: Array
    weights: Array | None = None
    feature_weights: Array | None = None

    def batches(self) -> Iterator[Ensembles]:
        """All the cases in C order. They are views of the block wherever its strides allow."""
        cases, members_from = self.shape[: self.case_axes], self.case_axes + self.feature_axes
        features, members = prod(self.shape[self.case_axes : members_from]), prod(self.shape[members_from:])
        forecast = np.broadcast_to(self.forecast, self.shape)
        observed = np.broadcast_to(self.observed, (*self.shape[:members_from], *[1] * len(self.shape[members_from:])))
        weights, scales = self.weights, self.feature_weights
        if weights is not None:
            require_weights(weights, "member weights")
            weights = np.broadcast_to(
                weights.astype(float), (*cases, *[1] * self.feature_axes, *self.shape[members_from:])
            )
        if scales is not None:
            require_weights(scales, "feature weights")
            scales = np.broadcast_to(scales, [1] * len(cases) + [*observed.shape[len(cases) :]]).astype(float).ravel()
        most = min(_BATCH_CASES, _BATCH_VALUES / (members * features))
        if (run := _longest_run(forecast, len(cases))) >= _FEWEST_CASES_WORTH_A_CALL:
            most = min(most, run)
        for box in Grid.over(cases, most):
            yield Ensembles(
                _flattened(forecast, box, members_from, (features, members)).transpose(0, 2, 1),
                observed[box].reshape(-1, features),
                None if weights is None else weights[box].reshape(-1, members),
                scales,
            )


def _longest_run(array: Array, case_axes: int) -> int:
    """How many cases can be one axis without a copy."""
    for axis in range(case_axes):
        with suppress(ValueError):
            return len(array[(0,) * axis].reshape(-1, *array.shape[case_axes:], copy=False))
    return 1


def _flattened(array: Array, box: Box, members_from: int, sizes: tuple[int, int]) -> Array:
    """As (case, feature, member). Where that takes a copy, members that lay far apart stay so."""
    part = array[box]
    with suppress(ValueError):
        return part.reshape(-1, *sizes, copy=False)
    if part.strides[-1] == part.itemsize:
        return part.reshape(-1, *sizes)
    members_first = part.transpose(*range(members_from, part.ndim), *range(members_from))
    return members_first.reshape(sizes[1], -1, sizes[0]).transpose(1, 2, 0)
