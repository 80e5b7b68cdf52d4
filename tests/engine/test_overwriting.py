"""Replacing a result removes the files that distscore wrote, and no others."""

import errno
import shutil
import tarfile
from pathlib import Path

import fsspec
import pytest
import xarray as xr

import distscore as ds
from distscore.engine.store import results
from distscore.engine.store.folder import LocalFolder, folder_at
from tests.contract import Watch, assert_same_bits
from tests.stores import mmd_job

STRAYS = ["notes.txt", "report.html", "in/a.csv", "mmd2/notes.txt", "mmd2/c/99", "witness/.DS_Store", "own/zarr.json"]


@pytest.fixture
def job(tmp_path, rng):
    return mmd_job(tmp_path, *rng.normal(size=(2, 50, 2)), kernel={"bandwidth": [1.0, 2.0]}, witness_rows=0)


@pytest.fixture
def expected(job, tmp_path):
    return ds.run(job, output=tmp_path / "expected.zarr")


@pytest.fixture(params=["disk", "object store"])
def out(request, tmp_path):
    return folder_at(f"{tmp_path}/out.zarr" if request.param == "disk" else f"memory://{tmp_path}/out.zarr")


def run_an_earlier_job(job, output):
    """Its result has variables that the job's lacks."""
    return ds.run({**job, "permutations": 9, "witness_rows": 5}, output=output)


def add_strays(folder, names=STRAYS):
    for name in names:
        folder.write(name, name.encode())


def assert_holds_the_result_and_the_strays(folder, expected, tmp_path):
    assert_same_bits(ds.open_results(folder.location), expected)
    assert folder.files() == sorted(folder_at(str(tmp_path / "expected.zarr")).files() + STRAYS)
    assert [folder.read(name).decode() for name in STRAYS] == STRAYS
    assert not folder_at(folder.location + ".partial").is_occupied()


def test_stray_files_stay_and_the_old_result_goes(job, out, expected, tmp_path):
    run_an_earlier_job(job, out.location)
    add_strays(out)
    ds.run(job, output=out.location, overwrite=True)
    assert_holds_the_result_and_the_strays(out, expected, tmp_path)


@pytest.mark.parametrize("name", ["mmd", "groups", "sample-score", "score", "debias", "risk", "incentives"])
def test_so_too_in_a_result_of_the_first_release(job, expected, tmp_path, name):
    with tarfile.open(Path(__file__).parents[1] / "formats/1.tar.xz") as archive:
        archive.extractall(tmp_path / "frozen", filter="data")
    out = folder_at(str(tmp_path / f"frozen/{name}.zarr"))
    strays = [stray for stray in STRAYS if not stray.startswith("mmd2/c/")]  # where a scalar's chunk may be a file
    add_strays(out, strays)
    ds.run(job, output=out.location, overwrite=True)
    assert out.files() == sorted(folder_at(str(tmp_path / "expected.zarr")).files() + strays)


@pytest.mark.parametrize("step", ["remove", "move_in"])
def test_a_replacement_that_breaks_resumes_and_loses_nothing(job, out, expected, tmp_path, monkeypatch, step):
    def breaking(folder, name, *rest):
        if name == "n_x/zarr.json":
            raise OSError("the store has gone")
        working(folder, name, *rest)

    working = getattr(type(out), step)
    run_an_earlier_job(job, out.location)
    add_strays(out)
    with monkeypatch.context() as patch:
        patch.setattr(type(out), step, breaking)
        with pytest.raises(ds.RunError, match="the store has gone"):
            ds.run(job, output=out.location, overwrite=True)
    with pytest.raises(ds.InputError, match="has not finished"):
        ds.open_results(out.location)
    ds.run(job, output=out.location)
    assert_holds_the_result_and_the_strays(out, expected, tmp_path)


@pytest.mark.parametrize("name", ["pvalue", "pvalue/zarr.json", "pvalue/c/notes.txt"])
def test_a_file_in_the_way_stops_the_job_before_anything_is_removed(job, out, name, monkeypatch):
    first, tested = ds.run(job, output=out.location), {**job, "permutations": 9, "kernel": {"bandwidth": 1.0}}
    add_strays(out, [name])
    with pytest.raises(ds.InputError, match=r"holds pvalue.*did not write"):
        ds.run(tested, output=out.location, overwrite=True)
    assert out.read(name) == name.encode()
    assert_same_bits(ds.open_results(out.location), first)

    fsspec.url_to_fs(out.location)[0].rm(f"{out.location}/pvalue", recursive=True)
    watch = Watch(monkeypatch)
    assert "pvalue" in ds.run(tested, output=out.location, overwrite=True)
    assert watch.take() == []


def test_empty_folders_and_links_stay(job, tmp_path):
    out = Path(job["output"])
    run_an_earlier_job(job, out)
    (out / "plots").mkdir()
    (out / "data").symlink_to(job["x"]["path"])
    ds.run(job, overwrite=True)
    assert (out / "plots").is_dir()
    assert (out / "data/zarr.json").exists()
    assert not (out / "pvalue").exists()


def test_nothing_is_written_through_a_linked_folder(job, tmp_path):
    out = Path(job["output"])
    ds.run(job)
    (out / "mmd2").symlink_to((out / "mmd2").rename(tmp_path / "elsewhere"))
    with pytest.raises(ds.InputError, match="holds mmd2, which"):
        ds.run(job, overwrite=True)


def test_a_result_on_another_disk_is_replaced(job, expected, monkeypatch):
    def replace(path, target):
        if ".partial/" in str(path) and ".partial/" not in str(target):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return on_one_disk(path, target)

    run_an_earlier_job(job, job["output"])
    on_one_disk = Path.replace
    monkeypatch.setattr(Path, "replace", replace)
    assert_same_bits(ds.run(job, overwrite=True), expected)


def test_arrays_without_chunks_go_too(job, expected, tmp_path):
    results.write(xr.Dataset({"none": ("case", [])}, {"case": []}), {}, Path(job["output"]))
    ds.run(job, overwrite=True)
    assert LocalFolder(job["output"]).files() == LocalFolder(str(tmp_path / "expected.zarr")).files()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
class TestAfterAnotherProgram:
    def test_an_array_that_it_added_stays(self, job):
        ds.run(job)
        xr.open_zarr(job["output"]).assign(own=("case", [1, 2]))[["own"]].to_zarr(job["output"], mode="a")
        ds.run(job, overwrite=True)
        assert {"own/zarr.json", "own/c/0"} <= set(LocalFolder(job["output"]).files())

    def test_a_store_that_it_saved_is_not_replaced(self, job, expected):
        expected[["mmd2"]].drop_encoding().to_zarr(job["output"])
        with pytest.raises(ds.InputError, match="saved by another program"):
            ds.run(job, overwrite=True)


def test_stray_files_among_unfinished_work_stay(job, monkeypatch):
    Watch(monkeypatch).interrupt(job, after=2)
    work = LocalFolder(job["output"] + ".partial")
    [checkpoints] = {name.partition("/")[0] for name in work.files()} - {"distscore-leases"}
    add_strays(work, strays := [f"{checkpoints}/notes.txt", "log.txt"])
    shutil.copytree(job["x"]["path"], work.path / f"distscore-{0:032}/result")  # as a crash leaves one
    ds.run(job)
    assert [name for name in work.files() if not name.startswith("distscore-leases/")] == strays
    assert ds.status(job["output"]).state == "done"
