"""The compiled loop behind `PiecewiseCubics`. It is apart so that numba is imported only when it is needed."""

import numpy as np

from distscore.core.arrays import Array
from distscore.kernels.compiler import compiled


@compiled
def evaluate(pieces: Array, start: float, density: float, points: Array, values: Array) -> None:
    """Fill `values` with each function at each point.

    `pieces` has the shape (pieces, functions, 4). The first and last serve all the points beyond either end.
    """
    last = len(pieces) - 1.0
    for function in range(pieces.shape[1]):
        for at in range(len(points)):
            position = (points[at] - start) * density + 1
            position = min(position, last) if position > 0 else 0.0
            piece = np.uint64(position)
            x = position - piece
            cubic = pieces[piece, function, 3] * x + pieces[piece, function, 2]
            values[function, at] = (cubic * x + pieces[piece, function, 1]) * x + pieces[piece, function, 0]
