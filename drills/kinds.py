"""A small job of every kind, with enough units to be stopped half-way."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import distscore as ds


def stored(path, values, dims, chunks=None):
    dataset = xr.Dataset({"data": (dims, values)})
    dataset.to_zarr(path, consolidated=False, encoding={"data": {"chunks": chunks or values.shape}})
    return {"path": str(path)}


def samples(path, rng, rows):
    return stored(path, rng.normal(size=(rows, 4)), ("sample", "feature"))


def mmd(folder, rng):
    return {"kind": "mmd", "x": samples(folder / "x.zarr", rng, 5000), "y": samples(folder / "y.zarr", rng, 4000)}


def sample_score(folder, rng):
    reports = stored(folder / "report.zarr", rng.normal(size=(3, 3000, 4)), ("forecaster", "sample", "feature"))
    outcomes = samples(folder / "outcomes.zarr", rng, 4000)
    return {"kind": "sample-score", "report": reports, "outcomes": outcomes, "kernel": {"bandwidth": 2.0}}


def score(folder, rng):
    forecast = rng.standard_normal((24, 50, 10_000), "float32")
    return {
        "kind": "score",
        "forecast": stored(folder / "forecast.zarr", forecast, ("day", "member", "place"), (2, 50, 10_000)),
        "observed": stored(folder / "observed.zarr", forecast[:, 0] + 1, ("day", "place")),
        "by": ["day"],
    }


def score_table(folder, rng):
    """Each file has one member of every case, so all the rows are shuffled."""
    (folder / "table").mkdir()
    cases = np.arange(80_000)
    for member in range(12):
        rows = {"day": cases // 400, "place": cases % 400, "member": member, "value": rng.normal(size=len(cases))}
        pd.DataFrame({**rows, "observed": cases % 3}).to_parquet(folder / f"table/{member}.parquet")
    return {"kind": "score", "forecast": {"path": str(folder / "table")}, "by": ["day"], "per_case": True}


def debias(folder, rng):
    reports = rng.integers(20, 80, (4, 2**20), "uint8")
    source = stored(folder / "reports.zarr", reports, ("question", "person")) | {"by": "question", "units": "percent"}
    return {"kind": "debias", "reports": source, "rule": "quadratic", "risk_aversion": "gamma(2, scale=0.1)"}


def sweep(folder, rng):
    population = {"beliefs": "beta(2, 3)", "risk_aversion": [0.5, 1.0, 2.0], "forecasters": [20, 40, 60, 80]}
    return {"kind": "sweep", "rule": "quadratic", "replications": 200, **population}


def convergence(folder, rng):
    return {"kind": "sweep", "experiment": "convergence", "mixtures": 8, "instances": 5, "samples": 100, "sizes": 4}


def incentives(folder, rng):
    return {"kind": "sweep", "experiment": "incentives", "truths": 8, "beliefs": 8, "samples": 30, "outcomes": 60}


KINDS = {
    job.__name__.replace("_", "-"): job
    for job in (mmd, sample_score, score, score_table, debias, sweep, convergence, incentives)
}


@dataclass(frozen=True)
class Case:
    """A job, and the result of running it undisturbed."""

    kind: str
    job: dict
    inputs: Path
    expected: xr.Dataset

    @classmethod
    def of(cls, kind, folder):
        inputs = folder / "inputs"
        inputs.mkdir(parents=True)
        job = KINDS[kind](inputs, np.random.default_rng(0))
        return cls(kind, job, inputs, ds.run(job, output=folder / "expected.zarr", scheduler="synchronous"))

    @property
    def units(self):
        return self.expected.attrs["units"]

    def reading_from(self, place):
        """The job, with its inputs at a copy of their folder."""

        def moved(value):
            if isinstance(value, dict):
                return {key: moved(inner) for key, inner in value.items()}
            return value.replace(str(self.inputs), str(place)) if isinstance(value, str) else value

        return moved(self.job)
