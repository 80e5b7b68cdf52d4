import tomllib
from contextlib import chdir
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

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


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["path", "name", "bandwidth", "x"]), inner)
    ),
    max_leaves=5,
)


def mangled(keys, data):
    """The keys of a job with one value at any depth replaced, and the path of keys to that value."""
    key = data.draw(st.sampled_from(sorted(keys)))
    if isinstance(keys[key], dict) and keys[key] and data.draw(st.booleans()):
        table, path = mangled(keys[key], data)
        return {**keys, key: table}, (key, *path)
    return {**keys, key: data.draw(VALUES | st.integers(1, 9) | st.just(keys[key]))}, (key,)


def loaded_or_none(job, replacing=()):
    try:
        return load(job, replacing)
    except ds.InputError:
        return None


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.parent.glob("jobs/*.toml")), ids=lambda path: path.name)
def test_no_value_gives_a_traceback(path):
    keys = load(path).resolved()
    were_accepted = set()

    @settings(max_examples=100)
    @given(st.data())
    def check(data):
        changed, where = mangled(keys, data)
        job = loaded_or_none(changed)
        were_accepted.add(job is not None)
        if job is None:
            return
        assert load(job.resolved()).settings() == job.settings()
        given_value = reduce(getitem, where, changed)
        if where == ("seed",) and given_value is not None:
            assert job.resolved()["seed"] == given_value

    check()
    assert were_accepted == {True, False}


@given(st.integers() | VALUES)
def test_a_seed_is_accepted_just_if_it_is_a_whole_number_from_zero(seed):
    job = loaded_or_none({**JOB, "seed": seed})
    if type(seed) is int and seed >= 0:
        assert job.seed == seed
    else:
        assert job is None


@settings(max_examples=200)
@given(st.integers(0, len(TEXT)), st.binary(max_size=6))
@example(0, b"# a\n")
@example(TEXT.index("out.zarr"), b"new-")
@example(0, b"\xff")
def test_a_file_means_what_its_toml_does(tmp_path, at, inserted):
    content = TEXT.encode()[:at] + inserted + TEXT.encode()[at:]
    (tmp_path / "job.toml").write_bytes(content)
    job = loaded_or_none(tmp_path / "job.toml")
    try:
        keys = tomllib.loads(content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except ValueError:
        assert job is None
        return
    with chdir(tmp_path):
        assert job == loaded_or_none(keys)
    if keys == tomllib.loads(TEXT) or inserted == b"new-" == content[TEXT.index("out.zarr") :][:4]:
        assert job.output == str(tmp_path / keys["output"])


@settings(max_examples=200)
@given(st.text("x.=[]{}\"'1 \0", max_size=8))
def test_no_setting_gives_a_traceback(setting):
    assert loaded_or_none(JOB, [setting]) is None  # none of these names a key that takes its value


@given(st.text("x.=[]{}1", min_size=1, max_size=8))
def test_a_setting_that_is_not_toml_is_text(name):
    assert load(JOB, [f"x.variable=v{name}"]).x.variable == f"v{name}"


def test_a_huge_file_is_refused(tmp_path):
    (tmp_path / "job.toml").write_text(TEXT + "#" * 2**20)
    with pytest.raises(ds.InputError, match="limit of 1 MiB"):
        load(tmp_path / "job.toml")


@pytest.mark.parametrize(
    ("line", "named"), [('kind =\u00a0"mmd"', "no-break space"), ("kind = “mmd”", "quotation mark")]
)
def test_a_pasted_character_is_named(tmp_path, line, named):
    (tmp_path / "job.toml").write_text(f"seed = 1\n{line}\n", "utf-8")
    with pytest.raises(ds.InputError, match=named):
        ds.run(tmp_path / "job.toml")
