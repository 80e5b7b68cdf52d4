"""A seeded job gives the same result, to rounding, at both widths of vector."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numba import config
from numba.core.codegen import get_host_cpu_features

import distscore as ds
from distscore.jobfile import EXPERIMENTS, KINDS
from distscore.kernels.simd import VECTOR_BYTES
from tests.stores import save

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")

MMD = {"kind": "mmd", "x": {"path": "x.zarr"}, "y": {"path": "y.zarr"}}
SAMPLE_SCORE = {"kind": "sample-score", "report": MMD["x"], "outcomes": MMD["y"], "kernel": {"bandwidth": 2.0}}
# No count is a multiple of a vector's lanes, since only a part-filled vector tells the widths apart.
JOBS = {
    "test": {**MMD, "permutations": 99, "standard_error": True},
    "random features": {**MMD, "approximate": "features", "frequencies": 75},
    "random pairs": {**MMD, "approximate": "pairs", "pairs_per_row": 3.0},
    "stochastic score": {**SAMPLE_SCORE, "pairs_per_row": 3.0, "cross_pairs": True},
    "bootstrap": {
        "kind": "score",
        "forecast": [{"path": "sharp.zarr"}, {"path": "wide.zarr"}],
        "observed": {"path": "observed.zarr"},
        "scores": ["crps", "energy", "rank-histogram"],
        "vector_dims": ["station"],
        "resamples": 101,
    },
    "debias": {
        "kind": "debias",
        "reports": {"path": "beliefs.csv", "report": "report", "by": ["question"], "known": "truth"},
        "rule": "quadratic",
        "risk_aversion": "gamma(2, scale=0.5)",
        "fit": True,
    },
    "risk": {
        "kind": "sweep",
        "experiment": "risk",
        "rule": "quadratic",
        "risk_aversion": "gamma(2, scale=1.5)",
        "beliefs": "beta(2, 4)",
        "forecasters": [5, 21],
        "replications": 31,
    },
    "convergence": {"kind": "sweep", "experiment": "convergence", "mixtures": 2, "instances": 3, "samples": 101},
    "incentives": {"kind": "sweep", "experiment": "incentives", "truths": 3, "beliefs": 5, "samples": 21},
}
PROGRAM = """
import json, sys
import distscore as ds
from distscore.kernels.simd import VECTOR_BYTES
for name, job in json.loads(sys.argv[1]).items():
    ds.run(job, output=f"{name}.other", scheduler="synchronous")
print(VECTOR_BYTES)
"""


def features_of_the_other_width():
    """Vectors are wide if the list names AVX-512 at all, and LLVM obeys the last word on each feature. So either
    width compiles to instructions that this processor has, and numba caches the two apart."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    if VECTOR_BYTES == 256:
        return features.replace("+avx512f", "-avx512f") + ",-avx512f"
    return f"+avx512f,-avx512f,{features}".rstrip(",")


def write_inputs(folder, rng):
    save(folder / "x.zarr", rng.normal(size=(301, 5)))
    save(folder / "y.zarr", rng.normal(0.05, size=(203, 5)))
    labels = {"time": pd.date_range("2024-01-01", periods=43), "station": [1, 2, 3]}
    save(folder / "observed.zarr", rng.normal(size=(43, 3)), ("time", "station"), coords=labels)
    for name, spread in {"sharp": 1, "wide": 2}.items():
        save(folder / f"{name}.zarr", rng.normal(0, spread, (43, 3, 7)), ("time", "station", "member"), coords=labels)
    truths = np.repeat([0.2, 0.45, 0.7], 13)
    reports = 0.5 + 0.7 * (truths - 0.5) + rng.uniform(-0.1, 0.1, len(truths))
    beliefs = pd.DataFrame({"question": np.repeat(list("abc"), 13), "truth": truths, "report": reports})
    beliefs.to_csv(folder / "beliefs.csv", index=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds NAME.own and NAME.other for each job."""
    folder = tmp_path_factory.mktemp("widths")
    write_inputs(folder, np.random.default_rng(0))
    command = [sys.executable, "-c", PROGRAM, json.dumps(JOBS)]
    environment = {**os.environ, "NUMBA_CPU_FEATURES": features_of_the_other_width()}
    with (
        subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as other,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(folder)
        for name, job in JOBS.items():
            ds.run(job, output=f"{name}.own", scheduler="synchronous")
        printed, _ = other.communicate()
    assert other.returncode == 0
    assert {VECTOR_BYTES, int(printed)} == {64, 256}
    return folder


def test_every_kind_of_job_is_compared():
    assert {job.get("experiment", job["kind"]) for job in JOBS.values()} == {*KINDS, *EXPERIMENTS}


@pytest.mark.parametrize("name", JOBS)
def test_both_widths_agree(folder, name):
    own, other = (ds.open_results(folder / f"{name}.{width}") for width in ("own", "other"))
    xr.testing.assert_allclose(own, other, rtol=1e-9, atol=1e-12)
    assert (own.attrs["units"], own.attrs["fingerprint"]) == (other.attrs["units"], other.attrs["fingerprint"])
