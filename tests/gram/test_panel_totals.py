from functools import reduce
from itertools import pairwise

import numpy as np
import pytest

from distscore.gram.panel_totals import PanelTotals


@pytest.mark.parametrize("edges", [[0, 10], [0, 4, 8, 10], [0, 3, 6, 10], range(11)])
def test_panels_of_any_lengths_add_up_by_set(rng, edges):
    values = rng.normal(size=(3, 2, 10))  # (unit of each panel, bandwidth, set)
    totals = PanelTotals(sets=10, sets_per_panel=int(np.diff(edges).max()))
    units = [
        totals.from_panel(start, {"sums": by_set[:, start:stop]})
        for by_set in values
        for start, stop in pairwise(edges)
    ]
    np.testing.assert_allclose(totals.conclude(reduce(totals.merge, units))["sums"], values.sum(axis=0))


def test_a_unit_holds_only_its_own_sets():
    result = PanelTotals(sets=10**9, sets_per_panel=100).from_panel(10**8, {"sums": np.ones((1, 100))})
    assert sum(values.size for values in result.values()) < 200
