"""How jobs scale on a cluster: with workers, with units, and, by projection, with thousands of cores.

python -m benchmarks.scaling [speed-up] [commands] [many-units] [projection]
"""

import subprocess
import sys
import tempfile
import time
from math import prod
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import zarr

import distscore as ds
from benchmarks.racing import seconds
from distscore.core.arrays import length
from distscore.core.blocks import Blocks
from distscore.job import prepare, specified
from drills.rig import DISTSCORE, Rig, wait_until

STORE_BYTES_PER_SECOND = 100e9  # assumed for the projection, from all workers together


def hollow(path, sizes, chunks, dtype="float32"):
    """A store with no chunks, which reads as ones. It gives the units of real data of its shape."""
    options = {"dtype": dtype, "fill_value": 1, "dimension_names": list(sizes), "overwrite": True}
    zarr.create_array(path, shape=tuple(sizes.values()), chunks=chunks, **options)
    return {"path": str(path), "missing_chunks": "fill"}


def mmd(folder, rows):
    x, y = (hollow(folder / name, {"sample": rows, "feature": 32}, (100_000, 32)) for name in "xy")
    return {"kind": "mmd", "x": x, "y": y, "kernel": {"bandwidth": 5.6}, "method": "direct"}


def sample_score(folder, rows):
    sizes = {"forecaster": 100, "sample": rows // 100, "feature": 32}
    report, outcomes = hollow(folder / "report", sizes, (1, 100_000, 32)), mmd(folder, rows)["y"]
    return {"kind": "sample-score", "report": report, "outcomes": outcomes, "kernel": {"bandwidth": 5.6}}


def score(folder, days):
    grid = {"y": 721, "x": 1440}
    forecast = hollow(folder / "forecast", {"day": days, "member": 50, **grid}, (1, 50, 91, 1440))
    observed = hollow(folder / "observed", {"day": days, **grid}, (1, 721, 1440))
    return {"kind": "score", "forecast": forecast, "observed": observed}


def debias(folder, reports):
    stored = hollow(folder / "reports", {"report": reports}, (2**22,)) | {"units": "percent"}
    return {"kind": "debias", "reports": stored, "rule": "quadratic", "risk_aversion": "gamma(2, scale=0.1)"}


def sweep(folder, replications):
    population = {"beliefs": "beta(2, 3)", "risk_aversion": [0.5, 1.0, 2.0], "forecasters": 100_000}
    return {"kind": "sweep", "rule": "quadratic", "replications": replications, **population}


def convergence(folder, mixtures):
    return {"kind": "sweep", "experiment": "convergence", "mixtures": mixtures, "instances": max(5, mixtures // 4)}


def incentives(folder, truths):
    return {"kind": "sweep", "experiment": "incentives", "truths": truths, "beliefs": max(5, truths // 4)}


SIZES = {  # the size that is run, and those that are projected
    mmd: (30_000, 2 * 10**7),
    sample_score: (40_000, 2 * 10**7),
    score: (12, 30_000, 300_000),
    debias: (10**8, 10**12),
    sweep: (500, 10**8),
    convergence: (40, 40_000),
    incentives: (40, 40_000),
}


def tiny_units(count):
    sizes = {"features": 1, "instances": 1, "samples": 20, "sizes": 2}
    return {"kind": "sweep", "experiment": "convergence", "mixtures": count, **sizes}


def start(rig, workers):
    for service in (rig.scheduler, *rig.workers[:workers]):
        service.revive()
    log = rig.folder / "scheduler.log"

    def present():
        return log.read_text().count("Register worker") - log.read_text().count("Remove worker")

    wait_until(lambda: present() == workers, "the workers are there")


def timed_run(rig, job):
    return seconds(lambda: ds.run(job, output=rig.new_folder() / "out", cluster=rig.profile).attrs["units"])


def speed_up(rig):
    """The scheduler and the driver share the machine with the workers."""
    x, y = np.random.default_rng(0).normal(size=(2, 100_000, 32))
    job = {"kind": "mmd", "kernel": {"bandwidth": 5.6}}
    for name, values in {"x": x, "y": y}.items():
        zarr.create_array(rig.folder / f"{name}.zarr", data=values, chunks=(10_000, 32))
        job[name] = {"path": str(rig.folder / f"{name}.zarr")}
    ratios = []
    for _ in range(5):  # in turns, so that the machine's drift hits both
        times = []
        for workers in (1, 2):
            start(rig, workers)
            timed_run(rig, mmd(rig.folder, 8000))  # so that each worker has loaded the compiled loops
            times.append(timed_run(rig, job))
        rig.workers[1].kill()
        ratios.append(times[0] / times[1])
        print(f"one worker {times[0]:.1f} s, two {times[1]:.1f} s: {ratios[-1]:.2f}x", flush=True)
    print(f"speed-up: {median(ratios):.2f}x")


def command_seconds(*arguments):
    return seconds(
        lambda: subprocess.run([*DISTSCORE, *map(str, arguments)], check=True, capture_output=True).returncode
    )


def commands(rig):
    """`submit` and `status` of a job of 100,000 units, which waits for workers so that the machine is idle."""
    start(rig, 0)
    rig.s3.upload(rig.new_folder(), "s3://drills")
    job = rig.toml_file(tiny_units(100_000))
    for place, output in {"disk": rig.folder / "out", "S3": "s3://drills/out"}.items():
        submit = command_seconds("submit", job, "-o", output, "--cluster", rig.profile)
        wait_until(lambda output=output: ds.status(output).workers == 0, "the driver has joined the cluster")
        answers = ", ".join(f"{command_seconds('status', output):.2f} s" for _ in range(3))
        print(f"{place}: submit {submit:.1f} s, status {answers}, then {ds.cancel(output).state}")


def many_units(rig):
    """100,000 units of under a millisecond each, with checkpoints and result on S3."""
    start(rig, 2)
    rig.s3.upload(rig.new_folder(), "s3://drills")
    output, started, peak = "s3://drills/many.zarr", time.perf_counter(), 0
    ds.submit(tiny_units(100_000), output=output, cluster=rig.profile)
    while (status := ds.status(output)).is_active:
        peak = max(peak, peak_bytes(status.pid))
        time.sleep(0.5)
    print(f"{status.state}: {status.units_done:,} units in {time.perf_counter() - started:.0f} s")
    print(f"driver: {peak / 1e6:.0f} MB at most")


def peak_bytes(pid):
    try:
        return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])
    except (OSError, IndexError):  # it has just ended
        return 0


def cost_per_unit(rig, job):
    """Processor seconds of the scheduler and of the driver, with the job's fixed costs spread over its units."""
    processes = [psutil.Process(rig.scheduler.process.pid), psutil.Process()]
    for _ in range(2):  # the first run imports and compiles
        before = [sum(process.cpu_times()[:2]) for process in processes]
        units = ds.run(job, output=rig.new_folder() / "out", cluster=rig.profile).attrs["units"]
    return [(sum(process.cpu_times()[:2]) - then) / units for process, then in zip(processes, before, strict=True)]


def projection(rig):
    """Cores stop helping when the driver cannot feed them, the store cannot, or there is no unit left for them."""
    start(rig, 2)
    print("kind | units | s a unit | MB a unit | scheduler ms | driver ms | cores they feed | the store feeds | limit")
    for kind, (run, *projected) in SIZES.items():
        scheduler, driver = cost_per_unit(rig, kind(rig.new_folder(), run))
        for size in projected:
            print(
                f"{kind.__name__} | {limits(prepare(specified(kind(rig.new_folder(), size))).plan, scheduler, driver)}"
            )


def limits(plan, scheduler, driver):
    longest = max(plan.rounds(), key=lambda stages: sum(stage.seconds for stage in stages))
    units = sum(stage.units for stage in longest)
    unit_seconds = sum(stage.seconds for stage in longest) / units
    unit_bytes = sum(stage.units * bytes_read(plan, stage) for stage in longest) / units
    fed = [unit_seconds / (scheduler + driver), unit_seconds * STORE_BYTES_PER_SECOND / (unit_bytes or 1e-99)]
    costs = f"{unit_seconds:.3g} | {unit_bytes / 1e6:.0f} | {1e3 * scheduler:.1f} | {1e3 * driver:.1f}"
    store = f"{fed[1]:,.0f}" if unit_bytes else "any"
    return f"{units:,} | {costs} | {fed[0]:,.0f} | {store} | {min(*fed, units):,.0f}"


def bytes_read(plan, stage):
    """By the first unit, in whole blocks, with no help from compression or from a worker's cache."""
    sizes = {}
    for name, box in stage.reads(0):
        source = plan.inputs[name]
        for read in map(source.grid.box, source.grid.touched_by(box)) if isinstance(source, Blocks) else [box]:
            sizes[name, str(read)] = source.dtype.itemsize * prod(map(length, read))
    return sum(sizes.values())


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (speed_up, commands, many_units, projection)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, Rig.at(Path(scratch), meddles=False) as rig:
            parts[name](rig)
