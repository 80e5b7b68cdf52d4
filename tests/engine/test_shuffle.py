import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distscore.core.coded import Coded
from distscore.core.rows import Rows
from distscore.engine import shuffle

BY = ["name", "number"]


def sorted_rows(rng, first, count, distinct):
    """The array `row` numbers them from `first` on."""
    names, numbers = rng.integers(distinct, size=count).astype(str), rng.choice([0.5, 1, 2, np.nan], count)
    rows = Rows({"name": Coded.of(names), "number": Coded.of(numbers)}, {"row": first + np.arange(count)})
    return rows.take(rows.numbers(BY).argsort())


def labelled(rows):
    return list(zip(*(map(str, rows.keys[name].labels) for name in BY), rows.arrays["row"].tolist(), strict=True))


@given(st.integers(0, 999), st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(1, 30), st.integers(1, 4))
def test_each_row_is_read_once_and_equal_keys_together(seed, counts, distinct, units):
    rng = np.random.default_rng(seed)
    runs = [sorted_rows(rng, 100 * number, count, distinct) for number, count in enumerate(counts)]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"RANGE_BYTES": 2000, "_FEWEST_ROWS_BETWEEN_MARKS": 3, "_MOST_CODED_LABELS": 5}.items():
            patch.setattr(shuffle, name, value)
        merged = {}
        for number, rows in enumerate(runs):
            merged |= shuffle.spill_run({}, "rows", str(number), rows, BY, len(runs))
        result = shuffle.cut_into_ranges(merged, BY, units)
    numbers = [number for unit in range(units) for number in shuffle.ranges_of(result, unit, units)]
    ranges = [labelled(rows) for number in numbers for rows in shuffle.read_range(result, number, BY).values()]

    assert sorted(row for own in ranges for row in own) == sorted(row for rows in runs for row in labelled(rows))
    keys = [key for own in ranges for key in sorted({row[:2] for row in own})]
    assert keys == sorted(set(keys))
    assert len(ranges) > 1 or sum(counts) < 60
