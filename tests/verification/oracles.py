"""The scores of one case, in dense NumPy."""

import numpy as np


def distances(a, b):
    return np.sqrt(((a[:, None] - b[None]) ** 2).sum(-1))


def energy_kernel(a, b):
    return -distances(a, b)


def complete(x, y, weights=None):
    x, y = np.asarray(x, float).reshape(len(x), -1), np.asarray(y, float).reshape(-1)
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    kept = ~np.isnan(y) & ~np.isnan(x).all(0)
    present = ~np.isnan(x[:, kept]).any(1) & (weights > 0)
    return x[present][:, kept], y[kept], weights[present], kept


def kernel_score(x, y, kernel=energy_kernel, weights=None, fair=False):
    x, y, weights, _ = complete(x, y, weights)
    if not x.size or (fair and len(x) < 2):
        return np.nan
    pairs = np.outer(weights, weights) * (1 - fair * np.eye(len(x)))
    between = np.average(kernel(x, y[None])[:, 0], weights=weights)
    return kernel(y[None], y[None])[0, 0] / 2 - between + np.average(kernel(x, x), weights=pairs) / 2


def variogram_score(x, y, order=0.5, pair_weights=None, weights=None, fair=False):
    kept = complete(x, y)[3]
    pair_weights = 1 if pair_weights is None else pair_weights[kept][:, kept]

    def kernel(a, b):
        a, b = (np.abs(rows[:, :, None] - rows[:, None]) ** order for rows in (a, b))
        return -(pair_weights * (a[:, None] - b[None]) ** 2).sum((2, 3))

    return kernel_score(x, y, kernel, weights, fair)


def each(score, forecast, observed, weights=None, **options):
    weights = [None] * len(forecast) if weights is None else weights
    return np.array(
        [score(*case[:2], weights=case[2], **options) for case in zip(forecast, observed, weights, strict=True)]
    )


def crps(forecast, observed, fair=False):
    """Of xarray objects that are already aligned."""
    members = forecast.count("member")
    pairs = abs(forecast.astype(float) - forecast.rename(member="other")).sum(["member", "other"])
    return abs(forecast.astype(float) - observed).mean("member") - pairs / (2 * members * (members - fair))
