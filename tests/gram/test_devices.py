"""What holds of the GPU path on a machine without a GPU."""

import sys

import numpy as np
import pytest

import distscore as ds
from distscore.gram.devices import Cpu, Gpu
from distscore.gram.pairs import Between
from distscore.gram.samples import Samples


def test_a_missing_extra_is_named(rng, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "distscore.kernels.gpu.pairwise", raising=False)
    monkeypatch.delattr("distscore.kernels.gpu.pairwise", raising=False)
    with pytest.raises(ds.RunError, match=r"needs torch.*\[gpu\]"):
        ds.mmd2(*rng.normal(size=(2, 50, 5)), device="gpu")


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (2, {"kernel": ds.Delta(), "device": "gpu"}, "cannot run on a GPU"),
        (2, {"kernel": ds.CustomKernel(np.inner), "device": "gpu"}, "cannot run on a GPU"),
        (2, {"device": "cuda"}, "Choose from: cpu, gpu"),
        (300_000, {"device": "gpu"}, "at most 262,144"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(features, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.mmd2(np.zeros((3, features)), np.ones((3, features)), **options)


def test_a_job_is_planned_without_a_gpu(command, here, rng):
    np.save("x.npy", rng.normal(size=(100, 5)))
    (here / "job.toml").write_text('kind = "mmd"\ndevice = "gpu"\nx.path = "x.npy"\ny.path = "x.npy"\noutput = "out"')
    assert "x with y" in command("plan", "job.toml").stdout


def test_a_gpu_takes_larger_units_and_still_bounded_memory():
    rows = Samples("x", (10**7, 768), (), (0,), (1,))
    on_cpu, on_gpu = (Between(rows, rows, ds.Gaussian(1.0), device) for device in (Cpu(), Gpu()))
    assert 100 < on_gpu.units < on_cpu.units
    assert on_gpu.memory < 4 * 2**30
