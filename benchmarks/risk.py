"""Risk-averse reports and simulations, beside vectorised SciPy.

As a script it times every built-in rule and utility, each interface and a billion forecasters, and checks coverage:
python -m benchmarks.risk [billion] [pairs] [coverage]
"""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats
from scipy.optimize.elementwise import find_root

import distscore as ds
from benchmarks.racing import Race, measured
from distscore.core.threads import on_all_cores
from distscore.jobfile import load

risk = ds.risk
JOBS = Path(__file__).parents[1] / "jobs"
BELIEFS, AVERSION = stats.beta(1.5, 4), stats.gamma(2, scale=1.5)
FORECASTERS, REPLICATIONS, AT_ONCE = 100, 40_000, 50_000
PAIRS = [
    *((rule(), risk.CARA) for rule in (risk.Spherical, risk.Logarithmic, risk.Quadratic, risk.Brier, risk.Linear)),
    *((rule, risk.CRRA) for rule in (risk.Spherical(), risk.Quadratic(shift=2), risk.Brier(shift=2), risk.Linear())),
    (risk.Logarithmic(shift=3, limits=(0.1, 0.9)), risk.CRRA),
]


def simulated(rule=PAIRS[0][0], utility=risk.CARA, method="plug-in"):
    sizes = {"forecasters": FORECASTERS, "replications": REPLICATIONS}
    return risk.simulate(
        beliefs=BELIEFS, risk_aversion=AVERSION, rule=rule, utility=utility, method=method, **sizes
    ).mean()


def scipy_implied_belief(report, coefficient):
    """The belief behind a report, under the spherical rule and CARA."""
    lead = (2 * report - 1) / np.sqrt(report**2 + (1 - report) ** 2)
    return special.expit(special.logit(report) + coefficient * lead)


def scipy_reports(beliefs, coefficients):
    return find_root(
        lambda report, belief, a: scipy_implied_belief(report, a) - belief, (0.0, 1.0), args=(beliefs, coefficients)
    ).x


def scipy_simulation():
    reports = np.linspace(0, 1, 2001)
    plug_in = scipy_implied_belief(reports[:, None], AVERSION.ppf((np.arange(200) + 0.5) / 200)).mean(axis=1)

    def mean(seed):
        rng = np.random.default_rng(seed)
        drawn = scipy_reports(*(distribution.rvs(AT_ONCE, random_state=rng) for distribution in (BELIEFS, AVERSION)))
        return np.interp(drawn, reports, plug_in).mean()

    return np.mean(list(on_all_cores(mean, range(FORECASTERS * REPLICATIONS // AT_ONCE))))


def reports_race(rng):
    beliefs, coefficients = rng.random((40, AT_ONCE)), rng.gamma(2, 1.5, (40, AT_ONCE))
    return Race(
        lambda: risk.optimal_report(beliefs, rule=risk.Spherical(), utility=risk.CARA(coefficients)).mean(),
        {
            "SciPy": lambda: np.mean(
                list(on_all_cores(lambda at: scipy_reports(beliefs[at], coefficients[at]), range(40)))
            )
        },
    )


RACES = {
    "risk-simulate": lambda rng: Race(simulated, {"SciPy": scipy_simulation}, tolerance=1e-3),
    "risk-reports": reports_race,
}


def print_times(title, call, repeat=3):
    call()
    times = 1e3 * np.array(timeit.repeat(call, number=1, repeat=repeat))
    print(f"{title}: {times.min():.3g} to {times.max():.3g} ms", flush=True)


def pairs():
    for rule, utility in PAIRS:
        print_times(f"{rule}, {utility.__name__}", partial(simulated, rule, utility), repeat=5)
    print_times("The first, calibrated", partial(simulated, method="calibrated"), repeat=5)


def coverage():
    """Of the default interval, in the settings of the paper's figures, and with freshly measured risk aversion."""
    right = {"figure-2": [], "figure-3": ["assumed_risk_aversion=gamma(2, scale=1.5)"]}
    for name, settings in right.items():
        for forecasters, replications in [(100, 100_000), (100_000, 4000)]:
            sizes = [f"forecasters={forecasters}", f"replications={replications}", "method=calibrated"]
            with tempfile.TemporaryDirectory() as folder:
                result = ds.run(load(JOBS / f"risk-{name}.toml", settings + sizes), output=f"{folder}/out.zarr")
            print(f"{name}, N = {forecasters:,}: {result.coverage:.4f} ± {result.coverage_se:.4f}", flush=True)
    rng, rule = np.random.default_rng(0), risk.Spherical()
    for people in (20, 200):
        covered = 0
        for _ in range(1000):
            utility = risk.CARA(AVERSION.rvs(10_000, random_state=rng))
            reports = risk.optimal_report(BELIEFS.rvs(10_000, random_state=rng), rule=rule, utility=utility)
            found = risk.mean_belief(reports, rule=rule, risk_aversion=AVERSION.rvs(people, random_state=rng))
            covered += bool(found.lower <= BELIEFS.mean() <= found.upper)
        print(f"figure-3, N = 10,000, {people} measured values: {covered / 1000:.3f}", flush=True)


def billion():
    """Run this before the others: a child process inherits its parent's peak memory."""
    job = JOBS / "risk-consistency.toml"
    for forecasters in (100, 10**8):
        with tempfile.TemporaryDirectory() as folder:
            sizes = ["--set", f"forecasters={forecasters}", "--set", f"replications={10**9 // forecasters}"]
            seconds, megabytes = measured("run", job, "-o", f"{folder}/out.zarr", *sizes)
            print(f"1e9 forecasters in populations of {forecasters:,}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (billion, pairs, coverage)}
    for name in sys.argv[1:] or parts:
        parts[name]()
