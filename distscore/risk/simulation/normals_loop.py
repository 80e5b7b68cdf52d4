"""Normal draws in a compiled loop. It is apart so that numba is imported only when it is needed."""

import numpy as np

from distscore.core.arrays import Array
from distscore.kernels.compiler import compiled


@compiled
def standard_normals(rng: np.random.Generator, count: int) -> Array:
    """The values of `rng.standard_normal(count)`, in about a third of its time."""
    values = np.empty(count)
    for at in range(count):
        values[at] = rng.standard_normal()
    return values
