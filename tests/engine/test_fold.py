import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from distscore.engine.fold import Fold


class Bracketing:
    """A stage whose merged state spells out the order of the merges."""

    def __init__(self, units):
        self.units = units

    def merge(self, earlier, later):
        return {"text": f"({earlier['text']} {later['text']})"}


def folded(order):
    fold = Fold(Bracketing(len(order)))
    for unit in order:
        fold.add(int(unit), {"text": str(unit)})
    return fold.merged["text"]


@given(st.integers(1, 700))
def test_the_order_of_arrival_changes_no_merge(units):
    text = folded(np.random.default_rng(units).permutation(units))
    assert text == folded(range(units))
    assert text.replace("(", "").replace(")", "").split() == [str(unit) for unit in range(units)]
