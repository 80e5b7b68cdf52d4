"""Dense float64 versions of the formulas. They share no code with the package."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

import distscore as ds

KERNELS = [
    ds.Gaussian(1.3),
    ds.Laplace(2.0),
    ds.Matern(1.7, 1.5),
    ds.Matern(1.7, 2.5),
    ds.InverseMultiquadric(0.8),
    ds.Energy(),
    ds.Energy(0.5),
    ds.Polynomial(),
]


def rows(data):
    data = np.asarray(data, float)
    return data.reshape(len(data), -1)


def gram(kernel, x, y):
    x, y = rows(x), rows(y)
    r = cdist(x, y)
    match kernel:
        case ds.Gaussian(h):
            return np.exp(-(r**2) / (2 * h**2))
        case ds.Laplace(h):
            return np.exp(-r / h)
        case ds.Matern(h, nu):
            s = np.sqrt(2 * nu) * r / h
            return (1 + s + (nu == 2.5) * s**2 / 3) * np.exp(-s)
        case ds.InverseMultiquadric(h):
            return (1 + r**2 / h**2) ** -0.5
        case ds.Energy(exponent):
            return -(r**exponent)
        case ds.Polynomial(degree, scale, offset):
            return ((scale or 1 / x.shape[1]) * x @ y.T + offset) ** degree


def mean_gram(kernel, x, y, x_weights=None, y_weights=None, diagonal=True):
    weights = np.outer(*(np.ones(len(z)) if w is None else w for z, w in ((x, x_weights), (y, y_weights))))
    if not diagonal:
        np.fill_diagonal(weights, 0)
    return np.average(gram(kernel, x, y), weights=weights)


def mmd2(kernel, x, y, unbiased=True, x_weights=None, y_weights=None):
    within = (mean_gram(kernel, z, z, w, w, not unbiased) for z, w in ((x, x_weights), (y, y_weights)))
    return sum(within) - 2 * mean_gram(kernel, x, y, x_weights, y_weights)


def sample_score(kernel, report, outcomes, fee=0.0):
    return mean_gram(kernel, report, outcomes) - mean_gram(kernel, report, report) / 2 - fee * len(report)


def median_distance(*sides):
    return np.median(pdist(np.concatenate([rows(side) for side in sides])))
