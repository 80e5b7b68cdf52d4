import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distscore as ds
from distscore.labels.selection import Filter, Selector

COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}
DAYS = np.arange(5)
# The same five labels of each type, and how a filter spells one.
AXES = {
    "integers": (DAYS, str),
    "reals": (np.float32(DAYS / 10), lambda day: str(day / 10)),
    "hours": (24 * DAYS, lambda day: f"{day}d"),
    "durations": (DAYS.astype("m8[D]"), lambda day: f"{24 * day}h"),
    "dates": (np.datetime64("2024-01-01T06") + DAYS.astype("m8[D]"), lambda day: f"2024-01-0{day + 1}"),
    "text": (np.array(list("abcde")), "abcde".__getitem__),
}


def passing(labels, *texts, role=None):
    selector = Selector(tuple(map(Filter.parse, texts)), "hours", role).resolved(labels)
    return selector.passes(labels).tolist()


@pytest.mark.parametrize("axis", AXES)
@given(sign=st.sampled_from(list(COMPARISONS)), first=st.integers(0, 4), last=st.integers(0, 4))
def test_filters_mean_the_same_for_every_type_of_label(axis, sign, first, last):
    labels, spell = AXES[axis]
    assert passing(labels, f"x{sign}{spell(first)}") == COMPARISONS[sign](DAYS, first).tolist()
    assert passing(labels, f"x={spell(first)},{spell(last)}") == np.isin(DAYS, [first, last]).tolist()
    between = [min(first, last) <= day <= max(first, last) for day in DAYS]
    assert passing(labels, f"x={spell(first)}..{spell(last)}") == between


@pytest.mark.parametrize("axis", AXES)
@given(sign=st.sampled_from([*COMPARISONS, "~"]), text=st.text("0123456789-.,:Thdn e", min_size=1, max_size=12))
def test_any_filter_judges_each_label_alone_or_is_refused_by_name(axis, sign, text):
    labels, _ = AXES[axis]
    try:
        selector = Selector((Filter.parse(f"xyz{sign}{text}"),), "hours").resolved(labels)
        together = selector.passes(labels).tolist()
    except ds.InputError as error:
        assert "xyz" in str(error)  # noqa: PT017
    else:
        assert together == [selector.passes(labels[[day]])[0] for day in DAYS]


@pytest.mark.parametrize("longitudes", [[0, 90, 180, 270], [0, 90, -180, -90]])
def test_either_convention_of_longitude_gives_the_same_halves(longitudes):
    labels = np.array(longitudes, float)
    assert passing(labels, "lon<0", role="longitude") == [False, False, True, True]
    assert passing(labels, "lon>=0", role="longitude") == [True, True, False, False]
    assert passing(labels, "lon>=270", "lon<=90", role="longitude") == [True, True, False, True]
