"""The level and power of `mmd_test`, and the size of its standard error: python -m benchmarks.twosample_level"""

import argparse

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

import distscore as ds

UNIT = ds.Gaussian(1.0)
PERMUTATIONS = 199


def in_order(rng, rows):
    return np.sort(rng.normal(size=rows))


def tied(rng, rows):
    return np.sort(rng.poisson(1, rows))


def autoregressive(rng, rows):
    from scipy.signal import lfilter

    return lfilter([1], [1, -0.8], rng.normal(size=rows + 100))[100:]


NULLS = [
    (in_order, 30, 12, {}),
    (tied, 40, 25, {}),
    (in_order, 1500, 700, {"kernel": UNIT}),
    (tied, 600, 1300, {}),
    (in_order, 7, 3000, {"kernel": ds.Energy()}),
    (in_order, 45, 5000, {"kernel": ds.Energy()}),
    (in_order, 30_000, 20_011, {"kernel": UNIT}),
    (tied, 30_000, 9_001, {"kernel": ds.Energy()}),
    (autoregressive, 3000, 2000, {"kernel": ds.Energy(), "block_length": 50}),
]


def levels(rng, runs):
    for draw, n, m, options in NULLS:
        tests = (
            ds.mmd_test(draw(rng, n), draw(rng, m), permutations=PERMUTATIONS, seed=run, **options)
            for run in range(runs)
        )
        pvalues = np.array([float(test.pvalue) for test in tests])
        smoothed = pvalues - rng.uniform(size=runs) / (1 + PERMUTATIONS)
        print(
            f"level: {draw.__name__} {n} and {m} {options}: {(pvalues <= 0.05).mean():.1%} rejected at 5%, "
            f"Kolmogorov-Smirnov p = {stats.kstest(smoothed, 'uniform').pvalue:.2f}",
            flush=True,
        )


def ordinary_pvalue(x, y, rng):
    """Permutes single rows of the dense matrix."""
    pooled, n, m = np.concatenate([x, y]), len(x), len(y)
    gram = np.exp(-0.5 * cdist(pooled, pooled, "sqeuclidean")) - np.eye(n + m)
    in_x = np.tile(np.arange(n + m) < n, (1 + PERMUTATIONS, 1)).astype(float)
    in_x[1:] = rng.permuted(in_x[1:], axis=1)
    at_rows = in_x @ gram
    xx, xy = (at_rows * in_x).sum(1), (at_rows * (1 - in_x)).sum(1)
    statistics = xx / (n * (n - 1)) + (gram.sum() - xx - 2 * xy) / (m * (m - 1)) - 2 * xy / (n * m)
    return (statistics >= statistics[0]).mean()


def powers(rng, runs):
    for n, m, features, shift in [(600, 600, 1, 0.15), (600, 600, 5, 0.1), (300, 1000, 2, 0.14), (40, 1200, 2, 0.33)]:
        rejected = np.zeros(2)
        for run in range(runs):
            x, y = rng.normal(size=(n, features)), rng.normal(shift, size=(m, features))
            binned = ds.mmd_test(x, y, kernel=UNIT, permutations=PERMUTATIONS, seed=run)
            rejected += np.array([float(binned.pvalue), ordinary_pvalue(x, y, rng)]) <= 0.05
        binned, ordinary = rejected / runs
        print(f"power: {n} and {m} rows, {features} features: binned {binned:.1%}, ordinary {ordinary:.1%}", flush=True)


def scales(rng, runs):
    def blobs(stretch):
        return 10 * rng.integers(5, size=(700, 2)) + rng.normal(size=(700, 2)) * [stretch, 1 / stretch]

    for name, draw in {
        "shift": lambda: (rng.normal(size=(700, 2)), rng.normal(0.12, size=(700, 2))),
        "blobs": lambda: (blobs(1), blobs(1.4)),
        "rounding": lambda: (rng.normal(size=700), (rng.normal(size=700) * 8).round() / 8),
    }.items():
        tests = [[ds.mmd_test(*draw(), kernel=kernel) for kernel in (None, ds.Gaussian())] for _ in range(runs // 5)]
        aggregated, median = np.mean([[test.pvalue <= 0.05 for test in pair] for pair in tests], axis=0)
        print(f"power: {name}: aggregated {aggregated:.0%}, median bandwidth {median:.0%}", flush=True)


def standard_errors(rng, runs):
    for n, m, shift in [(30, 20, 0), (30, 20, 1), (1500, 900, 0), (1500, 900, 0.1), (1500, 900, 1), (60, 4000, 0.5)]:
        results = [
            ds.mmd_test(rng.normal(size=(n, 2)), rng.normal(shift, size=(m, 2)), kernel=UNIT, permutations=0, seed=run)
            for run in range(runs)
        ]
        values, errors = np.array([[result.mmd2, result.standard_error] for result in results]).T
        ratio = np.sqrt(np.mean(errors**2)) / values.std(ddof=1)
        print(f"standard error: {n} and {m} rows, shift {shift}: {ratio:.2f} of the true spread", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["levels", "powers", "scales", "standard_errors"])
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    for check in arguments.checks:
        globals()[check](np.random.default_rng(0), arguments.runs)
