"""Ensemble scores beside scoringrules, properscoring and xskillscore, each on all cores."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import distscore as ds
from benchmarks.racing import Race
from distscore.core.threads import cores


def on_all_cores(score, *arrays):
    with ThreadPoolExecutor(cores()) as pool:
        parts = pool.map(score, *(np.array_split(array, cores()) for array in arrays))
        return np.concatenate(list(parts)).mean(dtype="float64")


def crps(rng, *, members, values=20_000_000, holes=False, weighted=False):
    import properscoring
    import scoringrules

    forecast = rng.standard_normal((values // members, members), dtype="float32")
    observed = rng.standard_normal(len(forecast), dtype="float32")
    weights = rng.random(members) if weighted else None
    if holes:
        forecast[:, 1:][rng.random((len(forecast), members - 1)) < 0.05] = np.nan

    def by_scoringrules(backend, y, x):
        spread = None if weights is None else np.broadcast_to(weights, x.shape)
        return scoringrules.crps_ensemble(y, x, ens_w=spread, backend=backend)

    def by_properscoring(y, x):
        return properscoring.crps_ensemble(y, x, None if weights is None else np.broadcast_to(weights, x.shape))

    peers = {"properscoring": by_properscoring}
    if not holes:  # scoringrules has no way to leave members out
        peers |= {f"scoringrules-{backend}": partial(by_scoringrules, backend) for backend in ("numba", "numpy")}
    peers = {name: partial(on_all_cores, peer, observed, forecast) for name, peer in peers.items()}
    return Race(lambda: ds.crps(forecast, observed, member_weights=weights).mean(), peers, tolerance=1e-4, rounds=2)


def crps_from_zarr(rng):
    import xarray as xr
    import xskillscore

    folder = tempfile.TemporaryDirectory()
    forecast = xr.DataArray(rng.standard_normal((96, 50, 121, 240), "float32"), dims=["time", "member", "lat", "lon"])
    data = xr.Dataset({"forecast": forecast, "observed": forecast[:, 0] / 2})
    data.chunk(time=1).to_zarr(folder.name, consolidated=False)

    def opened(name):
        return xr.open_zarr(folder.name, consolidated=False)[name]

    return Race(
        lambda: ds.crps(opened("forecast"), opened("observed")).mean(),
        {"xskillscore": lambda: xskillscore.crps_ensemble(opened("observed"), opened("forecast"))},
        tolerance=1e-5,
    )


def of_vectors(rng, *, cases, features, members=50, score="energy", weighted=False, holes=False):
    import scoringrules

    forecast = rng.standard_normal((cases, members, features), dtype="float32")
    observed = rng.standard_normal((cases, features), dtype="float32")
    weights = rng.random(members, dtype="float32") if weighted else None
    ours, theirs = {
        "energy": (ds.energy_score, scoringrules.es_ensemble),
        "gaussian": (partial(ds.kernel_score, kernel=ds.Gaussian(1)), scoringrules.gksmv_ensemble),
        "variogram": (ds.variogram_score, scoringrules.vs_ensemble),
    }[score]
    complete = forecast
    if holes:  # the peer is handed the complete members alone
        forecast[:, -1, 0], complete = np.nan, forecast[:, :-1].copy()

    def peer(y, x):
        return theirs(y, x, ens_w=None if weights is None else np.tile(weights, (len(x), 1)), backend="numba")

    peers = {"scoringrules-numba": partial(on_all_cores, peer, observed, complete)}
    return Race(lambda: ours(forecast, observed, member_weights=weights).mean(), peers, tolerance=1e-2, rounds=2)


SIZES = (5, 11, 200, 5000)
VARIANTS = {"": {}, "-nan": {"holes": True}, "-weighted": {"weighted": True}}

RACES = {
    "crps-50": partial(crps, members=50, values=50 * 2**20),
    "crps-zarr": crps_from_zarr,
    **{f"crps-{size}{name}": partial(crps, members=size, **keys) for size in SIZES for name, keys in VARIANTS.items()},
    "energy-4d": partial(of_vectors, cases=20_000, features=4),
    "energy-field": partial(of_vectors, cases=64, features=29_040),
    "energy-field-nan": partial(of_vectors, cases=32, features=29_040, holes=True),
    **{
        f"energy-{size}{name}": partial(of_vectors, cases=max(2, 10**7 // size**2), features=7, members=size, **keys)
        for size in SIZES[:3]
        for name, keys in VARIANTS.items()
    },
    "energy-5000": partial(of_vectors, cases=2, features=7, members=5000),
    "gaussian-score": partial(of_vectors, cases=5000, features=4, score="gaussian"),
    "variogram-score": partial(of_vectors, cases=2000, features=24, score="variogram"),
}
