"""Linear-time sums and the permutation test, beside JAX and SciPy, and beside the direct method."""

from functools import partial

import numpy as np

import distscore as ds
from benchmarks.pairwise import biased_mmd, jax_means
from benchmarks.racing import Race

PERMUTATIONS = 999


def samples(rng, rows, features):
    return rng.normal(size=(rows, features)), rng.normal(0.02, size=(rows, features))


def fourier(rows, rng):
    import jax.numpy as jnp

    x, y = samples(rng, rows, 3)
    mean = jax_means(lambda r2: jnp.exp(r2 * (-0.5 / 3)), 3)["JAX from differences"]
    ours = partial(ds.mmd2, x, y, kernel=ds.Gaussian(3**0.5), unbiased=False)
    return Race(ours, {"JAX": partial(biased_mmd, mean, x, y)}, rounds=1)


def sorting(rows, rng):
    from scipy.stats import energy_distance

    x, y = rng.normal(size=(2, rows))
    return Race(
        partial(ds.mmd2, x, y, kernel=ds.Energy(), unbiased=False), {"SciPy": lambda: energy_distance(x, y) ** 2}
    )


def dense_test(rows, features, rng):
    """The peer holds the whole matrix in float32, and applies permutations, which it is given, in one product."""
    import jax
    import jax.numpy as jnp

    @jax.jit
    def test(x, y, signs):
        pooled = jnp.concatenate([x, y]).astype("float32")
        norms = (pooled**2).sum(1)
        gram = jnp.exp((norms[:, None] + norms - 2 * pooled @ pooled.T) * np.float32(-0.5 / features))
        statistics = (signs @ gram * signs).sum(1) / rows**2
        return statistics[0], (statistics >= statistics[0]).mean()

    x, y = samples(rng, rows, features)
    signs = np.tile(np.float32([1, -1]).repeat(rows), (PERMUTATIONS + 1, 1))
    signs[1:] = rng.permuted(signs[1:], axis=1)
    return Race(
        lambda: ds.mmd_test(x, y, kernel=ds.Gaussian(features**0.5)).mmd2_biased,
        {"dense JAX": lambda: jax.block_until_ready(test(x, y, signs))[0]},
        tolerance=1e-5,
        rounds=1,
    )


def test_and_statistic(rows, features, kernel, method, rng):
    """The ratio is the direct statistic's time over the test's, so 0.77x is a test that costs 1.3 times as much."""
    x, y = samples(rng, rows, features)
    return Race(
        lambda: ds.mmd_test(x, y, kernel=kernel, method=method).mmd2,
        {"the direct statistic": partial(ds.mmd2, x, y, kernel=kernel, method="direct")},
    )


def auto_and_direct(draw, rows, features, kernel, rng):
    x, y = getattr(rng, draw)(size=(2, rows, features))
    mmd2 = partial(ds.mmd2, x, y, kernel=kernel)
    return Race(mmd2, {"direct": partial(mmd2, method="direct")}, rounds=15)


RACES = {
    "linear-fourier": partial(fourier, 102_400),
    "linear-sorted": partial(sorting, 5_000_000),
    "test-dense-3": partial(dense_test, 10_000, 3),
    "test-dense-32": partial(dense_test, 10_000, 32),
    "test-cost-3": partial(test_and_statistic, 50_000, 3, ds.Gaussian(3**0.5), "auto"),
    "test-cost-3-direct": partial(test_and_statistic, 50_000, 3, ds.Gaussian(3**0.5), "direct"),
    "test-cost-7-energy": partial(test_and_statistic, 25_000, 7, ds.Energy(), "auto"),
    "test-cost-32": partial(test_and_statistic, 25_000, 32, ds.Gaussian(32**0.5), "auto"),
} | {
    f"auto-{name}-{rows}": partial(auto_and_direct, draw, rows, features, kernel)
    for name, draw, features, kernel in [
        ("gaussian", "normal", 3, ds.Gaussian(1.0)),
        ("narrow", "normal", 3, ds.Gaussian(0.05)),
        ("heavy-tails", "standard_cauchy", 2, ds.Gaussian(1.0)),
        ("energy", "normal", 1, ds.Energy()),
        ("polynomial", "normal", 12, ds.Polynomial()),
    ]
    for rows in (1200, 5500, 9000)
}
