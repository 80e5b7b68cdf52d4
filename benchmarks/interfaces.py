"""Times the public functions through each interface, on awkward input: python -m benchmarks.interfaces [PATTERN]...

Each case runs on 100 rows, on its usual number and on ten times that, in NumPy. At the usual size it also runs on
xarray, on Dask with lopsided chunks and with 500 tiny ones, and as a job on Zarr where there is one.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import xarray as xr

import distscore as ds
from distscore import elicitation, risk, verification

GAUSSIAN = ds.Gaussian(2.0)
KERNELS = {
    "gaussian": GAUSSIAN,
    "median": ds.Gaussian(),
    "laplace": ds.Laplace(2.0),
    "matern": ds.Matern(2.0, 2.5),
    "multiquadric": ds.InverseMultiquadric(2.0),
    "energy": ds.Energy(),
    "power": ds.Energy(0.7),
    "polynomial": ds.Polynomial(),
    "custom": ds.CustomKernel(lambda x, y: x @ y.T),
}
PAID = {"rule": risk.Spherical(), "utility": risk.CARA(1.3)}


@dataclass(frozen=True)
class Case:
    """`make` gives the arguments for some number of rows, as DataArrays whose first dimension holds the rows."""

    function: Callable
    make: Callable
    usual: int
    job: dict | None = None  # its keys; an input's is the name of an argument


def normal(rng, rows, **sizes):
    return xr.DataArray(rng.normal(size=(rows, *list(sizes.values())[1:])), dims=list(sizes))


def holed(rng, values):
    return values.where(rng.random(values.shape) > 0.01)


def samples(rng, rows, features=7, names="xy"):
    first, second = names
    return {
        first: normal(rng, rows, sample=0, feature=features),
        second: normal(rng, rows * 5 // 7, sample=0, feature=features) + 0.1,
    }


def weighted_samples(rng, rows):
    return samples(rng, rows) | {"x_weights": abs(normal(rng, rows, sample=0))}


def holed_samples(rng, rows):
    return {name: holed(rng, values) for name, values in samples(rng, rows).items()}


def categories(rng, rows):
    return {name: (30 * values).round() for name, values in samples(rng, rows, 1).items()}


def ensembles(rng, rows, **vector):
    return {"forecast": normal(rng, rows, case=0, member=23, **vector), "observed": normal(rng, rows, case=0, **vector)}


def holed_ensembles(rng, rows, **vector):
    return {name: holed(rng, values) for name, values in ensembles(rng, rows, **vector).items()}


def weighted_ensembles(rng, rows, **vector):
    return ensembles(rng, rows, **vector) | {"member_weights": abs(normal(rng, rows, case=0, member=23))}


def probabilities(name, rng, rows):
    return {name: xr.DataArray(rng.uniform(0.2, 0.8, rows), dims="forecaster")}


def lotteries(rng, rows, names=("belief",)):
    return {name: xr.DataArray(rng.dirichlet(np.ones(5), rows), dims=("forecaster", "outcome")) for name in names}


def contest(rng, rows):
    reports = normal(rng, max(2, rows // 50), forecaster=0, sample=50, feature=3)
    return {"reports": reports, "outcomes": normal(rng, 30, sample=0, feature=3)}


def one_set(name, rng, rows):
    return {name: normal(rng, rows, sample=0, feature=3)}


def scored(name, **keys):
    return {"kind": "score", "forecast": "forecast", "observed": "observed", "scores": [name], **keys}


MMD = {"kind": "mmd", "x": "x", "y": "y", "kernel": {"bandwidth": 2.0}}
SAMPLE_SCORE = {"kind": "sample-score", "report": "report", "outcomes": "outcomes", "kernel": {"bandwidth": 2.0}}
DEBIAS = {"kind": "debias", "reports": "reports", "rule": "spherical", "risk_aversion": "gamma(2, scale=0.1)"}
VECTOR = {"vector_dims": ["feature"]}
mmd2, reported = partial(ds.mmd2, kernel=GAUSSIAN), partial(samples, features=3, names=("report", "outcomes"))
vectors = partial(ensembles, feature=5)
CASES = {
    **{f"mmd2-{name}": Case(partial(ds.mmd2, kernel=kernel), samples, 5000) for name, kernel in KERNELS.items()},
    **{f"mmd2-{d}d": Case(mmd2, partial(samples, features=d), 5000, MMD) for d in (1, 2, 37, 301)},
    "mmd2-delta": Case(partial(ds.mmd2, kernel=ds.Delta()), categories, 300_000, MMD | {"kernel": {"name": "delta"}}),
    "mmd2-sorted": Case(partial(ds.mmd2, kernel=ds.Energy()), partial(samples, features=1), 300_000),
    "mmd2-weights": Case(mmd2, weighted_samples, 5000),
    "mmd2-nan": Case(partial(mmd2, nan_policy="omit"), holed_samples, 5000, MMD | {"nan_policy": "omit"}),
    "gram_sums": Case(partial(ds.gram_sums, kernel=GAUSSIAN), samples, 5000),
    "median_distance": Case(ds.median_distance, samples, 5000),
    "mmd_test": Case(partial(ds.mmd_test, kernel=GAUSSIAN), samples, 5000, MMD | {"permutations": 999}),
    "mmd_test-ladder": Case(ds.mmd_test, samples, 5000),
    "witness": Case(lambda x, y: ds.witness(x, y, at=y, kernel=GAUSSIAN), samples, 5000),
    "mmd_matrix": Case(lambda x, y: ds.mmd_matrix(x, by=np.arange(len(x)) % 11, kernel=GAUSSIAN), samples, 5000),
    "kid": Case(ds.kid, partial(samples, features=65), 5000),
    "cmmd": Case(ds.cmmd, partial(samples, features=65), 5000),
    "approximate-features": Case(partial(ds.approximate_mmd2, kernel=GAUSSIAN), samples, 20_000),
    "approximate-pairs": Case(partial(ds.approximate_mmd2, kernel=ds.Energy()), samples, 20_000),
    "crps": Case(ds.crps, ensembles, 200_000, scored("crps")),
    "crps-nan": Case(ds.crps, holed_ensembles, 200_000, scored("crps")),
    "crps-weights": Case(ds.crps, weighted_ensembles, 200_000),
    "crps-threshold": Case(partial(ds.crps, threshold_weight=(0.5, None)), ensembles, 200_000),
    "crps-outcome": Case(partial(ds.crps, outcome_weight=(0.5, None)), ensembles, 200_000),
    "brier_score": Case(partial(verification.brier_score, thresholds=[0, 1]), ensembles, 200_000),
    "diagnose": Case(verification.diagnose, ensembles, 200_000, scored("rank-histogram")),
    "energy_score": Case(ds.energy_score, vectors, 30_000, scored("energy", **VECTOR)),
    "energy_score-nan": Case(ds.energy_score, partial(holed_ensembles, feature=5), 30_000),
    "energy_score-weights": Case(ds.energy_score, partial(weighted_ensembles, feature=5), 30_000),
    "energy_score-301d": Case(ds.energy_score, partial(ensembles, feature=301), 1000),
    **{
        f"kernel_score-{name}": Case(partial(ds.kernel_score, kernel=KERNELS[name]), vectors, rows)
        for name, rows in {"matern": 30_000, "power": 30_000, "polynomial": 2000, "custom": 500}.items()
    },
    "variogram_score": Case(ds.variogram_score, vectors, 30_000, scored("variogram", **VECTOR)),
    "diebold_mariano": Case(lambda x, y: verification.diebold_mariano(x[:, 0]), samples, 5000),
    "bootstrap_interval": Case(lambda x, y: verification.bootstrap_interval(x[:, 0]), samples, 5000),
    "sample_score": Case(partial(ds.sample_score, kernel=GAUSSIAN), reported, 5000, SAMPLE_SCORE),
    "stochastic_score": Case(partial(elicitation.stochastic_score, kernel=GAUSSIAN), reported, 5000),
    "binned_score": Case(partial(elicitation.binned_score, bins=7, limits=(-3, 3)), reported, 300_000),
    "density_score": Case(partial(elicitation.density_score, bandwidth=0.5), reported, 5000),
    "density_score-log": Case(partial(elicitation.density_score, bandwidth=0.5, rule="logarithmic"), reported, 5000),
    "settle_wagers": Case(partial(elicitation.settle_wagers, wagers=1, kernel=GAUSSIAN), contest, 50_000),
    "settle_market": Case(partial(elicitation.settle_market, opening=np.eye(3), kernel=GAUSSIAN), contest, 50_000),
    "escrow": Case(lambda x, y: elicitation.escrow(x, y, kernel=GAUSSIAN), samples, 5000),
    "worst_case_loss": Case(partial(elicitation.worst_case_loss, kernel=GAUSSIAN), partial(one_set, "opening"), 5000),
    "draw": Case(elicitation.draw, partial(one_set, "report"), 50_000),
    "best_report": Case(partial(elicitation.best_report, size=30, kernel=GAUSSIAN), partial(one_set, "belief"), 5000),
    "calibrate_fee": Case(partial(elicitation.calibrate_fee, size=30, kernel=GAUSSIAN), partial(one_set, "pilot"), 500),
    "optimal_report": Case(partial(risk.optimal_report, **PAID), partial(probabilities, "belief"), 500_000),
    "optimal_report-5": Case(partial(risk.optimal_report, **PAID, outcome_dim=1), lotteries, 20_000),
    "implied_belief": Case(partial(risk.implied_belief, **PAID), partial(probabilities, "report"), 500_000),
    "payoff": Case(partial(risk.payoff, rule=PAID["rule"]), partial(probabilities, "report"), 500_000),
    "coarsening": Case(partial(risk.coarsening, events=[[0, 1], [2, 3, 4]], **PAID), lotteries, 20_000),
    "violates_dominance": Case(
        partial(risk.violates_dominance, prizes=range(5), **PAID), partial(lotteries, names=("first", "second")), 20_000
    ),
    "mean_belief": Case(
        partial(risk.mean_belief, rule=PAID["rule"], risk_aversion=DEBIAS["risk_aversion"]),
        partial(probabilities, "reports"),
        500_000,
        DEBIAS,
    ),
}


def milliseconds(call):
    """The best of as many calls as fit in a third of a second. A quick one is first warmed up."""
    times = []
    while sum(times) < 0.33 or (len(times) == 1 and times[0] < 3):
        start = time.perf_counter()
        dask.compute(call())
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def lopsided(values):
    rows = len(values)
    return da.from_array(values.values, ((1, rows // 50, rows - rows // 50 - 1), *values.shape[1:-1], 3)[: values.ndim])


def crumbled(values):
    return da.from_array(values.values, (max(1, len(values) // 500), *values.shape[1:]))


def job_of(keys, arguments, folder):
    for name, values in arguments.items():
        values.to_dataset(name="values").to_zarr(folder / name, mode="w", consolidated=False)
    job = keys | {name: {"path": str(folder / name)} for name in arguments}
    return partial(ds.run, job, output=folder / "out", overwrite=True)


def timings(case, folder):
    def called(arguments, convert):
        return partial(case.function, **{name: convert(values) for name, values in arguments.items()})

    rng = np.random.default_rng(0)
    for rows in (100, case.usual, 10 * case.usual):
        yield milliseconds(called(case.make(rng, rows), np.asarray))
    usual = case.make(rng, case.usual)
    for convert in (xr.DataArray, lopsided, crumbled):
        yield milliseconds(called(usual, convert))
    if case.job:
        yield milliseconds(job_of(case.job, usual, folder))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    titles = ("usual rows", "100 rows", "usual", "10 times", "xarray", "lopsided", "crumbled", "job")
    print(f"{'milliseconds':24}", *(f"{title:>10}" for title in titles))
    for name, case in CASES.items():
        if any(fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
            with tempfile.TemporaryDirectory() as scratch:
                cells = (f"{value:10,.{int(value < 100)}f}" for value in timings(case, Path(scratch)))
                print(f"{name:24} {case.usual:10,}", *cells, flush=True)
