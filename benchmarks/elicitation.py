"""Scores, mechanisms and `best_report` beside other ways to get them: python -m benchmarks.elicitation

The races also run with `python -m benchmarks 'elicitation-*'`. They need jax, and the comparison needs goodpoints.
"""

import time

import numpy as np
from scipy import optimize
from scipy.spatial.distance import cdist

import distscore as ds
from benchmarks.racing import Race

KERNEL = ds.Gaussian(1.0)


def dense(x, y):
    return np.exp(-cdist(x, y, "sqeuclidean") / 2)


def wagering(rng):
    """200 forecasters, with 100 to 3,000 samples of four features each."""
    import jax

    jax.config.update("jax_enable_x64", True)
    reports, outcome = [rng.normal(size=(size, 4)) for size in rng.integers(1, 31, 200) * 100], rng.normal(size=(1, 4))

    @jax.jit
    def jax_mean(x, y):
        return jax.numpy.exp(-sum((x[:, at, None] - y[:, at]) ** 2 for at in range(4)) / 2).mean()

    def first_profit(mean):
        scores = np.array([mean(x, outcome) - mean(x, x) / 2 for x in reports])
        return scores[0] - scores.mean()

    return Race(
        lambda: ds.elicitation.settle_wagers(reports, outcome, wagers=1, kernel=KERNEL).profit[0],
        {"jax": lambda: first_profit(jax_mean)},
    )


def density(rng):
    """The logarithmic score of 5,000 samples at 5,000 outcomes."""
    from scipy.stats import gaussian_kde

    report, outcomes = rng.normal(size=(2, 5000))
    return Race(
        lambda: ds.elicitation.density_score(report, outcomes, bandwidth=0.2, rule="logarithmic"),
        {"scipy": lambda: np.log(gaussian_kde(report, 0.2 / report.std(ddof=1))(outcomes)).mean()},
    )


def binned(rng):
    """A million samples against a million outcomes, in 20 by 20 bins."""
    report, outcomes = rng.uniform(-1, 1, (2, 10**6, 2))

    def histograms():
        reported, happened = (np.histogramdd(x, 20, [(-1, 1)] * 2, density=True)[0] for x in (report, outcomes))
        return (reported * (happened - reported / 2)).sum() / 100

    return Race(lambda: ds.elicitation.binned_score(report, outcomes, bins=20, limits=(-1, 1)), {"numpy": histograms})


def quote(rng):
    """One quote on a grid of 200 outcomes."""
    grid, shares, even = np.linspace(-5, 5, 200)[:, None], rng.normal(size=200) / 100, np.full(200, 1 / 200)
    market, gram = ds.elicitation.CostMarket(grid, kernel=KERNEL), dense(grid, grid)

    def slsqp():
        sold, total = gram @ even + shares, optimize.LinearConstraint(np.ones(200), 1, 1)
        options = {"jac": True, "method": "SLSQP", "bounds": [(0, None)] * 200, "constraints": total, "tol": 1e-12}
        best = optimize.minimize(lambda p: (p @ (gram @ p / 2 - sold), gram @ p - sold), even, **options)
        return -best.fun - even @ gram @ even / 2

    return Race(lambda: market.quote(shares), {"scipy": slsqp}, tolerance=1e-8)


RACES = {f"elicitation-{race.__name__}": race for race in (wagering, density, binned, quote)}


def compression(rng, features, size=256):
    """256 points for 65,536 draws from four normal clusters. Compress++ keeps the square root of the draws."""
    from goodpoints.compress import compresspp_kt

    draws = rng.normal(size=(size**2, features)) + 3 * rng.integers(2, size=(size**2, 2)).repeat(features // 2, axis=1)
    kernel, squared_scale = ds.Gaussian(features**0.5), np.array([2.0 * features])
    ways = {
        "best_report": lambda seed: ds.elicitation.best_report(draws, size, kernel=kernel, seed=seed),
        "Compress++": lambda seed: draws[compresspp_kt(draws, b"gaussian", squared_scale, g=4, seed=seed)],
        "random": lambda seed: ds.elicitation.draw(draws, size, seed=seed),
    }
    reports, seconds = {}, {}
    for name, way in ways.items():
        for seed in range(3):
            start = time.perf_counter()
            reports[name, seed] = way(seed)
            seconds.setdefault(name, []).append(time.perf_counter() - start)
    scores = ds.sample_score(list(reports.values()), draws, kernel=kernel, forecaster_dim=0)
    distances = np.sqrt(2 * (ds.sample_score(draws, draws, kernel=kernel) - scores)).reshape(len(ways), -1)
    for name, mmd in zip(ways, distances, strict=True):
        spread = f"MMD {mmd.min():.2g} to {mmd.max():.2g}, {min(seconds[name]):.2g} to {max(seconds[name]):.2g} s"
        print(f"{features} features, {name}: {spread}")


if __name__ == "__main__":
    for features in (2, 10):
        compression(np.random.default_rng(0), features)
