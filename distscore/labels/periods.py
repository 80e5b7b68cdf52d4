"""Groups that follow from the valid time: seasons, months and years."""

from collections.abc import Mapping

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.labels.times import YEAR, Grain, Times

PERIODS = ("season", "month", "year", "valid_time")

_SEASONS: Array = np.array(["DJF", "MAM", "JJA", "SON"], object)


def period_keys(name: str, valid: Times) -> Array:
    """A number for the period of each time."""
    if valid.grain in ("number", "year") and name in ("season", "month"):
        raise InputError(f"Means by {name} need dates within the year, and the valid times are like {valid}.")
    if valid.grain == "number" or name == "valid_time":
        return valid.keys
    periods = {"season": (valid.months + 1) % 12 // 3, "month": valid.months + 1, "year": valid.keys // YEAR}
    return np.asarray(periods[name])


def period_labels(name: str, keys: Array, valid: Times) -> Array:
    if name == "season":
        return _SEASONS.take(keys.astype(int))
    if name == "valid_time" and valid.grain != "number":
        spelled = np.array([valid.spelled(key) for key in keys], object)
        return spelled if valid.calendar == "360_day" or valid.grain != "second" else spelled.astype("M8[s]")
    return keys if (keys % 1).any() else keys.astype(int)


def matching_note(roles: Mapping[str, str], grain: Grain) -> str:
    valid = roles.get("time") or " + ".join(roles[role] for role in ("init", "lead") if role in roles)
    by_period = f", by {grain}" if grain in ("month", "year") else ""
    return f"Observations are matched with {valid}{by_period}."
