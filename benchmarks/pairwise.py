"""Whole biased MMDs by the pairwise method, beside JAX and scikit-learn."""

from functools import partial

import distscore as ds
from benchmarks.racing import Race

STRIP = 512


def jax_means(profile, features):
    """Compiled functions for the mean of `profile(squared distance)`, a strip of rows at a time."""
    import jax

    jax.config.update("jax_enable_x64", True)

    def from_products(strip, y):
        return jax.numpy.maximum((strip**2).sum(1, keepdims=True) - 2 * strip @ y.T + (y**2).sum(1), 0)

    def from_differences(strip, y):
        return sum((a[:, None] - b) ** 2 for a, b in zip(strip.T, y.T, strict=True))

    def mean(squared, x, y):
        return jax.lax.map(lambda strip: profile(squared(strip, y)).mean(), x.reshape(-1, STRIP, features)).mean()

    forms = [from_products, from_differences] if features <= 8 else [from_products]
    return {f"JAX {form.__name__.replace('_', ' ')}": jax.jit(partial(mean, form)) for form in forms}


def scikit_learn_mean(bandwidth, x, y):
    from sklearn.metrics.pairwise import rbf_kernel

    strips = x.reshape(-1, STRIP, x.shape[1])
    return sum(rbf_kernel(strip, y, gamma=0.5 / bandwidth**2).mean() for strip in strips) / len(strips)


def biased_mmd(mean, x, y):
    return float(mean(x, x)) - 2 * float(mean(x, y)) + float(mean(y, y))


def race(name, features, rows, precision, rng):
    import jax.numpy as jnp

    h = features**0.5
    kernel, profile = {
        "gaussian": (ds.Gaussian(h), lambda r2: jnp.exp(r2 * (-0.5 / h**2))),
        "laplace": (ds.Laplace(h), lambda r2: jnp.exp(jnp.sqrt(r2) * (-1 / h))),
        "matern": (ds.Matern(h), lambda r2: (1 + jnp.sqrt(r2 * (3 / h**2))) * jnp.exp(-jnp.sqrt(r2 * (3 / h**2)))),
        "inverse-multiquadric": (ds.InverseMultiquadric(h), lambda r2: (1 + r2 * h**-2) ** -0.5),
        "energy": (ds.Energy(), lambda r2: -jnp.sqrt(r2)),
    }[name]
    x, y = rng.normal(size=(2, rows, features)).astype(precision)
    y += 0.2
    means = jax_means(profile, features)
    if name == "gaussian" and features > 100:
        means["scikit-learn"] = partial(scikit_learn_mean, h)
    return Race(
        partial(ds.mmd2, x, y, kernel=kernel, unbiased=False, method="direct", precision=precision),
        {peer: partial(biased_mmd, mean, x, y) for peer, mean in means.items()},
        tolerance=1e-9 if precision == "float64" else 1e-5,
    )


ROWS = {3: 24_576, 32: 16_384, 768: 6_144}
RACES = {
    f"pairwise-gaussian-{features}-{precision}": partial(race, "gaussian", features, rows, precision)
    for features, rows in ROWS.items()
    for precision in ("float64", "float32")
} | {
    f"pairwise-{name}-{features}-float64": partial(race, name, features, 12_288, "float64")
    for name, features in [("laplace", 7), ("matern", 13), ("inverse-multiquadric", 50), ("energy", 129)]
}
