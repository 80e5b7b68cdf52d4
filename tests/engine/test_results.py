import shutil
import tracemalloc

import dask.array as da
import fsspec
import numpy as np
import pytest
import xarray as xr

import distscore as ds
from distscore.engine.store import results
from distscore.engine.store.folder import RemoteFolder
from tests.contract import assert_same_bits
from tests.stores import mmd_job

DAMAGE = {
    "missing": lambda chunk: chunk.unlink(),
    "flipped": lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-1] + b"?"),
    "empty": lambda chunk: chunk.write_bytes(b""),
    "another chunk": lambda chunk: shutil.copy(chunk.with_name("0"), chunk),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_CHUNK_VALUES", 10)
    results.write(xr.Dataset({"count": ("case", np.arange(30))}), {}, tmp_path / "out.zarr")
    return tmp_path / "out.zarr"


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("loaded_bytes", [0, 10**9])
def test_a_damaged_chunk_is_never_read(store, damage, loaded_bytes, monkeypatch):
    monkeypatch.setattr(results, "_LOADED_BYTES", loaded_bytes)
    DAMAGE[damage](store / "count/c/1")
    with pytest.raises(ds.InputError, match="damaged: the chunk count/c/1"):
        ds.open_results(store).load()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_large_result_notices_damage_after_it_was_opened(store, damage, monkeypatch):
    monkeypatch.setattr(results, "_LOADED_BYTES", 0)
    counts = ds.open_results(store)["count"]
    DAMAGE[damage](store / "count/c/1")
    assert counts[20:].values.tolist() == list(range(20, 30))
    with pytest.raises(ds.InputError, match="damaged"):
        counts.chunk(10).sum().compute()


def test_variables_keep_their_order(tmp_path):
    result = xr.Dataset({"z": ("case", [1.0]), "a": 2, "m": ("empty", [])}, {"case": ["one"], "unused": [1, 2]})
    results.write(result, {}, tmp_path / "out.zarr")
    assert list(opened := ds.open_results(tmp_path / "out.zarr")) == ["z", "a", "m"]
    assert opened.equals(result)


BLOCKWISE_COORDINATES = {
    "text as objects": np.array(["Zürich", "", "NA", "東京", "a b"], object),
    "text of one width": np.array(["Zürich", "", "NA", "東京", "a b"]),
    "days": np.array(["1700-01-01", "2024-02-29", "NaT", "1970-01-01", "2260-01-01"], "M8[s]"),
    "nanoseconds": np.array(["2024-01-01T00:00:00.000000001", "NaT", "1970", "1969", "2200"], "M8[ns]"),
    "durations": np.array([0, 3600, "NaT", -1, 86_400], "m8[s]"),
    "reals": np.array([0.0, np.nan, -0.1, np.inf, 1e-300]),
    "single reals": np.array([0.0, np.nan, 0.1, 1, 2], "float32"),
    "integers": np.array([0, 0, -1, 2**62, 0]),
}


@pytest.mark.parametrize("kind", BLOCKWISE_COORDINATES)
@pytest.mark.parametrize("open_store", [ds.open_results, xr.open_zarr], ids=["distscore", "xarray"])
def test_a_result_in_blocks_reads_back_as_it_would_from_memory(tmp_path, kind, open_store):
    labels = BLOCKWISE_COORDINATES[kind]
    scores = np.array([[0, 0, 0, 0, 0], [1, np.nan, 3, 4, 5.0]])
    result = xr.Dataset(
        {
            "per_case": (("model", "case"), da.from_array(scores, (1, (1, 3, 1))), {"units": "K"}),
            "mean": ("model", [0.0, 3.25]),
        },
        {"label": ("case", da.from_array(labels, 2), {"long_name": "Label"}), "model": ["a", "b"]},
    )
    results.write(result, {}, tmp_path / "out.zarr")
    opened = open_store(tmp_path / "out.zarr").load()
    assert set(opened.coords) == {"label", "model"}
    np.testing.assert_array_equal(opened.per_case, scores)
    assert opened.label.dtype.kind in ("OT" if labels.dtype.kind in "OU" else labels.dtype.kind)
    if labels.dtype.kind in "OU":
        assert opened.label.values.tolist() == labels.tolist()
    else:
        np.testing.assert_array_equal(opened.label.values, labels)
    assert (opened.per_case.attrs, opened.label.attrs) == ({"units": "K"}, {"long_name": "Label"})


def test_a_result_in_blocks_is_never_in_memory_whole(tmp_path):
    values = da.arange(2**23, chunks=2**17, dtype=float)
    tracemalloc.start()
    try:
        results.write(xr.Dataset({"score": ("case", values)}), {}, tmp_path / "out.zarr")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 2
    (tmp_path / "out.zarr/score/c/5").write_bytes((tmp_path / "out.zarr/score/c/4").read_bytes())
    with pytest.raises(ds.InputError, match="damaged: the chunk score/c/5"):
        ds.open_results(tmp_path / "out.zarr").load()


def test_a_result_in_blocks_may_have_no_cases(tmp_path):
    results.write(xr.Dataset({"score": ("case", da.zeros(0))}), {}, tmp_path / "out.zarr")
    assert ds.open_results(tmp_path / "out.zarr").score.shape == (0,)


class TestInAnObjectStore:
    @pytest.fixture
    def job(self, tmp_path, rng):
        return mmd_job(tmp_path, *rng.normal(size=(2, 50, 4))) | {"output": f"memory://{tmp_path.name}/out.zarr"}

    def test_an_upload_that_breaks_never_opens_and_resumes(self, job, tmp_path, monkeypatch):
        def breaking(folder, name, content):
            if name.startswith("mmd2/"):
                raise OSError("the store has gone")
            write(folder, name, content)

        write, other = RemoteFolder.write, {**job, "kernel": {"name": "energy"}}
        ds.run(job)
        with monkeypatch.context() as patch:
            patch.setattr(RemoteFolder, "write", breaking)
            with pytest.raises(ds.RunError, match="the store has gone"):
                ds.run(other, overwrite=True)
        with pytest.raises(ds.InputError, match="has not finished"):
            ds.open_results(job["output"])
        with pytest.raises(FileNotFoundError):
            xr.open_zarr(job["output"], consolidated=False)
        assert_same_bits(ds.run(other), ds.run(other, output=tmp_path / "expected.zarr"))
        assert not fsspec.filesystem("memory").exists(job["output"] + ".partial")

    @pytest.mark.parametrize("suffix", ["", "/thesis.tex", ".partial/thesis.tex"])
    def test_foreign_files_are_never_touched(self, job, suffix):
        files = fsspec.filesystem("memory")
        files.pipe_file(job["output"] + suffix, b"mine")
        with pytest.raises(ds.InputError, match="Choose another output"):
            ds.run(job, overwrite=True)
        assert files.cat_file(job["output"] + suffix) == b"mine"
