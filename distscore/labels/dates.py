"""Reads dates as people write them."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np

from distscore.core.arrays import Array

DateOrder: TypeAlias = Literal["day-first", "month-first"]

LOOKS_LIKE_A_DATE = re.compile(
    r"\d{4}-\d\d$|\d{1,4}([./-])\d\d?\1\d{1,4}(\b|T\d)|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3,9} \d\d?, \d{4}"
)
AMBIGUOUS_DATE = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-]\d{2,4}")  # whose order of day and month depends on the writer

_YEAR_FIRST = re.compile(r"\d{4}[/-].+|\d{8}")
_NAMED_DATES = ("%d.%m.%y", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def parse_dates(texts: Array, order: DateOrder | None) -> Array:
    """Timestamps, in UTC where a text has an offset, and NaT where it is no date."""
    import pandas as pd

    def parsed(rows: Array, layout: str) -> Array:
        found = pd.to_datetime(texts[rows], format=layout, utc=True, errors="coerce")
        return np.asarray(found.tz_localize(None), "M8[us]")

    dates = np.full(len(texts), np.datetime64("NaT", "us"))
    is_year_first = np.array([bool(_YEAR_FIRST.fullmatch(text)) for text in texts], bool)
    dates[is_year_first] = parsed(is_year_first, "ISO8601")
    is_unread = ~is_year_first & np.array([bool(LOOKS_LIKE_A_DATE.match(text)) for text in texts], bool)
    for layout in _layouts(order):
        if not is_unread.any():
            break
        dates[is_unread] = parsed(is_unread, layout)
        is_unread &= np.isnat(dates)
    return dates


def proven_order(texts: Iterable[str]) -> DateOrder | None:
    """For dates like 01/02/2024: the order that some of them prove, by a part above 12."""
    parts = [(int(match[1]), int(match[2])) for match in map(AMBIGUOUS_DATE.match, texts) if match]
    starts_with_day = any(first > 12 for first, _ in parts)
    starts_with_month = any(second > 12 for _, second in parts)
    if starts_with_day == starts_with_month:
        return None
    return "day-first" if starts_with_day else "month-first"


def _layouts(order: DateOrder | None) -> list[str]:
    dates = list(_NAMED_DATES)
    if order:
        parts = ("%d", "%m") if order == "day-first" else ("%m", "%d")
        dates += [mark.join([*parts, year]) for mark in "/-" for year in ("%y", "%Y")]
    return [date + clock for clock in _CLOCKS for date in dates]
