import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import distscore as ds

PROGRAM = """
import distscore as ds
from distscore.kernels.tiles import add_sums
print(ds.mmd2([0.0, 1, 2, 3], [2.0, 4, 6, 8], kernel=ds.Gaussian(1), unbiased=False, method="direct"))
print(len(add_sums.stats.cache_misses))
"""


def value_and_compilations(folder, **variables):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache"), **variables}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder, env=environment, text=True)
    return tuple(map(float, printed.split()))


def test_a_second_process_compiles_nothing_until_a_formula_is_edited(tmp_path):
    shutil.copytree(Path(ds.__file__).parent, tmp_path / "distscore", ignore=shutil.ignore_patterns("__pycache__"))
    assert value_and_compilations(tmp_path) == pytest.approx((0.4243611731, 1))
    assert value_and_compilations(tmp_path) == pytest.approx((0.4243611731, 0))
    with (tmp_path / "distscore/kernels/formulas.py").open("a") as source:
        source.write("LOG2_E = 2.0\n")
    assert value_and_compilations(tmp_path)[0] != pytest.approx(0.4243611731)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx2,+fma"), ("generic", "")])
def test_narrower_processors_give_the_same_answer(tmp_path, name, features):
    value, _ = value_and_compilations(tmp_path, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
    assert value == pytest.approx(0.4243611731, abs=1e-10)
