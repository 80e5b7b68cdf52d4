"""The witness, KID, CMMD and the matrix of groups."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import distscore as ds
from tests import oracles

UNIT = ds.Gaussian(1.0)


def test_kid_and_cmmd_have_their_usual_values():
    assert ds.kid([0, 1], [1, 2]) == float(ds.kid(da.from_array(np.array([0, 1]), 1), [1, 2])) == 9.5
    assert ds.cmmd([0, 10], [10, 20]) == pytest.approx(432.33236)
    assert ds.cmmd(xr.DataArray([0, 10]), [10, 20]).name == "cmmd"


class TestWitness:
    def test_its_means_differ_by_the_biased_mmd(self, rng):
        x, y, weights = rng.normal(size=(40, 2)), rng.normal(1, size=(30, 2)), rng.uniform(size=40)
        at_x, at_y = (ds.witness(x, y, at=at, x_weights=weights) for at in (x, 1 * y))
        expected = ds.mmd2(x, y, x_weights=weights, unbiased=False)
        assert np.average(at_x, weights=weights) - at_y.mean() == pytest.approx(expected)

    def test_labels_and_laziness_are_kept(self, rng):
        x = xr.DataArray(rng.normal(size=(30, 2)), {"feature": ["a", "b"]}, ("sample", "feature"))
        at = x[:4, ::-1].assign_coords(sample=list("pqrs")).chunk(3)
        found = ds.witness(x, x + 1, at=at, kernel=ds.Laplace([1, 2]))
        assert isinstance(found.data, da.Array)
        expected = (oracles.gram(ds.Laplace(2), x[2:3], x) - oracles.gram(ds.Laplace(2), x[2:3], x + 1)).mean()
        assert float(found.sel(bandwidth=2, sample="r")) == pytest.approx(expected)

    def test_a_nan_point_is_named_or_kept(self):
        with pytest.raises(ds.InputError, match="NaN in row 1 of at"):
            ds.witness([0, 1], [1, 2], at=[0, np.nan], kernel=UNIT)
        found = ds.witness([0, np.nan], [1], at=[0, np.nan], kernel=UNIT, nan_policy="omit")
        np.testing.assert_allclose(found, [1 - np.exp(-0.5), np.nan])


class TestMatrix:
    @pytest.mark.parametrize(("rows", "features", "method"), [(90, 3, "direct"), (3600, 1, "sorted")])
    def test_each_cell_is_an_mmd(self, rng, rows, features, method):
        x, labels, weights = rng.normal(size=(rows, features)), rng.choice(list("cab"), rows), rng.uniform(size=rows)
        result = ds.mmd_matrix(x, by=labels, weights=weights, kernel=ds.Energy())
        assert result.method == method
        b, c = labels == "b", labels == "c"
        for name, unbiased in [("mmd2", True), ("mmd2_biased", False)]:
            expected = oracles.mmd2(ds.Energy(), x[b], x[c], unbiased, weights[b], weights[c])
            assert float(result[name].sel(group="b", other_group="c")) == pytest.approx(expected, abs=1e-12)
            np.testing.assert_array_equal(result[name], result[name].T)
            assert (result[name].values.diagonal() == 0).all()

    def test_every_way_to_name_the_groups(self, rng):
        sets = xr.DataArray(rng.normal(size=(20, 3, 2)), {"site": [5, 7, 9]}, ("sample", "site", "feature"))
        frame = pd.DataFrame(sets.values.reshape(60, 2), columns=["a", "b"]).assign(site=[5, 7, 9] * 20)
        expected = ds.mmd_matrix(sets, by="site")
        assert float(expected.bandwidth) == pytest.approx(oracles.median_distance(frame[["a", "b"]]))
        for found in [
            ds.mmd_matrix(frame, by="site"),
            ds.mmd_matrix(frame[["a", "b"]], by=frame.site[::-1]),
            ds.mmd_matrix(frame.to_xarray().chunk(7), by="site"),
            ds.mmd_matrix(sets.chunk(sample=7), by="site"),
        ]:
            xr.testing.assert_allclose(found.mmd2, expected.mmd2)
        np.testing.assert_allclose(ds.mmd_matrix(sets.values, by=1).mmd2, expected.mmd2)

    def test_a_lone_row_has_only_a_biased_estimate(self):
        result = ds.mmd_matrix([0, 0, 1], by=[0, 1, 1], kernel=UNIT)
        assert float(result.mmd2_biased[0, 1]) == pytest.approx(0.1967346701)
        assert np.isnan(result.mmd2[0, 1])

    @pytest.mark.parametrize(
        ("by", "message"),
        [
            ([0.0, np.nan] * 1000, "missing"),
            (["a", None] * 1000, "missing"),
            ([0, 1], "one for each row"),
            (np.arange(2000), "limit is 1,024"),
            ("site", "no names"),
        ],
    )
    def test_bad_labels_are_explained(self, by, message):
        with pytest.raises(ds.InputError, match=message):
            ds.mmd_matrix(np.arange(2000), by=by)
