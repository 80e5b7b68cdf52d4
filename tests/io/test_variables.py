"""Variables of one file or of many, as stored arrays."""

import subprocess
import sys
from collections import Counter

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import distscore as ds
from distscore.core.arrays import StoredArray
from distscore.io import labelled, mosaic, netcdf
from distscore.io.catalog import Catalog
from distscore.io.variables import VariablesAt


@pytest.fixture
def forecast(rng):
    coords = {"init": pd.date_range("2020", periods=6), "lead": ("lead", [1, 2], {"units": "days"}), "member": range(3)}
    return xr.DataArray(rng.normal(size=(6, 2, 3)), coords, ["init", "lead", "member"], name="t")


def write_parts(folder, parts, engine="h5netcdf"):
    for number, part in enumerate(parts):
        part.to_netcdf(folder / f"part{number}.nc", engine=engine)
    return str(folder / "part*.nc")


def opened(path, catalog=None):
    return VariablesAt(str(path), catalog or Catalog()).open("forecast", "t").array


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_any_box_of_a_mosaic_is_that_of_the_whole(tmp_path, forecast, engine, rng):
    """The files interleave, run backwards, differ in the order of their axes, and leave a hole."""
    parts = [forecast[[4, 0, 2], :1], forecast[[1, 5], :1].T, forecast[3:, 1:], forecast[:3, 1:].T]
    expected = forecast.values.copy()
    expected[3, 0] = np.nan
    array = opened(write_parts(tmp_path, parts, engine))
    xr.testing.assert_equal(array.coords.to_dataset(), forecast.coords.to_dataset())
    for _ in range(30):
        starts = rng.integers(expected.shape)
        box = tuple(map(slice, starts, rng.integers(starts, expected.shape) + 1))
        np.testing.assert_array_equal(array.data[box], expected[box])


def test_times_that_are_stored_as_the_same_number_are_told_apart_by_their_units(tmp_path, forecast):
    array = opened(write_parts(tmp_path, forecast))  # xarray stores each start as 0 days since itself
    np.testing.assert_array_equal(array.init, forecast.init)
    np.testing.assert_array_equal(array.values, forecast.values)


def counting(monkeypatch, owner, name, key):
    counts = Counter()
    function = getattr(owner, name)

    def counted(*arguments):
        counts[key(*arguments)] += 1
        return function(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return counts


def test_the_work_for_a_file_does_not_grow_with_the_others(tmp_path, forecast, monkeypatch):
    headers = counting(monkeypatch, netcdf._File, "dataset", lambda file: file.location)
    decodings = counting(monkeypatch, labelled, "_decode_coordinate", lambda name, *_: name)
    visits = counting(monkeypatch, mosaic._PlacedFile, "copy_into", lambda file, *_: id(file))
    catalog = Catalog()
    array = opened(write_parts(tmp_path, forecast), catalog)
    for start in range(6):
        array.data[start : start + 1, :, :]
    assert list(headers.values()) == list(visits.values()) == [1] * 6
    assert decodings == {"init": 6, "lead": 1, "member": 1}
    assert len(catalog.files()) == 1


def test_the_file_that_changed_is_named(tmp_path, forecast):
    catalog = Catalog(str(tmp_path / "out.zarr"))  # the output may lie among the files
    opened(write_parts(tmp_path, forecast), catalog)
    catalog.require_unchanged()
    (tmp_path / "part4.nc").unlink()
    with pytest.raises(ds.RunError, match=r"part4\.nc changed while"):
        catalog.require_unchanged()


def test_the_output_may_not_be_one_of_the_files(tmp_path, forecast):
    with pytest.raises(ds.InputError, match=r"overlaps the input .*part4\.nc"):
        opened(write_parts(tmp_path, forecast), Catalog(str(tmp_path / "part4.nc")))


def test_two_files_may_not_hold_the_same_labels(tmp_path, forecast):
    with pytest.raises(ds.InputError, match=r"part0\.nc and .*part1\.nc hold the same init"):
        opened(write_parts(tmp_path, [forecast[:3], forecast[2:]]))


def test_a_variable_with_the_name_of_a_dimension_is_read(tmp_path):
    with h5netcdf.File(tmp_path / "x.nc", "w") as file:
        file.dimensions = {"case": 3, "t": 2}
        file.create_variable("t", ("case",), data=np.arange(3.0))
    assert opened(tmp_path / "x.nc").values.tolist() == [0, 1, 2]


def test_characters_are_joined_only_along_a_dimension_of_their_own(tmp_path):
    coords = {"site": ("case", np.array(["Bern", "Oslo"], object))}
    xr.DataArray([1.0, 2.0], coords, ["case"], "t").to_netcdf(tmp_path / "x.nc", engine="scipy")
    assert opened(tmp_path / "x.nc").site.values.tolist() == ["Bern", "Oslo"]
    with h5netcdf.File(tmp_path / "y.nc", "w") as file:
        file.dimensions = {"case": 2}
        file.create_variable("flag", ("case",), data=np.array([b"a", b"b"]))
        file.create_variable("t", ("case",), data=np.arange(2.0)).attrs["coordinates"] = "flag"
    assert opened(tmp_path / "y.nc").flag.values.tolist() == [b"a", b"b"]


def test_a_stored_array_is_read_only_on_purpose():
    array = xr.DataArray(StoredArray(np.arange(6.0).reshape(2, 3), [[1, 1], [3]]))
    assert array.chunks == ((1, 1), (3,))
    assert array.data[1:, :2].tolist() == [[3, 4]]
    for accident in (lambda: array + 1, lambda: array[0], lambda: array.data[::-1, :], lambda: np.sum(array.data)):
        with pytest.raises(TypeError):
            accident()


def test_a_job_needs_no_dask_arrays(here, forecast):
    write_parts(here, forecast)
    observed = xr.DataArray(np.zeros(9), {"time": pd.date_range("2020", periods=9)}, name="t")
    observed.to_zarr("observed.zarr", consolidated=False)
    program = """
import sys
sys.modules["dask.array"] = None  # so that importing it fails, which xarray tolerates
import distscore as ds
observed = {"path": "observed.zarr"}
ds.run({"kind": "score", "forecast": {"path": "part*.nc"}, "observed": observed, "output": "score"})
ds.run({"kind": "mmd", "x": observed, "y": observed, "kernel": {"bandwidth": 1}, "output": "mmd"})
"""
    subprocess.run([sys.executable, "-c", program], check=True)
