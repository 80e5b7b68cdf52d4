"""Times of any calendar as numbers that compare, and the matching of forecasts' valid times with observations'.

A date's *key* is its month's number since year 0, times `MONTH`, plus its seconds into that month. Keys sort as dates
do, and equal dates of different calendars have equal keys. Times that are plain numbers, such as years, stay so.
"""

import re
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, listed
from distscore.labels.matching import positions

DAY = 86_400
MONTH = 31 * DAY
YEAR = 12 * MONTH

Grain: TypeAlias = Literal["second", "month", "year", "number"]  # how much of a key is meant

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY}
_PERIODS = {"month": MONTH, "year": YEAR}
_SHORT_UNITS = {"s": "second", "sec": "second", "min": "minute", "h": "hour", "hr": "hour", "d": "day", "yr": "year"}
ISO_DATE = re.compile(r"(\d{1,4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?Z?)?)?)?")


class Times(NamedTuple):
    keys: Array  # float64, which holds them exactly; NaN for a missing time
    grain: Grain
    calendar: str = ""  # for numbers, their units

    @property
    def months(self) -> Array:
        """From 0 for January."""
        return np.asarray(self.keys // MONTH % 12)

    def spelled(self, key: float) -> str:
        if self.grain == "number":
            return f"{key:g}"
        months, seconds = divmod(int(key), MONTH)
        date = f"{months // 12:04}-{months % 12 + 1:02}-{seconds // DAY + 1:02}"
        return date + (f"T{seconds % DAY // 3600:02}:{seconds % 3600 // 60:02}" if seconds % DAY else "")

    def __str__(self) -> str:
        return f"{self.spelled(np.nanmin(self.keys))} to {self.spelled(np.nanmax(self.keys))}"


def is_date(values: Array) -> bool:
    return values.dtype.kind == "M" or (values.dtype == object and values.size > 0 and hasattr(values.flat[0], "month"))


def times_of(values: Array, units: str = "") -> Times:
    """From datetime64 or cftime dates, from months that xarray has left undecoded, or from plain numbers."""
    if values.dtype.kind == "M":
        seconds = (values + np.timedelta64(500, "ms")).astype("M8[s]")
        months = seconds.astype("M8[M]")
        keys = (months.astype(np.int64) + 1970.0 * 12) * MONTH + (seconds - months).astype(np.int64)
        return Times(np.where(np.isnat(values), np.nan, keys), "second", "standard")
    if is_date(values):
        keys = np.vectorize(lambda date: _key(*date.timetuple()[:6]), otypes=[float])(values)
        return Times(keys, "second", getattr(values.flat[0], "calendar", "standard"))
    if since := re.match(r"(month|year)s? since (\d+)-(\d+)", units):
        months = np.floor(values.astype(float) * (12 if since[1] == "year" else 1))
        return Times(_key(int(since[2]), int(since[3])) + months * MONTH, "year" if since[1] == "year" else "month")
    return Times(values.astype(float), "number", units)


def _key(year: int, month: int = 1, day: int = 1, hour: int = 0, minute: int = 0, second: int = 0) -> float:
    return float((12 * year + month - 1) * MONTH + (day - 1) * DAY + 3600 * hour + 60 * minute + second)


def period_of(text: str) -> tuple[float, float]:
    """The keys of the first and last second of a date such as 2015, 2015-06 or 2015-06-30T12:00."""
    match = ISO_DATE.fullmatch(text.strip())
    fields = [int(field) for field in match.groups() if field is not None] if match else []
    limits = [(0, 9999), (1, 12), (1, 31), (0, 23), (0, 59), (0, 59)]
    if not fields or not all(low <= field <= high for field, (low, high) in zip(fields, limits, strict=False)):
        raise InputError(f"{text!r} is not a date. Write it like 2015, 2015-06, 2015-06-30 or 2015-06-30T12:00.")
    return _key(*fields), _key(*fields) + (YEAR, MONTH, DAY, 3600, 60, 1)[len(fields) - 1] - 1


def unit_of(units: str) -> str | None:
    word = units.strip().lower()
    word = _SHORT_UNITS.get(word) or _SHORT_UNITS.get(word.removesuffix("s")) or word.removesuffix("s")
    return word if word in _SECONDS or word in _PERIODS else None


def seconds_in(units: str) -> int | None:
    """None unless the units are a fixed length of time."""
    return _SECONDS.get(unit_of(units) or "")


def approximate_days(keys: Array) -> Array:
    """The days since 1970 that these dates would be in the standard calendar."""
    months, seconds = np.divmod(np.nan_to_num(keys), MONTH)
    days = (months - 1970 * 12).astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.int64)
    return np.where(np.isnan(keys), np.nan, days + seconds / DAY)


def durations(lead: Array, units: str) -> Array:
    """As timedelta64 where they have a fixed length, and otherwise as they are."""
    unit = unit_of(units)
    if lead.dtype.kind in "iuf" and unit in _SECONDS:
        return np.asarray(np.round(lead.astype(float) * _SECONDS[unit]).astype("m8[s]"))
    return lead


def after(start: Array, start_units: str, lead: Array, lead_units: str, title: str) -> Times:
    """Start + lead. `title` names the lead."""
    starts, unit = times_of(start, start_units), unit_of(lead_units)
    if starts.grain == "number":
        if lead.dtype.kind == "m" or (unit and unit != (unit_of(start_units) or "year")):
            raise InputError(f"{title} has units of time, but the start times are plain numbers. Store them as dates.")
        return starts._replace(keys=starts.keys + lead)
    if unit in _PERIODS and lead.dtype.kind != "m":
        is_yearly = unit == "year" and not (lead % 1).any()
        months = np.floor(lead.astype(float) * (_PERIODS[unit] // MONTH))
        return Times(starts.keys + months * MONTH, "year" if is_yearly else "month")
    lead = durations(lead, lead_units)
    if lead.dtype.kind != "m" or not is_date(start):
        raise InputError(
            f"{title} has {f'the units {lead_units!r}' if lead_units else 'no units'}, so it cannot be added to the "
            "start times. Use --lead-units (hours, days, weeks, months or years), or an array's `units` attribute."
        )
    return times_of(np.asarray(start + (lead if start.dtype.kind == "M" else lead.astype("m8[s]").astype(object))))


def steps_ahead(starts: Array, valid: Array, among: Array) -> Array:
    """How many of the ascending start times `among` fall from each start until its valid time; at least 1."""
    return np.asarray(np.maximum(1, np.searchsorted(among, valid) - np.searchsorted(among, starts)))


def matched(wanted: Times, among: Times, title: str) -> tuple[Array, Grain]:
    """Where each wanted time is among the times of `title`, or -1; and the grain at which they were matched."""
    wanted, among = _of_one_kind(wanted, among, title)
    grain = _grain(wanted, among, title)
    sought, found = (times.keys // _PERIODS[grain] if grain in _PERIODS else times.keys for times in (wanted, among))
    known = np.flatnonzero(~np.isnan(found))
    labels, first, counts = np.unique(found[known], return_index=True, return_counts=True)
    if (counts > 1).any():
        repeated = listed((among.spelled(among.keys[known[at]]) for at in first[counts > 1]), 3)
        if grain in _PERIODS:
            raise InputError(
                f"The forecast is for whole {grain}s, but {title} has several times in one {grain} (that of "
                f"{repeated}). Average it by {grain} first."
            )
        raise InputError(f"{title} repeats times ({repeated}). Remove the duplicates.")
    exact: Any = float if grain == "number" else np.int64
    at = positions(np.nan_to_num(sought, nan=-1e15).astype(exact).ravel(), labels.astype(exact)).reshape(sought.shape)
    return np.where(at < 0, -1, known[first[at]]), grain


def _of_one_kind(wanted: Times, among: Times, title: str) -> tuple[Times, Times]:
    if (wanted.grain == "number") == (among.grain == "number"):
        if wanted.grain == "number" and wanted.calendar and among.calendar and wanted.calendar != among.calendar:
            raise InputError(f"The forecast's times are in {wanted.calendar!r}, and {title}'s in {among.calendar!r}.")
        return wanted, among
    numbers = wanted if wanted.grain == "number" else among
    if (numbers.keys % 1).any() or not 1000 <= numbers.keys.min() <= numbers.keys.max() <= 3000:
        raise InputError(f"The forecast's times ({wanted}) cannot be compared with those of {title} ({among}).")
    years = Times(numbers.keys * YEAR, "year")
    return (years, among) if numbers is wanted else (wanted, years)


def _grain(wanted: Times, among: Times, title: str) -> Grain:
    """Monthly and yearly means are stamped at the start, the middle or the end of their period."""
    grains: tuple[Grain, ...] = ("number", "year", "month")
    for grain in grains:
        if grain in (wanted.grain, among.grain):
            if among.grain == grain != wanted.grain and spacing(wanted) not in (grain, "year"):
                raise InputError(f"{title} is for whole {grain}s, but the forecast has several times in one {grain}.")
            return grain
    if (shared := spacing(wanted)) == spacing(among) != "second":
        return shared
    if "360_day" in (wanted.calendar, among.calendar) and wanted.calendar != among.calendar:
        raise InputError(f"The forecast has the {wanted.calendar} calendar, and {title} the {among.calendar} one.")
    return "second"


def spacing(times: Times) -> Grain:
    keys = np.unique(times.keys[~np.isnan(times.keys)])
    if len(keys) < 2 or np.diff(keys).min() < 27 * DAY:
        return "second"
    shortest = np.diff(keys // MONTH).min()
    return "month" if shortest == 1 else "year" if shortest == 12 else "second"
