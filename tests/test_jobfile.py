import numpy as np
import pytest

import distscore as ds
from distscore.jobfile import load

JOB = {"kind": "mmd", "x": {"path": "x.zarr"}, "y": {"path": "s3://bucket/y.zarr"}}
TEXT = 'kind = "mmd"\noutput = "out.zarr"\n[x]\npath = "x.zarr"\n[y]\npath = "file:///data/y.zarr"\n'


def test_paths_start_at_the_job_file(tmp_path):
    (tmp_path / "job.toml").write_text(TEXT)
    job = load(tmp_path / "job.toml")
    assert (job.output, job.x.path, job.y.path) == (f"{tmp_path}/out.zarr", f"{tmp_path}/x.zarr", "/data/y.zarr")


def test_a_file_saved_on_windows_is_the_same_job(tmp_path):
    (tmp_path / "job.toml").write_text(TEXT)
    (tmp_path / "windows.toml").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert load(tmp_path / "windows.toml") == load(tmp_path / "job.toml")


def test_settings_replace_keys():
    job = load(JOB, ["kernel.name=matern", "kernel.bandwidth=[1, 2]", "seed=3"])
    assert (job.kernel.build(), job.seed) == (ds.Matern([1, 2]), 3)


def test_spelling_out_defaults_makes_no_other_job():
    spelled = {**JOB, "seed": np.int64(0), "kernel": {"name": "gaussian", "bandwidth": "median"}}
    assert load(spelled).settings() == load(JOB).settings()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "mdd"}, "Did you mean 'mmd'"),
        ({"kernal": {}}, "Unknown key 'kernal'. Did you mean 'kernel'"),
        ({"kernel": {"bandwith": 1}}, "In kernel: Unknown key 'bandwith'. Did you mean 'bandwidth'"),
        ({"kernel": {"bandwidth": -1}}, "In kernel: The bandwidth must be"),
        ({"kernel": {"bandwidth": "1,5"}}, r"kernel\.bandwidth must be .* not '1,5'"),
        ({"kernel": {"name": "energy", "bandwidth": 1}}, "energy kernel has no bandwidth"),
        ({"kernel": "gaussian"}, "kernel must be a table"),
        ({"x": {}}, r"x\.path is missing"),
        ({"seed": True}, "seed must be"),
        ({"precision": "half"}, "precision must be 'float64' or 'float32', not 'half'"),
    ],
)
def test_a_bad_key_is_named(keys, message):
    with pytest.raises(ds.InputError, match=message):
        load({**JOB, **keys})


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/x", "https://example.org/x?token=hunter2"])
def test_a_secret_in_a_url_is_refused_and_not_repeated(url):
    for x in ({"path": url}, url):
        with pytest.raises(ds.InputError) as refusal:
            load({**JOB, "x": x})
        assert "hunter2" not in str(refusal.value)
