import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import distscore as ds
from distscore.job import prepare
from distscore.jobfile import load
from distscore.risk import CARA, CRRA, Quadratic, Spherical, simulate
from distscore.risk.simulation.normals_loop import standard_normals
from tests.contract import JobContract, assert_same_bits
from tests.risk.oracles import EXPONENTIAL, GAMMA, LOGNORMAL

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def job(tmp_path):
    return {
        "kind": "sweep",
        "output": str(tmp_path / "sweep.zarr"),
        "rule": "spherical",
        "beliefs": "beta(1.5, 4)",
        "risk_aversion": "gamma(2, scale=1.5)",
        "forecasters": [5, 300],
        "replications": 5000,
        "method": ["calibrated", "plug-in", "naive"],
        "keep_replications": True,
    }


class TestSweepJob(JobContract):
    pass


def example(name, tmp_path, *settings):
    return ds.run(load(JOBS / f"risk-{name}.toml", settings), output=tmp_path / "example.zarr")


def test_statistics_are_those_of_the_replications(job):
    result = ds.run(job)
    errors = result.estimates - 3 / 11
    np.testing.assert_allclose(result.bias, errors.mean("replication"), atol=1e-14)
    np.testing.assert_allclose(result.sd, errors.std("replication", ddof=1))
    np.testing.assert_allclose(result.bias_se, result.sd / np.sqrt(5000))
    np.testing.assert_allclose(result.rmse, np.sqrt((errors**2).mean("replication")))
    np.testing.assert_allclose(result.coverage_se, np.sqrt(result.coverage * (1 - result.coverage) / 4999), atol=1e-12)
    assert (result.histogram.sum("bin") == 5000).all()
    np.testing.assert_allclose(
        (result.histogram * result.bin_centre).sum("bin") / 5000, result.mean_estimate, atol=5e-4
    )
    alone = simulate(**GAMMA, forecasters=300, replications=1000, method="plug-in")
    np.testing.assert_allclose(result.estimates.sel(forecasters=300, estimator="plug-in")[:1000], alone, atol=1e-12)


def test_extra_cells_change_nothing(job, tmp_path):
    more = {
        "forecasters": [*range(7, 19), 300],
        "assumed_risk_aversion": [1, job["risk_aversion"]],
        "replications": 3000,
    }
    large = ds.run(job | more, output=tmp_path / "large.zarr")
    small = ds.run(job | {"forecasters": 300, "method": "plug-in", "replications": 3000})
    picked = large.sel(forecasters=300, estimator="plug-in", assumed_risk_aversion=job["risk_aversion"], drop=True)
    assert_same_bits(picked, small)


def test_more_replications_and_cells_leave_the_finished_units_alone(job):
    def states(changes):
        (sweep,) = prepare(load(job | {"method": "plug-in"} | changes)).plan.stages
        found = {}
        for unit in range(sweep.units):
            cell, block = sweep.locate(unit)
            state = sweep.run(unit, {}, {})
            found[cell["forecasters"], block] = {name: values.tobytes() for name, values in state.items()}
        return found

    before = states({"forecasters": [300], "replications": 32_000})
    after = states({"forecasters": [5, 300], "replications": 70_000})
    *finished, _ = before
    assert len(finished) > 16
    assert all(before[unit] == after[unit] for unit in finished)


def test_every_parameter_can_be_swept(job):
    lists = {
        "rule": ["quadratic", "linear"],
        "scale": [1, 2],
        "shift": [2],
        "utility": ["cara", "crra"],
        "wealth": [1],
        "beliefs": [0.3, "beta(2, 2)"],
        "risk_aversion": ["choice([1, 2])"],
        "dependence": [0.5],
        "honest": [0.1],
        "noise": [0.1],
        "rounding": [0.05],
        "assumed_risk_aversion": ["measured([1, 3])"],
        "assumed_noise": [0],
        "assumed_honest": [0],
        "forecasters": [3],
        "method": ["plug-in"],
    }
    result = ds.run(job | lists | {"replications": 50})
    assert dict(result.bias.sizes) == {
        name.replace("method", "estimator"): len(values) for name, values in lists.items()
    }
    assert len(np.unique(result.bias)) == 16


def test_lists_in_python_give_a_labelled_result():
    swept = {"rule": [Spherical(), Quadratic(shift=2)], "utility": [CARA, CRRA], "beliefs": [stats.beta(1.5, 4), 0.5]}
    found = simulate(**GAMMA | swept, forecasters=10, replications=20, method="plug-in")
    picked = found.sel(rule="Spherical()", utility="CARA", beliefs="beta(1.5, 4)")
    np.testing.assert_array_equal(picked, simulate(**GAMMA, forecasters=10, replications=20, method="plug-in"))
    assert not np.isin(picked, simulate(**GAMMA, forecasters=10, replications=20, method="plug-in", seed=1)).any()


def test_simulated_reports_follow_the_stated_model(rng):
    scores = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 100_000).T
    p, a = stats.beta(8, 2).ppf(stats.norm.cdf(scores[0])), stats.expon(scale=3).ppf(stats.norm.cdf(scores[1]))
    odds = (p / (1 - p)) ** (1 / (1 + a * (rng.random(100_000) > 0.2))) * rng.lognormal(0, 0.5, 100_000)
    flaws = {"dependence": 0.6, "honest": 0.2, "noise": 0.5, "rounding": 0.05}
    found = simulate(**EXPONENTIAL, **flaws, forecasters=1, replications=100_000, method="naive")
    assert stats.ks_2samp(found.round(6), (np.round(20 * odds / (1 + odds)) / 20).round(6)).pvalue > 0.01


@pytest.mark.parametrize(("setting", "sd"), [(LOGNORMAL, 0.0360), (GAMMA, 0.0402), (EXPONENTIAL, 0.0298)])
def test_spread_with_twenty_forecasters(setting, sd):
    found = simulate(**setting, forecasters=20, replications=50_000, method=["plug-in", "calibrated"])
    assert found.sel(estimator="plug-in").std() == pytest.approx(sd, rel=0.01)
    plug_in, calibrated = np.sqrt(((found - setting["beliefs"].mean()) ** 2).mean("replication"))
    assert calibrated < (1.2 if setting is EXPONENTIAL else 1.1) * plug_in


@pytest.mark.parametrize("name", ["figure-2", "figure-3"])
@pytest.mark.parametrize(("forecasters", "replications"), [(100, 10_000), (100_000, 1000)])
def test_the_default_interval_covers(name, forecasters, replications, tmp_path):
    right = ["assumed_risk_aversion=gamma(2, scale=1.5)"] if name == "figure-3" else []
    sizes = [f"forecasters={forecasters}", f"replications={replications}"]
    assert 0.93 <= example(name, tmp_path, "method=calibrated", *right, *sizes).coverage <= 0.97


def test_figure_1(tmp_path):
    curves = example("figure-1", tmp_path).expected_report
    q, a = curves.sel(probability=0.8), curves.risk_aversion
    np.testing.assert_allclose(np.log(q / (1 - q)) + 2 * a * (2 * q - 1), np.log(4))


def test_figure_3(tmp_path):
    result = example("figure-3", tmp_path).sel(estimator="plug-in", assumed_risk_aversion="gamma(2, scale=2)")
    assert result.mean_estimate == pytest.approx(0.25557, abs=3 * float(result.mean_estimate_se))
    assert result.sd == pytest.approx(0.0426, abs=3e-4)


def test_the_plug_ins_bias_stays(tmp_path):
    result = example("consistency", tmp_path, "forecasters=[1e3, 1e5]", "replications=50")
    assert (abs(result.bias - [0.79018 - 0.8, 0]) < 3 * result.bias_se).all()
    assert result.coverage.sel(forecasters=100_000, estimator="plug-in") == 0


@pytest.mark.parametrize("size", ["forecasters", "replications"])
def test_memory_does_not_grow(size, job):
    def peak(count):
        sizes = {"forecasters": 1, "replications": 1, size: count}
        plan = prepare(load(job | sizes | {"keep_replications": False, "method": "plug-in"})).plan
        (sweep,) = plan.stages
        sweep.run(0, {}, {})
        tracemalloc.start()
        for unit in range(sweep.units)[-2:]:  # one of which is the longest
            sweep.run(unit, {}, {})
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(3_000_000) < 1.5 * peak(100_000) < 10e6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"beliefs": ["beta(2, 2)", "betta(2, 2)"]}, "Did you mean 'beta'"),
        ({"beliefs": "gamma(2)"}, "from 0 to 1"),
        ({"assumed_risk_aversion": [1, -1]}, "assumed_risk_aversion cannot be negative"),
        ({"rule": ["spherical", "quadratic"], "utility": "crra"}, "not negative"),
        ({"rule": "sperical"}, "Did you mean"),
        ({"forecasters": [10, 0]}, "whole number"),
        ({"dependence": 2}, "from -1 to 1"),
        ({"replications": 10**9}, "Keep fewer"),
        ({"scale": list(range(1, 2000))}, "limit is 10,000"),
    ],
)
def test_bad_input_is_refused_before_any_work(job, changes, message):
    with pytest.raises(ds.InputError, match=message):
        prepare(load(job | changes))


def test_the_compiled_normals_are_numpys():
    draws = standard_normals(np.random.default_rng(3), 100_000)
    np.testing.assert_allclose(draws, np.random.default_rng(3).standard_normal(100_000), rtol=1e-14)
