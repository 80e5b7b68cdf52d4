"""Filters, which select a store's labels or a table's rows: "lead<=2", "station=a,b", "time>=2001-06"."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, as_text
from distscore.core.errors import InputError, unknown
from distscore.labels import times
from distscore.labels.matching import positions

_FILTER = re.compile(r"(.+?)(!=|<=|>=|==|=|<|>)(.+)", re.DOTALL)
_DURATION = re.compile(r"([-+]?[\d.]+) *([A-Za-z]+)")


class Filter(NamedTuple):
    name: str
    operator: str
    text: str

    @classmethod
    def parse(cls, given: str) -> Self:
        if not (match := _FILTER.fullmatch(given)):
            raise InputError(f'A filter is like "lead<=2", "station=a,b" or "time>=2001-06", and {given!r} is not.')
        return cls(match[1].strip(), match[2].replace("==", "="), match[3].strip())

    def __str__(self) -> str:
        return "".join(self)

    @property
    def labels(self) -> list[str]:
        return [part.strip() for part in self.text.split(",")]

    def passes(self, labels: Array | times.Times, units: str = "") -> Array:
        """A number matches within rounding, and a date such as 2015 stands for all that it spans."""
        if isinstance(labels, times.Times):
            values, is_date = labels.keys, labels.grain != "number"
        else:
            is_date = times.is_date(labels)
            values = times.times_of(labels).keys if is_date else labels
        values = as_text(values) if values.dtype.kind in "OSTb" else values
        is_list = self.operator in ("=", "!=") and not (values.dtype.kind == "U" and self.text in values)
        texts = self.labels if is_list else [self.text]
        spans = [times.period_of(text) if is_date else (self._label(text, values, units),) * 2 for text in texts]
        first, last = spans[0]
        if self.operator in ("=", "!="):
            among = np.any([(values >= first) & (values <= last) for first, last in spans], axis=0)
            return np.asarray(among == (self.operator == "="))
        compare = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}[self.operator]
        return np.asarray(compare(values, first if self.operator in ("<", ">=") else last))

    def _label(self, text: str, values: Array, units: str) -> Any:
        if values.dtype.kind == "U":
            if self.operator in ("=", "!=") and text not in values:
                raise unknown(f"label of {self.name}:", text, np.unique(values))
            return text
        duration = _DURATION.fullmatch(text)
        try:
            if values.dtype.kind == "m" or (duration and times.unit_of(duration[2])):
                return _duration(duration, values, units)
            distinct = np.unique(values[values == values])
            [at] = positions(np.array([float(text)]), distinct)
        except (ValueError, TypeError):
            like = "a duration such as 36h or 2d" if values.dtype.kind == "m" else "a number"
            raise InputError(f"In the filter {self}, {text!r} must be {like}.") from None
        return float(text) if at < 0 else distinct[at]


def _duration(given: re.Match[str] | None, values: Array, units: str) -> Any:
    if given is None:
        raise ValueError
    if values.dtype.kind != "m" and times.unit_of(given[2]) == times.unit_of(units):
        return float(given[1])
    wanted, unit = (times.durations(np.array(float(size)), word) for size, word in (given.groups(), (1, units)))
    if wanted.dtype.kind != "m":
        raise ValueError
    return wanted if values.dtype.kind == "m" else wanted / unit


def longitudes_for(filters: Sequence[Filter], longitudes: Array) -> Array:
    """In the convention that the filters use, where they show one."""
    bounds = [float(text) for one in filters for text in re.findall(r"-?\d+\.?\d*", one.text)]
    if min(bounds, default=0) < 0:
        return np.where(longitudes > 180, longitudes - 360, longitudes)
    return np.where(longitudes < 0, longitudes + 360, longitudes) if max(bounds, default=0) > 180 else longitudes
