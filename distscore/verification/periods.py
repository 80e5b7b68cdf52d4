"""Groups that follow from the valid time: seasons, months, years, and the cycle that anomalies remove."""

from collections.abc import Mapping

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.labels.times import DAY, MONTH, YEAR, Grain, Times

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


def cycle_places(times: Times, cycle: str) -> Array:
    """Each time's place in the year, and in the day if there are several to a day."""
    if cycle == "none" or times.grain == "number":
        return np.zeros(times.keys.shape, np.int64)
    is_sub_daily = np.diff(np.unique(times.keys)).min(initial=DAY) < DAY
    day = times.keys % YEAR // (DAY if cycle == "day" else MONTH)
    return coded(day * DAY + times.keys % DAY * is_sub_daily)[1]


def coded(keys: Array) -> tuple[Array, Array]:
    """The distinct numbers, and each one's place among them; -1 for NaN."""
    distinct = np.unique(keys[~np.isnan(keys)])
    return distinct, np.where(np.isnan(keys), -1, np.searchsorted(distinct, keys))


def matching_notes(roles: Mapping[str, str], grain: Grain) -> list[str]:
    valid = roles.get("time") or " + ".join(roles[role] for role in ("init", "lead") if role in roles)
    return [f"Observations are matched with {valid}{f', by {grain}' * (grain in ('month', 'year'))}."]
