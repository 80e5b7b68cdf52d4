"""The one selector of labels, behind `--where`, regions and `query --sel`.

A filter is like "lead<=2", "station=a,b", "time=2001..2010" or "lat~48". Once it is resolved, whether a label passes
depends on that label alone, so the parts of a table can be filtered apart.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from distscore.core.arrays import Array, as_text
from distscore.core.errors import InputError, unknown
from distscore.labels import times
from distscore.labels.dates import DateOrder, parse_dates
from distscore.labels.times import Times
from distscore.labels.usual_names import usual

_FILTER = re.compile(r"(.+?)(!=|<=|>=|=|<|>|~)(.+)", re.DOTALL)
_MONTH = re.compile(r"([0-9]{4})[/-]([0-9]{1,2})")
_DURATION = re.compile(r"([-+]?[\d.]+) *([A-Za-z]+)")
_SINGLE_ROUNDING = 4 * float(np.finfo(np.float32).eps)
_DOUBLE_ROUNDING = 1e-12
_ROUNDING_OF_DEGREES = 4e-5  # what float32 may do to a longitude


@dataclass(frozen=True)
class Filter:
    name: str
    operator: str
    text: str
    labels: tuple[Any, ...] | None = None  # those that the text stands for, once it is resolved

    @classmethod
    def parse(cls, given: str) -> Self:
        if not (match := _FILTER.fullmatch(given)):
            raise InputError(
                f'A filter is like "lead<=2", "station=a,b", "time=2001..2010" or "lat~48", and {given!r} is not.'
            )
        return cls(match[1].strip(), match[2], unicodedata.normalize("NFC", match[3].strip()))

    def __str__(self) -> str:
        return f"{self.name}{self.operator}{self.text}"

    @property
    def operand(self) -> str:
        """The text, without the second sign of `==`."""
        return self.text.removeprefix("=").strip() if self.operator == "=" else self.text

    @property
    def is_list(self) -> bool:
        """Whether it names single labels, and not a range."""
        return self.labels is not None or (self.operator in ("=", "!=") and ".." not in self.text)

    @property
    def items(self) -> list[str]:
        return [item.strip() for item in self.operand.split(",")]


@dataclass(frozen=True)
class Selector:
    """All the filters on one coordinate or column."""

    filters: tuple[Filter, ...]
    units: str = ""
    role: str | None = None  # "latitude" and "longitude" matter
    date_order: DateOrder | None = None
    nearly_zero: float = 0.0  # the size of a label that stands for zero

    def resolved(self, labels: Array | Times, title: str = "") -> Self:
        """Given all the labels, settles which ones each filter names. Raises at a name that is not among them."""
        axis = self._axis(labels)
        filters = tuple(axis.resolved(one, title or f"label of {one.name}") for one in self.filters)
        return replace(self, filters=filters, nearly_zero=_nearly_zero(axis.values))

    def passes(self, labels: Array | Times) -> Array:
        axis = self._axis(labels)
        passes = np.ones(axis.values.shape, bool)
        for one in self.filters:
            if one.operator == "~" and one.labels is None:
                raise AssertionError(f"{one} was not resolved.")
            if one.is_list:
                passes &= axis.among(one) != (one.operator == "!=")
            elif ".." in one.text and one.operator in ("=", "!="):
                passes &= axis.within(_range_ends(axis, one)) != (one.operator == "!=")
        return np.asarray(passes & axis.within([one for one in self.filters if one.operator[0] in "<>"]))

    def _axis(self, labels: Array | Times) -> "_Axis":
        if isinstance(labels, Times):
            return _Numbers(labels.keys, self) if labels.grain == "number" else _Dates(labels.keys, self)
        if times.is_date(labels):
            return _Dates(times.times_of(labels).keys, self)
        if labels.dtype.kind in "OSTUb":
            return _Texts(as_text(labels), self)
        if labels.dtype.kind == "m":
            return _Durations(labels / np.timedelta64(1, "s"), self)
        if self.role == "longitude":
            return _Longitudes(labels, self)
        return _Degrees(labels, self) if self.role == "latitude" else _Numbers(labels, self)


def geographic_role(name: str) -> str | None:
    return next((role for role in ("latitude", "longitude") if usual(role, [name])), None)


def _nearly_zero(labels: Array) -> float:
    """A label that was computed, as by `arange`, may miss zero by a rounding error of the others' size."""
    if labels.dtype.kind != "f":
        return 0.0
    sizes = np.unique(np.abs(labels[np.isfinite(labels)]))
    if len(sizes) > 1 and sizes[0] < min(_SINGLE_ROUNDING * sizes[-1], 1e-4 * sizes[1]):
        return float(sizes[0])
    return 0.0


def _range_ends(axis: "_Axis", one: Filter) -> list[Filter]:
    low, _, high = (end.strip() for end in one.operand.partition(".."))
    if low and high and not isinstance(axis, _Longitudes) and axis.span(one, low)[0] > axis.span(one, high)[1]:
        low, high = high, low  # latitudes often descend
    return [Filter(one.name, operator, end) for operator, end in ((">=", low), ("<=", high)) if end]


class _Axis:
    """Labels of one type, as values that compare with what a filter says."""

    def __init__(self, values: Array, selector: Selector) -> None:
        self.values, self.selector = values, selector

    def span(self, one: Filter, text: str) -> tuple[Any, Any]:
        """The first and the last value for which a text stands."""
        return text, text

    def equals(self, values: Array, wanted: Any) -> Array:
        return np.asarray(values == wanted)

    def distances(self, wanted: Any) -> Array:
        return np.asarray(np.abs(self.values - float(wanted)))

    def resolved(self, one: Filter, title: str) -> Filter:
        if one.operator != "~" or one.labels is not None:
            return one
        distances = np.nan_to_num(self.distances(self.span(one, one.text)[0]), nan=np.inf)
        return replace(one, labels=(self.values.flat[distances.argmin()],))

    def among(self, one: Filter) -> Array:
        if one.labels is not None:
            return np.isin(self.values, one.labels)
        spans = (self.span(one, item) for item in one.items)
        return np.asarray(np.any([self._inside(self.values, *span) for span in spans], axis=0))

    def within(self, bounds: Sequence[Filter]) -> Array:
        return self._bounded(self.values, [(one.operator, self.span(one, one.text)) for one in bounds])

    def _inside(self, values: Array, first: Any, last: Any) -> Array:
        return self.equals(values, first) if first == last else np.asarray((first <= values) & (values <= last))

    def _bounded(self, values: Array, bounds: Sequence[tuple[str, tuple[Any, Any]]]) -> Array:
        passes = np.ones(values.shape, bool)
        for operator, (first, last) in bounds:
            is_beyond = values < first if operator[0] == "<" else values > last
            is_equal = self._inside(values, first, last)
            passes &= is_beyond | is_equal if operator.endswith("=") else is_beyond & ~is_equal
        return passes


class _Texts(_Axis):
    def resolved(self, one: Filter, title: str) -> Filter:
        if one.labels is not None or one.operator[0] in "<>":
            return one
        if one.operator == "~":
            raise InputError(f"The labels of {one.name} are text, so none is nearest to {one.text!r}.")
        known = set(self.values.ravel().tolist())
        for whole in (one.text, one.operand):  # a label may hold commas, dots or signs
            if whole in known:
                return replace(one, labels=(whole,))
        if not one.is_list:
            return one
        return replace(one, labels=tuple(_label_among(known, item, title) for item in one.items))


def _label_among(known: set[str], item: str, title: str) -> str:
    """A misspelt label would otherwise filter the wrong cases in silence."""
    if item in known:
        return item
    if len(in_another_case := [label for label in known if label.casefold() == item.casefold()]) == 1:
        return in_another_case[0]
    raise unknown(f"{title}:", item, sorted(known - {""}))


class _Dates(_Axis):
    """The values are the keys of `times`. A year, a month or a day stands for all that it spans."""

    def span(self, one: Filter, text: str) -> tuple[Any, Any]:
        if month := _MONTH.fullmatch(text):
            text = f"{month[1]}-{month[2]:0>2}"
        elif not times.ISO_DATE.fullmatch(text):
            [date] = parse_dates(np.array([text], object), self.selector.date_order)
            if not np.isnat(date):
                is_whole_day = ":" not in text and date == date.astype("M8[D]")
                text = np.datetime_as_string(date, "D" if is_whole_day else "s")
        try:
            return times.period_of(text)
        except InputError as error:
            raise InputError(f"In the filter {one}, {error}") from None

    def distances(self, wanted: Any) -> Array:
        return np.asarray(np.abs(times.approximate_days(self.values) - times.approximate_days(np.array(wanted))))


class _Numbers(_Axis):
    """A number matches within the rounding of the label's own precision."""

    def span(self, one: Filter, text: str) -> tuple[Any, Any]:
        value = self._number(text)
        if value is None or value != value:
            raise InputError(f"In the filter {one}, {text!r} must be {self._expected}.")
        return value, value

    def equals(self, values: Array, wanted: Any) -> Array:
        if values.dtype.kind != "f" or np.isinf(float(wanted)):
            return np.asarray(values == wanted)
        with np.errstate(over="ignore", invalid="ignore"):
            is_single = (values.astype(np.float32) == values) & (values % 1 != 0)
        tolerance = np.where(is_single, _SINGLE_ROUNDING, _DOUBLE_ROUNDING * (values % 1 != 0)) * abs(wanted)
        if wanted == 0:
            tolerance = np.array(self.selector.nearly_zero)
        return np.asarray(np.abs(values.astype(float) - wanted) <= tolerance)

    @property
    def _expected(self) -> str:
        return "a number"

    def _number(self, text: str) -> Any:
        if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
            return int(text)
        try:
            if (duration := _DURATION.fullmatch(text)) and times.unit_of(duration[2]):
                return _in_units(float(duration[1]), duration[2], self.selector.units)
            return np.float64(text.replace("\u2212", "-"))
        except ValueError:
            return None


class _Durations(_Numbers):
    """The values are seconds."""

    @property
    def _expected(self) -> str:
        return "a duration such as 36h or 2d"

    def _number(self, text: str) -> Any:
        duration = _DURATION.fullmatch(text)
        try:
            return _in_units(float(duration[1]), duration[2], "seconds") if duration else None
        except ValueError:
            return None


def _in_units(size: float, given: str, wanted: str) -> float | None:
    if times.unit_of(given) == times.unit_of(wanted):
        return size
    lengths = times.seconds_in(given), times.seconds_in(wanted)
    return size * lengths[0] / lengths[1] if lengths[0] and lengths[1] else None


class _Degrees(_Numbers):
    def equals(self, values: Array, wanted: Any) -> Array:
        return np.asarray(np.abs(values - wanted) <= _ROUNDING_OF_DEGREES)


class _Longitudes(_Degrees):
    """Either convention finds either. A range runs eastwards from its lower bound, across any seam."""

    def distances(self, wanted: Any) -> Array:
        return np.asarray(np.abs(_east_of(wanted - 180, self.values) - wanted))

    def span(self, one: Filter, text: str) -> tuple[Any, Any]:
        value, _ = super().span(one, text)
        if abs(value) > 720:
            raise InputError(f"In the filter {one}, {text!r} must be a longitude in degrees.")
        return value, value

    def among(self, one: Filter) -> Array:
        wanted = one.labels or [self.span(one, item)[0] for item in one.items]
        return np.asarray(np.any([self.distances(degrees) <= _ROUNDING_OF_DEGREES for degrees in wanted], axis=0))

    def within(self, bounds: Sequence[Filter]) -> Array:
        limits = [(one.operator, self.span(one, one.text)[0]) for one in bounds]
        lower = [limit for operator, limit in limits if operator[0] == ">"]
        values = self.values
        if 0 < len(lower) < len(limits):
            west = max(lower)
            values = _east_of(west, values)
            limits = [(sign, limit + 360 if sign[0] == "<" and limit < west else limit) for sign, limit in limits]
        elif any(limit <= 0 for _, limit in limits):
            values = _east_of(-180, values)
        elif any(limit > 180 for _, limit in limits):
            values = _east_of(0, values)
        return self._bounded(values, [(operator, (limit, limit)) for operator, limit in limits])


def _east_of(west: float, longitudes: Array) -> Array:
    """By whole turns, to within one turn east of a meridian."""
    edge = west - _ROUNDING_OF_DEGREES
    return np.asarray((longitudes.astype(float) - edge) % 360 + edge)
