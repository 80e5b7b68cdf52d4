from functools import reduce

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from distscore.core.coded import Coded, RowIndex, distinct_rows
from distscore.core.totals import GroupedTotals

seeds = st.integers(0, 2**32)


def totals_of(rows):
    places, keys = distinct_rows([Coded.of(rows[name].to_numpy()) for name in ("site", "depth")])
    largest = np.full(len(keys[0].codes), -np.inf)
    np.maximum.at(largest, places, rows.value)
    return GroupedTotals(keys, {"sum": np.bincount(places, rows.value)}, {"largest": largest})


@given(seeds)
def test_parts_with_different_labels_add_up_by_label(seed):
    rng, sites, depths = np.random.default_rng(seed), np.array(["b", "a", "long"]), np.array([2.5, np.nan, -1])
    rows = pd.DataFrame({"site": rng.choice(sites, 12), "depth": rng.choice(depths, 12), "value": rng.normal(size=12)})
    parts = (GroupedTotals.from_arrays(totals_of(rows[at : at + 3]).to_arrays("a "), "a ") for at in range(0, 12, 3))
    merged = reduce(GroupedTotals.merged, parts)
    for at in np.ndindex(3, 3):
        own = rows.value[(rows.site == sites[at[0]]) & (rows.depth.fillna(9) == np.nan_to_num(depths[at[1]], nan=9))]
        np.testing.assert_allclose(merged.dense("sum", [sites, depths])[at], own.sum())
        assert merged.dense("largest", [sites, depths])[at] == max(own, default=-np.inf)


@given(seeds, st.sampled_from([2, 300]))
def test_rows_are_ranked_and_found_however_many_labels_they_have(seed, labels):
    rng = np.random.default_rng(seed)
    rows = rng.integers(labels, size=(400, 12))  # whose combinations may be far more than 64 bits can number
    is_kept = rng.uniform(size=400) < 0.5
    columns = [Coded.of(column) for column in rows.T]
    ranks, distinct = distinct_rows(columns, is_kept)
    expected = sorted(set(map(tuple, rows[is_kept])))
    assert list(zip(*(column.labels for column in distinct), strict=True)) == expected
    positions = np.array([expected.index(row) if row in expected else -1 for row in map(tuple, rows)])
    np.testing.assert_array_equal(ranks, np.where(is_kept, positions, -1))
    np.testing.assert_array_equal(RowIndex.of(distinct).find(columns), positions)
