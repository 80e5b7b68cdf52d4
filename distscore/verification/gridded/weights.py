"""The weights of a store's cases, and of its vectors' features."""

from collections.abc import Sequence

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, listed
from distscore.labels.views import Lookup, View
from distscore.verification.gridded.placing import varies_along
from distscore.verification.gridded.space import Selection, Space
from distscore.verification.gridded.variable import Variable


def case_weights(variable: Variable, selection: Selection, features: Sequence[str]) -> tuple[Array | View, str]:
    """And their name. On a grid, the cosine of the latitude by default. Vectors ignore what varies within them."""
    space, given = selection.space, variable.job.weights
    if given == "latitude" or (given is None and space.described.roles.get("latitude") in space.dims):
        if not varies_along(space, cosines := _cosines(space), features):
            return cosines, "cos(latitude)"
    elif given not in (None, "none"):
        view = variable.weights_named(str(given), selection)
        if not any(space.dims[axis] in features for axis in view.axes):
            return view, str(given)
    return np.ones([1] * len(space.dims)), "none"


def feature_weights(variable: Variable, selection: Selection, features: Sequence[str]) -> View | None:
    """Those of the latitude have a mean of 1, so that the score keeps its size."""
    space, given = selection.space, variable.job.feature_weights
    if given is None or not features:
        return None
    if given == "latitude":
        name, cosines = variable.title("feature weights"), _cosines(space)
        variable.inputs[name] = cosines / cosines.mean()
        lookups = (Lookup((axis,)) if size > 1 else Lookup((), np.array(0)) for axis, size in enumerate(cosines.shape))
        view = View(name, tuple(lookups))
    else:
        view = variable.weights_named(given, selection)
    if any(space.dims[axis] not in features for axis in view.axes):
        raise InputError(f"The feature weights may vary only along {listed(features)}.")
    return view


def _cosines(space: Space) -> Array:
    if "latitude" not in space.described.roles:
        raise InputError(f"{space.described.title} has no latitude by which to weight.")
    latitudes = space.labels(space.described.roles["latitude"]).astype(float)
    if not (np.abs(latitudes) <= 90.001).all():
        raise InputError(f"The latitudes reach {np.abs(latitudes).max():g}, and are not degrees. Use --weights none.")
    return np.asarray(np.maximum(np.cos(np.radians(latitudes)), 0))
