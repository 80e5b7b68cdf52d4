"""No output of any command replaces an input, under whatever name it is given."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import distscore as ds
from distscore.core.paths import contains

SAMPLES = Path(__file__).parents[1] / "samples"
MMD = "mmd a.csv b.csv --bandwidth 1"
JOB = 'kind = "mmd"\nx = { path = "a.csv" }\ny = { path = "b.csv" }\n'


@pytest.fixture(autouse=True)
def inputs(here, rng):
    for folder in ("in", "parts"):
        (here / folder).mkdir()
    for name in "ab":
        pd.DataFrame(rng.normal(size=(9, 2)), columns=["u", "v"]).to_csv(f"{name}.csv", index=False)
        pd.read_csv(f"{name}.csv").to_parquet(f"parts/{name}.parquet")
        (here / f"in/{name}.csv").write_text(f"site,m1,m2,observed\n{name},1,2,3\n")
    (here / "job.toml").write_text(JOB)
    (here / "local.toml").write_text('manager = "local"\n')


@pytest.fixture
def refused(command, here):
    """Runs a command with --overwrite, which must stop and leave every file as it was. Returns its message."""

    def contents():
        return {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}

    def run(arguments):
        before, finished = contents(), command(*arguments.split(), "--overwrite")
        assert finished.returncode == 2
        assert contents() == before
        return finished.stderr

    return run


@pytest.fixture(params=[os.symlink, os.link])
def link(request, here):
    return lambda file, name: request.param(here / file, name)


READERS = [
    (MMD, "a.csv"),
    ("mmd parts b.csv", "parts/a.parquet"),
    ("score in/*.csv", "in/b.csv"),
    ("debias a.csv --report u --rule quadratic --risk-aversion 1", "a.csv"),
    (f"{MMD} --cluster local.toml", "local.toml"),
]


@pytest.mark.parametrize(("reader", "file"), READERS)
def test_a_saved_job_replaces_no_input(refused, link, reader, file):
    link(file, "link.toml")
    for name in (file, "link.toml"):
        assert "may be an input" in refused(f"{reader} -o out --save-job {name}")


def test_a_saved_job_replaces_an_earlier_one_when_asked(command):
    arguments = [*MMD.split(), "-o", "out", "--save-job", "job.toml"]
    assert "--overwrite" in command(*arguments).stderr
    assert command(*arguments, "--overwrite").returncode == 0
    assert "bandwidth" in Path("job.toml").read_text()


@pytest.mark.parametrize(
    ("reader", "file"),
    [*READERS, ("run job.toml", "job.toml"), ("submit job.toml", "job.toml"), ("score in/*.csv", "in")],
)
def test_a_result_replaces_no_input(refused, reader, file):
    os.symlink(file, "link")
    for name in (file, "link"):
        assert "Choose another output" in refused(f"{reader} -o {name}")


def test_the_demo_replaces_no_input(command, refused):
    command("demo", "--memory", "1MB")  # which makes its files, and is then refused
    for output in ("demo", "demo/today.zarr", "demo/today.zarr/out", "demo/drift.toml"):
        assert "Choose another output" in refused(f"demo -o {output}")


@pytest.mark.parametrize("forecast", ["res/in/*.csv", "res/in/a.csv", "links/*.csv"])
def test_a_result_may_not_hold_an_input(command, refused, forecast):
    assert command("score", "in/*.csv", "-o", "res").returncode == 0
    os.symlink(shutil.move("in", "res/in"), "links")
    assert "overlaps the input" in refused(f"score {forecast} -o res")


def test_a_store_may_not_be_made_of_links_to_the_result(refused, link):
    ds.run("job.toml", output="res")
    shutil.copytree("res", "view.zarr", copy_function=link)
    assert "overlaps the input" in refused("mmd view.zarr view.zarr --variable witness -o res")


def test_a_result_may_lie_beside_the_files_of_a_pattern_and_hold_links_to_them(command, here):
    assert command("score", "in/*.csv", "-o", "in/res").returncode == 0
    os.symlink(here / "in/a.csv", "in/res/source.csv")
    assert command("score", "in/*.csv", "-o", "in/res", "--overwrite").returncode == 0


@pytest.mark.parametrize("file", ["a.csv", "job.toml", "local.toml", "res/zarr.json"])
def test_a_report_replaces_nothing_through_a_link(refused, link, file):
    ds.run("job.toml", output="res")
    link(file, "page.html")
    assert "is a link" in refused("report res -o page.html")


@pytest.mark.parametrize("forecast", ["forecast.html", "forec*.html", "link.nc"])
def test_a_report_replaces_no_input_that_is_named_like_a_page(refused, forecast):
    os.symlink(shutil.copy(SAMPLES / "forecast.nc", "forecast.html"), "link.nc")
    ds.run(
        {"kind": "score", "forecast": [{"path": forecast}], "observed": {"path": SAMPLES / "observed.nc"}}, output="res"
    )
    assert "overlaps the input" in refused("report res -o forecast.html")


def test_a_url_is_the_same_place_in_any_spelling():
    assert contains("s3://bucket/res", "s3a://bucket/res/in.zarr")
    assert contains("s3://bucket/res", "simplecache::s3://bucket/res")
    assert not contains("s3://bucket/res", "gs://bucket/res")
    assert not contains("s3://bucket/res", "s3://bucket/results")
