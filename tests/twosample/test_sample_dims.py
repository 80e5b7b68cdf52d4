import pytest
import xarray as xr

import distscore as ds

KERNEL = ds.Gaussian(1.0)


@pytest.fixture
def sides(rng):
    return [xr.DataArray(rng.normal(size=(6, 5, 2)), dims=(first, "lon", "feature")) for first in ("time", "day")]


def test_one_list_of_names_and_numbers_serves_every_side(sides):
    expected = ds.mmd2(*(side.values.reshape(30, 2) for side in sides), kernel=KERNEL)
    for sample_dim in (["time", "day", "lon"], [0, "lon"]):
        assert ds.mmd2(*sides, kernel=KERNEL, sample_dim=sample_dim) == pytest.approx(expected)


def test_a_name_that_no_side_has_is_refused(sides, tmp_path):
    x, y = sides
    x.to_netcdf(tmp_path / "x.nc", engine="h5netcdf")
    stored = {"path": tmp_path / "x.nc", "sample_dim": ["time", "lno"]}
    for call in (
        lambda: ds.mmd2(x, y, sample_dim=["time", "day", "lno"]),
        lambda: ds.median_distance(x, sample_dim=["time", "lno"]),
        lambda: ds.run({"kind": "mmd", "x": stored, "y": stored}, output=tmp_path / "out"),
    ):
        with pytest.raises(ds.InputError, match=r"'lno'.*Did you mean 'lon'"):
            call()
