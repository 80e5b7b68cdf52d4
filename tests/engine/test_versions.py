"""The code is identified by its sources, and a result is current only for the code that wrote it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import distscore as ds
from tests.stores import mmd_job


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(ds.__file__).parent, tmp_path / "distscore", ignore=ignored)


def digest_of(package):
    program = "import distscore; print(distscore.__source_digest__)"
    return subprocess.check_output([sys.executable, "-c", program], cwd=package.parent, text=True).strip()


def test_a_copy_is_the_same_code(package):
    source = package / "gram/linear/line.py"
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    source.with_name(".#line.py").symlink_to("an editor's lock")
    assert digest_of(package) == ds.__source_digest__


def test_an_edit_at_any_depth_makes_other_code(package):
    with (package / "gram/linear/line.py").open("a") as source:
        source.write("FIXED = True\n")
    assert digest_of(package) != ds.__source_digest__


@pytest.mark.parametrize("start", [ds.run, ds.submit])
def test_the_result_of_other_code_is_neither_reused_nor_replaced_unasked(start, here, rng, monkeypatch):
    job = mmd_job(here, *rng.normal(size=(2, 50, 2)))
    with monkeypatch.context() as patch:
        patch.setattr(ds, "__source_digest__", "of an earlier commit")
        old = ds.run(job)
    with pytest.raises(ds.InputError, match=r"another version of distscore \(another build of .*--overwrite"):
        start(job)
    assert ds.open_results(job["output"]).identical(old)
    assert not Path(job["output"] + ".partial").exists()

    new = ds.run(job, overwrite=True)
    assert new.attrs["distscore_source_digest"] == ds.__source_digest__
    assert ds.run(job).identical(new)
