import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distscore as ds
from distscore.gram import samples
from distscore.gram.devices import Cpu
from distscore.gram.pairs import Between, Within
from distscore.gram.samples import Samples
from tests import oracles


def described(sets, rows, features=32):
    return Samples("x", (sets, rows, features), (0,), (1,), (2,))


@given(sets=st.integers(1, 4), rows=st.integers(1, 3000))
def test_units_cover_each_pair_once(sets, rows):
    x, y = described(sets, rows), described(1, 2500)
    between = Between(x, y, ds.Energy(), Cpu())
    covered = np.zeros((x.size, y.size), np.int8)
    for unit in range(between.units):
        covered[between.spans(unit)] += 1
    assert (covered == 1).all()

    within = Within(x, x, ds.Energy(), Cpu())
    covered = np.zeros((x.size, x.size), np.int8)
    for unit in range(within.units):
        covered[within.spans(unit)] += 1
    for start in range(0, x.size, rows):
        assert (covered[start : start + rows, start : start + rows][np.triu_indices(rows)] == 1).all()


@pytest.mark.parametrize(("rows", "fewest", "most"), [(100, 1, 1), (90_000, 50, 200), (10**7, 1000, 6000)])
def test_the_number_of_units_suits_the_work(rows, fewest, most):
    assert fewest <= Between(described(1, rows), described(1, rows), ds.Energy(), Cpu()).units <= most


def test_the_graph_stays_small_at_ten_million_rows():
    x = da.zeros((10**7, 32), chunks=(10_000, 32))
    assert len(ds.mmd2(x, x + 1, kernel=ds.Gaussian(1.0)).__dask_graph__()) < 25_000


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 40), st.integers(1, 60))
def test_small_blocks_and_gaps_change_nothing(seed, forecasters, size, block_rows):
    rng = np.random.default_rng(seed)
    reports, outcomes = rng.normal(size=(forecasters, size, 2)), rng.normal(size=(30, 2))
    reports[:, 1:][rng.uniform(size=(forecasters, size - 1)) < 0.5] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cpu, "most_block_rows", block_rows)
        patch.setattr(samples, "BLOCK_BYTES", 32 * block_rows)
        scores = ds.sample_score(reports, outcomes, kernel=ds.Energy(), forecaster_dim=0, nan_policy="omit")
    expected = [oracles.sample_score(ds.Energy(), one[~np.isnan(one[:, 0])], outcomes) for one in reports]
    np.testing.assert_allclose(scores, expected)
