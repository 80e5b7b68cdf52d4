"""Whole biased MMDs on a GPU, beside PyTorch and KeOps: python -m benchmarks.gpu [PATTERN]...

Every contender starts from NumPy arrays in main memory. The peers move each array to the GPU once.
"""

import sys
from fnmatch import fnmatch
from functools import partial

import numpy as np

import distscore as ds
from benchmarks.racing import Race

TILE = 16_384


def keops_mean(profile, x, y):
    from pykeops.torch import LazyTensor

    squared = LazyTensor(x[:, None]).sqdist(LazyTensor(y[None]))
    return profile(squared).sum(1).double().sum() / len(x) / len(y)


def tiled_mean(tile_sum, rows, x, y):
    return sum(tile_sum(a, b) for a in x.split(rows) for b in y.split(rows)) / len(x) / len(y)


def torch_means(profile, features):
    """The compiler fuses everything after the product, or with few features everything."""
    import torch

    def from_products(x, y):
        squared = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * (x @ y.T)
        return profile(squared.clamp(min=0)).sum(1).double().sum()

    def from_differences(x, y):
        squared = sum((a[:, None] - b) ** 2 for a, b in zip(x.T.contiguous(), y.T.contiguous(), strict=True))
        return profile(squared).sum(1).double().sum()

    torch.compiler.reset()
    means = {"PyTorch products": partial(tiled_mean, torch.compile(from_products, dynamic=False), TILE)}
    if features <= 16:
        means["PyTorch differences"] = partial(tiled_mean, torch.compile(from_differences, dynamic=False), 4 * TILE)
    return means


def biased_mmd(mean, x, y):
    import torch

    x, y = torch.from_numpy(x).cuda(), torch.from_numpy(y).cuda()
    return float(mean(x, x) - 2 * mean(x, y) + mean(y, y))


def race(name, features, rows, precision, rng):
    """The precision "tf32" lets PyTorch round its factors to 11 bits, while distscore stays at "float32"."""
    import torch

    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    precision, h = precision.replace("tf32", "float32"), features**0.5
    kernel, profile = {
        "gaussian": (ds.Gaussian(h), lambda r2: (r2 * (-0.5 / h**2)).exp()),
        "laplace": (ds.Laplace(h), lambda r2: (r2.sqrt() * (-1 / h)).exp()),
        "energy": (ds.Energy(), lambda r2: -r2.sqrt()),
    }[name]
    x, y = rng.standard_normal((2, rows, features), precision)
    y += 0.2
    means = torch_means(profile, features)
    if features <= 128:  # beyond, KeOps is far behind
        means["KeOps"] = partial(keops_mean, profile)
    return Race(
        partial(ds.mmd2, x, y, kernel=kernel, unbiased=False, method="direct", precision=precision, device="gpu"),
        {peer: partial(biased_mmd, mean, x, y) for peer, mean in means.items()},
        tolerance=1e-9 if precision == "float64" else 1e-5,
    )


CASES = [
    ("gaussian", 3, 2**20, "float32"),
    ("gaussian", 3, 2**19, "float64"),
    ("gaussian", 32, 2**19, "float32"),
    ("gaussian", 32, 2**18, "float64"),
    ("gaussian", 768, 2**17, "float32"),
    ("gaussian", 768, 2**17, "tf32"),
    ("gaussian", 768, 2**17, "float64"),
    ("gaussian", 128, 2**18, "float32"),
    ("gaussian", 128, 2**17, "float64"),
    ("laplace", 13, 2**19, "float32"),
    ("energy", 50, 2**17, "float64"),
    ("gaussian", 3, 2**16, "float32"),
    ("gaussian", 768, 2**14, "float32"),
]

if __name__ == "__main__":
    for case in CASES:
        name = "-".join(map(str, case))
        if any(fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
            print(f"{name}: {race(*case, np.random.default_rng(0)).run()}", flush=True)
