import functools
import http.server
import shutil
import threading
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr

import distscore as ds
from distscore.core.blocks import Grid
from distscore.io import labelled
from distscore.io.catalog import Catalog
from distscore.io.formats import open_store
from tests.stores import save


def opened(path, variable=None, missing_chunks="error", catalog=None):
    store, name = open_store(str(path), variable)
    array = (catalog or Catalog()).array("x", store, labelled.chosen(store, name), missing_chunks)
    values = np.empty(array.shape, array.dtype)
    for box in Grid(array.chunks):
        values[box] = array.data[box]
    return array.copy(data=values)


def identity(path):
    catalog = Catalog()
    opened(path, catalog=catalog)
    return catalog.identities(lambda function, items: [function(item) for item in items])


@pytest.fixture
def values(rng):
    return rng.integers(0, 5, (50, 6)).astype(float)


@pytest.fixture
def dataset(values):
    return xr.Dataset({"data": (("sample", "feature"), values)}, {"feature": np.array(list("abcdef"), object)})


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(labelled, "BLOCK_BYTES", 700)


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (14, 6)}], ids=str)
def test_plain_zarr_keeps_its_zeros(tmp_path, values, options):
    zarr.create_array(tmp_path / "x.zarr", data=values, chunks=(7, 3), **options)
    np.testing.assert_array_equal(opened(tmp_path / "x.zarr"), values)


def test_a_named_format_2_array_keeps_its_zeros(tmp_path, values):
    group = zarr.open_group(tmp_path / "x.zarr", zarr_format=2)
    group.create_array("data", data=values, attributes={"_ARRAY_DIMENSIONS": ["sample", "feature"]})
    np.testing.assert_array_equal(opened(tmp_path / "x.zarr"), values)


WRITERS = {
    "zarr 2": lambda data, path, **options: data.to_zarr(path, zarr_format=2, **options),
    "zarr 3": lambda data, path, **options: data.to_zarr(path, consolidated=False, **options),
    "classic": lambda data, path, **options: data.to_netcdf(path, engine="scipy", **options),
    "hdf5": lambda data, path, **options: data.to_netcdf(path, engine="h5netcdf", **options),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "encoding", [{}, {"_FillValue": -999.0}, {"dtype": "int16", "scale_factor": 0.5, "add_offset": 7, "_FillValue": -1}]
)
def test_what_xarray_wrote_comes_back_decoded(tmp_path, dataset, writer, encoding):
    dataset["data"][3, 4] = np.nan
    WRITERS[writer](dataset, tmp_path / "x", encoding={"data": encoding})
    xr.testing.assert_equal(opened(tmp_path / "x"), dataset["data"])


@pytest.mark.parametrize("writer", ["zarr 3", "hdf5"])
def test_a_variable_may_be_in_a_group(tmp_path, dataset, writer):
    WRITERS[writer](dataset, tmp_path / "x", group="posterior")
    xr.testing.assert_equal(opened(tmp_path / "x", "posterior/data"), dataset["data"])


def test_a_path_to_an_array_keeps_its_labels(tmp_path, dataset):
    WRITERS["zarr 3"](dataset, tmp_path / "x.zarr")
    xr.testing.assert_equal(opened(tmp_path / "x.zarr/data"), dataset["data"])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">i8"])
def test_npy_is_read_by_blocks(tmp_path, rng, order, dtype):
    values = np.asarray(rng.integers(99, size=(9, 40, 7)), dtype, order)
    np.save(tmp_path / "x.npy", values)
    np.testing.assert_array_equal(opened(tmp_path / "x.npy"), values)


@pytest.mark.parametrize("writer", [*WRITERS, "npy"])
def test_inputs_may_be_urls(tmp_path, dataset, writer):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    import fsspec

    if writer == "npy":
        with (tmp_path / "x").open("wb") as file:
            np.save(file, dataset["data"].values)
    else:
        WRITERS[writer](dataset, tmp_path / "x")
    fsspec.filesystem("memory").put(str(tmp_path / "x"), f"/{tmp_path.name}", recursive=True)
    np.testing.assert_array_equal(opened(f"memory://{tmp_path.name}"), dataset["data"])
    assert identity(f"memory://{tmp_path.name}") == identity(tmp_path / "x")
    if writer.startswith("zarr"):
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path)) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}/x"
            xr.testing.assert_equal(opened(url), dataset["data"])
            assert identity(url) == identity(tmp_path / "x")
            server.shutdown()


def test_stale_consolidated_metadata_hides_nothing(tmp_path, dataset):
    dataset.to_zarr(tmp_path / "x.zarr", zarr_format=2)
    zarr.open_array(tmp_path / "x.zarr/data").append(dataset["data"].values)
    assert opened(tmp_path / "x.zarr").shape == (100, 6)


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (20, 6)}], ids=str)
def test_a_half_written_store_is_refused(tmp_path, values, options):
    zarr.create_array(tmp_path / "x.zarr", shape=(50, 6), dtype=float, chunks=(10, 6), **options)[:30] = values[:30]
    with pytest.raises(ds.InputError, match=r"lacks the chunk at \[30:40, 0:6\].*missing_chunks"):
        opened(tmp_path / "x.zarr")
    assert (opened(tmp_path / "x.zarr", missing_chunks="fill")[30:] == 0).all()


def test_a_half_written_netcdf_file_is_refused(tmp_path):
    import h5netcdf

    with h5netcdf.File(tmp_path / "x.nc", "w") as file:
        file.dimensions = {"sample": 50}
        file.create_variable("data", ("sample",), float, chunks=(10,))[:30] = 1
    with pytest.raises(ds.InputError, match=r"lacks the chunk at \[30:40\]"):
        opened(tmp_path / "x.nc")


@pytest.mark.parametrize("writer", ["classic", "hdf5", "npy"])
def test_a_file_cut_short_is_refused(tmp_path, dataset, writer):
    path = tmp_path / "x.npy"
    np.save(path, dataset["data"].values) if writer == "npy" else WRITERS[writer](dataset, path)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ds.InputError, match=r"x\.npy"), warnings.catch_warnings(action="ignore"):
        opened(path)


def test_a_damaged_chunk_is_located(tmp_path, values):
    save(tmp_path / "x.zarr", values, chunks=(25, 6))
    (tmp_path / "x.zarr/data/c/1/0").write_bytes(b"rubbish")
    with pytest.raises(ds.InputError, match=r"damaged within \[25:50"):
        opened(tmp_path / "x.zarr")


def test_the_variable_must_be_clear(tmp_path, dataset):
    WRITERS["zarr 3"](dataset.assign(other=dataset["data"]), tmp_path / "x")
    with pytest.raises(ds.InputError, match="several variables: data, other"):
        opened(tmp_path / "x")
    with pytest.raises(ds.InputError, match="Did you mean 'other'"):
        opened(tmp_path / "x", "othre")


def test_other_places_are_named(tmp_path):
    with pytest.raises(ds.InputError, match="nowhere does not exist"):
        opened(tmp_path / "nowhere")
    with pytest.raises(ds.InputError, match="is not a Zarr store"):
        opened(tmp_path)


def test_identity_follows_content_alone(tmp_path, values):
    save(tmp_path / "x.zarr", values, chunks=(10, 6))
    shutil.copytree(tmp_path / "x.zarr", tmp_path / "copy.zarr", copy_function=shutil.copy)
    assert identity(tmp_path / "x.zarr") == identity(tmp_path / "copy.zarr")
    zarr.open_array(tmp_path / "copy.zarr/data")[33, 3] += 1
    assert identity(tmp_path / "x.zarr") != identity(tmp_path / "copy.zarr")
