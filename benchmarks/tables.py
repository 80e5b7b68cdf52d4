"""Whole `score` jobs on tables.

python -m benchmarks 'table-*'      races against polars, and against a loop over many small files
python -m benchmarks.tables         the command's time and memory on tables of awkward shapes
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import distscore as ds
from benchmarks.racing import Race, measured

CASE = ["model", "start", "lead", "site"]
SITES, LEADS = 40, 5


def long_table(rng, rows, members, models=4):
    """Each case's rows lie together, and hold its observation."""
    shape = (models, rows // (models * SITES * LEADS * members), LEADS, SITES, members)
    model, start, lead, site, member = np.indices(shape, np.int32).reshape(len(shape), -1)
    return pl.DataFrame(
        {
            "model": pl.Series([f"model {number}" for number in range(models)]).gather(model),
            "start": np.datetime64("2000-01-01") + start.astype("m8[D]"),
            "lead": lead,
            "site": pl.Series([f"site {number}" for number in range(SITES)]).gather(site),
            "member": member,
            "value": rng.normal(size=len(member)).round(5),
            "observed": rng.normal(size=shape[1:4]).round(5)[start, lead, site],
        }
    )


def wide_table(rng, rows, members):
    values = pl.from_numpy(rng.normal(size=(rows, members)).round(5), [f"m{number}" for number in range(members)])
    return values.with_columns(case=np.arange(rows), observed=rng.normal(size=rows).round(5))


def write(table, path):
    table.write_csv(path) if path.suffix == ".csv" else table.write_parquet(path)
    return path


def scan(path):
    return pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)


def polars_crps(path, case, engine):
    x, y, n = pl.col("value"), pl.col("observed"), pl.len()
    crps = (x - y).abs().mean() - (x.sort() * (2 * pl.int_range(n) - n + 1)).sum() / n**2
    return scan(path).group_by(case).agg(crps=crps).select(pl.col("crps").mean()).collect(engine=engine).item()


def polars_and_numpy_crps(path, members):
    """For a user who knows that the rows are in order and the ensembles whole. It checks nothing."""
    table = scan(path).select("value", "observed").collect()
    return numpy_crps(table["value"].to_numpy().reshape(-1, members), table["observed"].to_numpy()[::members])


def numpy_crps(values, observed):
    members = values.shape[1]
    spread = np.sort(values) @ (2 * np.arange(members) - members + 1.0) / members**2
    return np.abs(values - observed[:, None]).mean() - spread.mean()


def job(path, scratch):
    keys = {"kind": "score", "forecast": {"path": str(path)}}
    return ds.run(keys, output=f"{scratch.name}/out.zarr", overwrite=True).crps.mean()


def long_race(rng, suffix, rows=10**7, members=50, is_shuffled=False):
    scratch, table = tempfile.TemporaryDirectory(), long_table(rng, rows, members)
    path = write(table[rng.permutation(len(table))] if is_shuffled else table, Path(scratch.name, f"long{suffix}"))
    peers = {f"polars, {engine}": partial(polars_crps, path, CASE, engine) for engine in ("in-memory", "streaming")}
    return Race(partial(job, path, scratch), peers)


def unchecked_race(rng, members=50):
    scratch = tempfile.TemporaryDirectory()
    path = write(long_table(rng, 10**7, members), Path(scratch.name, "long.parquet"))
    return Race(partial(job, path, scratch), {"two columns, reshaped": partial(polars_and_numpy_crps, path, members)})


def wide_race(rng, suffix):
    scratch = tempfile.TemporaryDirectory()
    path = write(wide_table(rng, 400_000, 50), Path(scratch.name, f"wide{suffix}"))

    def peer():
        table = scan(path).collect()
        return numpy_crps(table.drop("case", "observed").to_numpy(order="c"), table["observed"].to_numpy())

    return Race(partial(job, path, scratch), {"polars and NumPy": peer})


def many_files_race(rng, files=1000, members=5):
    scratch = tempfile.TemporaryDirectory()
    table = long_table(rng, files * SITES * LEADS * members, members, models=1)
    for number, rows in enumerate(table.partition_by("start")):
        write(rows, Path(scratch.name, f"run{number:04}.csv"))

    def loop():
        rows = pd.concat(map(pd.read_csv, sorted(Path(scratch.name).glob("*.csv"))))
        return numpy_crps(rows.value.to_numpy().reshape(-1, members), rows.observed.to_numpy()[::members])

    return Race(partial(job, f"{scratch.name}/*.csv", scratch), {"pandas loop": loop})


RACES = {
    "table-long-parquet": partial(long_race, suffix=".parquet"),
    "table-long-csv": partial(long_race, suffix=".csv"),
    "table-small-ensembles": partial(long_race, suffix=".parquet", members=5),
    "table-shuffled": partial(long_race, suffix=".parquet", is_shuffled=True),
    "table-unchecked-peer": unchecked_race,
    "table-wide-parquet": partial(wide_race, suffix=".parquet"),
    "table-wide-csv": partial(wide_race, suffix=".csv"),
    "table-many-files": many_files_race,
}


def main():
    rng = np.random.default_rng(0)
    shapes = {
        "50 rows of 5,000 members, as CSV": (partial(wide_table, rng, 50, 5000), ".csv", [[]]),
        "50 rows of 20,000 columns, as CSV": (partial(wide_table, rng, 50, 19_998), ".csv", [[]]),
        "20,000 rows of 1,000 members": (partial(wide_table, rng, 20_000, 1000), ".parquet", [[], ["--workers", 64]]),
        "50 million long rows": (partial(long_table, rng, 5 * 10**7, 50), ".parquet", [[], ["--workers", 64]]),
        "6 million cases of 5 members": (partial(wide_table, rng, 6 * 10**6, 5), ".parquet", [[], ["--per-case"]]),
    }
    for title, (make, suffix, options) in shapes.items():
        with tempfile.TemporaryDirectory() as folder:
            path = write(make(), Path(folder, f"table{suffix}"))
            for own in options:
                runs = [measured("score", path, "-o", f"{folder}/out", "--overwrite", *own) for _ in range(3)]
                seconds, megabytes = min(runs)
                print(f"{' '.join(map(str, [title, *own]))}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
