"""Partial results with a value for each set, which stay small when a unit sees few of many sets."""

from typing import NamedTuple

import numpy as np

from distscore.core.coded import Coded
from distscore.core.totals import GroupedTotals
from distscore.engine.plan import PartialResult, added


class PanelTotals(NamedTuple):
    """Makes, merges and concludes a stage's partial results, whose values are arrays of (bandwidth, set).

    They are `GroupedTotals` with a group for each panel of sets, labelled by the panel's first set. A group for each
    set would make every merge sort as many labels as there are sets, which may be millions. Where one panel holds all
    the sets, the arrays simply add.
    """

    sets: int
    sets_per_panel: int  # at most

    def from_panel(self, first_set: int, values: PartialResult) -> PartialResult:
        """A unit's result, from the values for the sets of its panel."""
        if self._is_one_panel:
            return values
        sums = {}
        for name, by_set in values.items():
            bandwidths, sets = by_set.shape
            sums[name] = np.zeros((1, bandwidths, self.sets_per_panel))
            sums[name][0, :, :sets] = by_set
        label = Coded(np.zeros(1, np.int64), np.array([first_set]))
        return GroupedTotals([label], sums).to_arrays()

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        if self._is_one_panel:
            return added(earlier, later)
        return GroupedTotals.from_arrays(earlier).merged(GroupedTotals.from_arrays(later)).to_arrays()

    def conclude(self, merged: PartialResult) -> PartialResult:
        """The values for all the sets, from the merged results of all the units."""
        if self._is_one_panel:
            return merged
        totals = GroupedTotals.from_arrays(merged)
        lengths = np.diff(totals.keys[0].labels, append=self.sets)
        return {
            name: np.hstack([panel[:, :length] for panel, length in zip(by_panel, lengths, strict=True)])
            for name, by_panel in totals.sums.items()
        }

    @property
    def _is_one_panel(self) -> bool:
        return self.sets_per_panel == self.sets
