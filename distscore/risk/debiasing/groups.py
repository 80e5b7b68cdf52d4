"""Sorts a survey's strata into the groups that get an estimate, and the conditions that need a model."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd

from distscore.core.arrays import Array
from distscore.core.errors import InputError, require_choice
from distscore.labels.matching import plain
from distscore.labels.spellings import warn_if_alike
from distscore.risk.debiasing.surveys import MOST_STRATA, ReportsSpec, ReportSurvey

MOST_CONDITIONS = 100


@dataclass(frozen=True)
class Groups:
    """The groups that get an estimate: every combination of the labels, in C order."""

    labels: dict[str, Array]
    of_strata: Array  # each stratum's group

    @classmethod
    def of(cls, survey: ReportSurvey, taken: Collection[str]) -> Self:
        """Group the strata. A dimension is named as its column is, unless that name is `taken` or unfit for a store."""
        labels: dict[str, Array] = {}
        numbers = np.zeros(len(survey.strata), np.int64)
        for at, column in enumerate(survey.dims):
            dim = re.sub(r"[/\\]|^\.+|^__|^$", "_", column)
            while dim in taken or dim in labels:
                dim += "_"
            keys = survey.strata[f"by {at}"]
            if keys.name in survey.labels:
                positions = np.asarray(keys)
                labels[dim] = survey.labels[keys.name]
            else:
                positions, labels[dim] = _factorize(keys)
            warn_if_alike(dim, labels[dim])
            numbers = numbers * len(labels[dim]) + positions
            count = prod(map(len, labels.values()))
            if count > MOST_STRATA:
                raise InputError(f"--by makes at least {count:,} groups, and the limit is {MOST_STRATA:,}. Use fewer.")
        return cls(labels, numbers)

    def __len__(self) -> int:
        return prod(map(len, self.labels.values()))

    def totals(self, by_stratum: Array) -> Array:
        """Sum the strata of each group, along the last axis."""
        rows = by_stratum.reshape(-1, len(self.of_strata))
        by_group = np.array([np.bincount(self.of_strata, row, len(self)) for row in rows])
        return by_group.reshape(*by_stratum.shape[:-1], -1)

    def known(self, survey: ReportSurvey, spec: ReportsSpec) -> Array:
        """Each group's known probability, or NaN."""
        if isinstance(spec.known, dict):
            known = self._known_by_label(spec.known)
        else:
            known = self._known_from_column(survey, spec.known)
        most = 100 if (spec.known_units or spec.units) == "percent" else 1
        if ((known < 0) | (known > most)).any():
            worst = known[(known < 0) | (known > most)][0]
            hint = " If they are percentages, say so with --known-units percent." if 1 < worst <= 100 else ""
            raise InputError(f"Known probabilities must lie from 0 to {most}, and one is {worst:g}.{hint}")
        if spec.known is not None and np.isnan(known).all():
            raise InputError("No question has a known probability. Give some, or leave out --known.")
        if spec.known is not None and spec.known_units is None and most == 100 and np.nanmax(known) <= 1:
            raise InputError(
                "The reports are in percent, but no known probability is above 1. "
                "Say which they are with --known-units proportion or --known-units percent."
            )
        return known / most

    def _known_by_label(self, given: Mapping[str, float]) -> Array:
        if len(self.labels) != 1:
            raise InputError("Known probabilities by label need exactly one --by, or several report columns.")
        names = [str(label) for labels in self.labels.values() for label in labels]
        for name in given:
            require_choice("question", name, names)
        return np.array([given.get(name, np.nan) for name in names])

    def _known_from_column(self, survey: ReportSurvey, column: str | None) -> Array:
        if column is None:
            return np.full(len(self), np.nan)
        grouped = survey.strata["known"].astype(float).groupby(self.of_strata)
        if (grouped.nunique() > 1).any():
            raise InputError(f"The known probability in {column!r} varies within a group. Add the question to --by.")
        return np.asarray(grouped.max().reindex(range(len(self))), float)


def find_conditions(survey: ReportSurvey, stake: float | str, wealth: float | str) -> tuple[Array, Array]:
    """The distinct pairs of stake and wealth, and each stratum's number among them: -1 where either is missing."""
    given = {"stake": stake, "wealth": wealth}
    columns = [survey.strata[key] if isinstance(value, str) else value for key, value in given.items()]
    values = np.stack([np.broadcast_to(np.asarray(column, float), len(survey.strata)) for column in columns], axis=1)
    is_complete = ~np.isnan(values).any(axis=1)
    numbers = np.full(len(values), -1)
    pairs, numbers[is_complete] = np.unique(values[is_complete], axis=0, return_inverse=True)
    if not 0 < len(pairs) <= MOST_CONDITIONS:
        raise InputError(
            f"The reports have {len(pairs):,} combinations of stake and wealth, and there must be from 1 to "
            f"{MOST_CONDITIONS}. Fill in blank ones, and round the others to a few levels."
        )
    return pairs, numbers


def _factorize(keys: pd.Series) -> tuple[Array, Array]:
    """Return each key's position among the sorted labels, and those labels. Text sorts with q2 before q10."""
    positions, found = pd.factorize(keys, sort=True, use_na_sentinel=False)
    labels = np.asarray(found)
    if labels.dtype.kind != "O":
        return positions, labels
    order = sorted(range(len(labels)), key=lambda at: _natural_sort_key(str(labels[at])))
    return np.argsort(order)[positions], plain(labels[order])


def _natural_sort_key(label: str) -> list[Any]:
    """Split a label into text and runs of digits, which sort by their length first."""
    return [(len(part), part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", label))]
