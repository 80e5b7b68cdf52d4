"""Picks parts of a result by label, range or nearest value."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, as_text
from distscore.core.errors import InputError, listed, require_choice
from distscore.labels.matching import positions

_SELECTION = re.compile(r"([^<>!]+?)([=~])(.+)", re.DOTALL)
_DATE = re.compile(r"[0-9]{4}(-[0-9]{2}){0,2}([T ][0-9]{2}(:[0-9]{2}){0,2}Z?)?")
_PARSED_AS = {"i": "float64", "u": "float64", "f": "float64", "M": "datetime64"}


def headline(result: xr.Dataset) -> list[str]:
    """The variables that are shown unless others are asked for."""
    return [str(name) for name, variable in result.data_vars.items() if not variable.attrs.get("detail")]


def selected(result: xr.Dataset, selections: Sequence[str]) -> xr.Dataset:
    """Each selection is DIM=A, DIM=A,B, DIM=FROM..TO with either end optional, or DIM~NEAR."""
    seen = set()
    for selection in selections:
        if not (match := _SELECTION.fullmatch(selection)):
            raise InputError(f"A selection is DIM=A, DIM=A,B, DIM=FROM..TO or DIM~NEAR, and {selection!r} is not.")
        name, operator, text = (part.strip() for part in match.groups())
        choices = [*result.dims, *(name for name, labels in result.coords.items() if labels.ndim == 1)]
        require_choice("dimension", name, dict.fromkeys(choices))
        if name in seen:
            raise InputError(f"{name} is selected twice. Give its labels at once, as {name}=A,B or {name}=FROM..TO.")
        seen.add(name)
        labels = spelled(result[name].values)
        picked = _nearest(name, labels, text) if operator == "~" else _matching(name, labels, text)
        result = result.isel({result[name].dims[0]: np.flatnonzero(picked)})
    return result


def spelled(labels: Array) -> Array:
    """Labels as users type them: numbers, dates or text. Durations are text such as 36h."""
    if labels.dtype.kind == "m":
        return np.array([f"{hours:g}h" for hours in labels / np.timedelta64(1, "h")])
    return labels if labels.dtype.kind in _PARSED_AS else as_text(labels)


def _matching(name: str, labels: Array, text: str) -> Array:
    if labels.dtype.kind == "U" and text in labels:
        return np.asarray(labels == text)
    if ".." in text:
        low, _, high = (part.strip() for part in text.partition(".."))
        inside = _between(name, labels, low, high)
        if not inside.any() and low and high and not _is_longitude(name, labels):
            inside = _between(name, labels, high, low)  # latitudes often descend
        if not inside.any():
            raise InputError(f"{name} has no label in {text}. Its labels are: {listed(labels)}.")
        return inside
    picks = {part.strip(): _equal(name, labels, part.strip()) for part in text.split(",")}
    for part, picked in picks.items():
        if not picked.any():
            raise InputError(f"{name} has no label {part!r}. Choose from: {listed(labels)}.")
    return np.asarray(np.any(list(picks.values()), axis=0))


def _equal(name: str, labels: Array, text: str) -> Array:
    """A number matches within rounding, and a date such as 2024-03 matches all that it spans."""
    if labels.dtype.kind == "U":
        return np.asarray(np.char.lower(labels) == text.lower() if text not in labels else labels == text)
    wanted = _parsed(name, labels, text)
    if labels.dtype.kind == "M":
        return np.asarray(labels.astype(wanted.dtype) == wanted)
    labels = _turned_towards(name, labels, wanted)
    distinct = np.unique(labels[labels == labels])
    found = positions(wanted, distinct)
    return np.isin(labels, distinct[found[found >= 0]])


def _between(name: str, labels: Array, low: str, high: str) -> Array:
    inside = np.ones(len(labels), bool)
    if _is_longitude(name, labels):
        ends = np.array([_parsed(name, labels, text)[0] for text in (low, high) if text])
        if len(ends) == 2 and np.isfinite(ends).all():  # eastwards, across any seam
            width = ends[1] - ends[0]
            inside = (labels - ends[0]) % 360 <= (width if width >= 360 else width % 360)
            return np.asarray(inside | _equal(name, labels, low) | _equal(name, labels, high))
        labels = (labels + 180) % 360 - 180 if (ends < 0).any() else labels % 360 if (ends > 180).any() else labels
    for text, beyond in ((low, np.greater), (high, np.less)):
        if text:
            inside &= beyond(*_comparable(name, labels, text)) | _equal(name, labels, text)
    return inside


def _nearest(name: str, labels: Array, text: str) -> Array:
    values, wanted = _comparable(name, labels, text)
    if values.dtype.kind == "U":
        raise InputError(f"The labels of {name} are text, so none is nearest to {text!r}.")
    return np.asarray(np.arange(len(labels)) == np.argsort(np.abs(_turned_towards(name, values, wanted) - wanted))[0])


def _is_longitude(name: str, labels: Array) -> bool:
    return name.lower() in ("lon", "longitude") and labels.dtype.kind in "iuf"


def _turned_towards(name: str, labels: Array, wanted: Array) -> Array:
    """Longitudes by whole turns to within 180° of the wanted one, so that either convention finds them."""
    if not (_is_longitude(name, labels) and np.isfinite(wanted).all()):
        return labels
    return np.asarray(labels - 360 * np.round((labels - wanted) / 360))


def _comparable(name: str, labels: Array, text: str) -> tuple[Array, Array]:
    if labels.dtype.kind != "U":
        return labels, _parsed(name, labels, text)
    if all(re.fullmatch(r"-?[\d.]+h", label) for label in labels):
        hours = np.char.rstrip(labels, "h").astype(float)
        return hours, _parsed(name, hours, text.removesuffix("h"))
    return labels, np.array([text])


def _parsed(name: str, labels: Array, text: str) -> Array:
    if labels.dtype.kind == "M" and not _DATE.fullmatch(text):
        raise InputError(f"The labels of {name} are dates such as 2024-01-31, and {text!r} is not one.")
    try:
        return np.array([text.removesuffix("Z") if labels.dtype.kind == "M" else text], _PARSED_AS[labels.dtype.kind])
    except ValueError:
        raise InputError(f"The labels of {name} are like {labels[0]}, and {text!r} is not.") from None
