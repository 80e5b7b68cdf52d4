"""Assembles the result of a `score` job."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from distscore.engine.plan import PartialResult
from distscore.verification.comparison import add_comparison
from distscore.verification.summary import Inference, Summary
from distscore.verification.tally import MOST_SERIES, Tally

log = logging.getLogger(__name__)


class Counted(NamedTuple):
    """A tally with its totals, and the labels of its cases if their scores are kept."""

    tally: Tally
    state: PartialResult
    case_dims: tuple[str, ...]
    case_coords: Mapping[str, Any]


def summarised(kinds: Sequence[Counted], inference: Inference, notes: Sequence[str] = ()) -> xr.Dataset:
    """One variable's result, from its scores of numbers, of vectors or of both."""
    parts = []
    for (tally, state, dims, coords), noun in zip(kinds, ("cases", "vectors"), strict=False):
        summary = Summary(tally, state, inference, noun)
        summary.require_cases()
        summary.note_weights()
        summary.note_offsets()
        summary.add_scores()
        if tally.scoring.diagnostics:
            summary.add_diagnostics()
        summary.add_counts()
        if len(tally.models) > 1 and tally.scoring.rules:
            add_comparison(summary)
            coords = {**coords, "rival": np.array(tally.models, object)}
        if tally.case_shape is not None:
            summary.add_cases(dims)
        if tally.times > 1 and tally.scoring.rules and not tally.has_series:
            summary.notes.append(
                f"There are no intervals or tests: the groups (over {MOST_SERIES:,}) or times are too many."
            )
        parts.append(summary.dataset(coords))
    every = [*notes, *(note for part in parts for note in part.attrs["notes"].splitlines())]
    result: xr.Dataset = xr.merge(parts, join="outer", compat="override", combine_attrs="override")
    # In a store, a slash in a column's name would start a group.
    result = result.rename({name: str(name).replace("/", "_") for name in result.variables if "/" in str(name)})
    return result.assign_attrs(notes="\n".join(dict.fromkeys(every)))


def of_variables(results: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Several variables lie along a dimension, and are never pooled. The notes go to the log too."""
    [result, *others] = results.values()
    if others:
        notes = [f"{name}: {note}" for name, one in results.items() for note in one.attrs["notes"].splitlines()]
        names = xr.Variable("variable", np.array(list(results), object))
        counts = {name: 0 for one in results.values() for name in one.data_vars if one[name].dtype.kind == "i"}
        result = xr.concat(
            list(results.values()), names, data_vars="all", coords="minimal", compat="override", join="outer",
            fill_value=counts, combine_attrs="drop_conflicts",
        ).assign_attrs(notes="\n".join(notes))  # fmt: skip
    for note in result.attrs["notes"].splitlines():
        log.info("%s", note)
    return result
