import pickle
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.optimize import minimize_scalar

import distscore as ds
from distscore.io import labelled
from distscore.risk import CARA, CRRA, Quadratic, implied_belief, mean_belief, optimal_report
from distscore.risk.estimators.sources import ArrayReports
from tests.contract import JobContract, assert_same_bits

QUESTIONS = ["q1", "q2", "q3", "q4", "q10"]
KNOWN = np.array([0.1, 0.3, 0.65, 0.8, np.nan])
LAW = "gamma(2, scale=0.1)"


def survey(rng, coefficient=0.2, people=60):
    beliefs = np.where(np.isnan(KNOWN), rng.beta(8, 2, (people, 5)), KNOWN)
    reports = optimal_report(beliefs, rule=Quadratic(5), utility=CARA(coefficient))
    reports = (100 * reports + rng.normal(0, 2, reports.shape)).round().clip(0, 100)
    reports[:2, 4] = 0, 100
    columns = {"answer": (("person", "question"), reports), "truth": ("question", 100 * KNOWN)}
    return xr.Dataset(
        columns | {"pay": ("person", np.resize([5.0, 10], people))}, {"question": np.array(QUESTIONS, object)}
    )


def long(data):
    return data.to_dataframe().reset_index()


@pytest.fixture
def data(rng):
    return survey(rng)


@pytest.fixture
def job(data, tmp_path):
    long(data).to_csv(tmp_path / "reports.csv")
    return {
        "kind": "debias",
        "output": str(tmp_path / "beliefs.zarr"),
        "reports": {"path": str(tmp_path / "reports.csv"), "report": "answer", "by": "question", "units": "percent"},
        "rule": "quadratic",
        "stake": 5,
        "risk_aversion": 0.2,
    }


def with_reports(job, **keys):
    return job | {"reports": job["reports"] | keys}


class TestDebiasJob(JobContract):
    @pytest.fixture
    def job(self, job, data, tmp_path, monkeypatch):
        monkeypatch.setattr(labelled, "BLOCK_BYTES", 800)
        data.chunk(person=20).to_zarr(tmp_path / "reports.zarr", consolidated=False)
        return with_reports(job, path=str(tmp_path / "reports.zarr"), known="truth") | {"stake": "pay", "fit": True}


def test_a_table_gives_the_same_bits_on_a_cluster(job, client, tmp_path):
    assert_same_bits(ds.run(job, scheduler=client), ds.run(job, output=tmp_path / "here.zarr"))


def test_estimates_and_their_sensitivity_are_those_of_mean_belief(job, data):
    result = ds.run(job | {"risk_aversion": LAW, "honest": 0.1})
    assert result.question.values.tolist() == QUESTIONS

    def expected(scale):
        options = {"risk_aversion": stats.gamma(2, scale=scale), "honest": 0.1, "forecaster_dim": "person"}
        return mean_belief(data.answer / 100, rule=Quadratic(5), **options)

    for name, values in expected(0.1).items():
        np.testing.assert_allclose(result[name], values, atol=1e-9)
    np.testing.assert_allclose(result.if_half_as_averse, expected(0.05).estimate, atol=1e-7)
    np.testing.assert_allclose(result.if_twice_as_averse, expected(0.2).estimate, atol=1e-7)
    np.testing.assert_allclose(result.naive, data.answer.mean("person") / 100, atol=1e-9)
    np.testing.assert_allclose(result.sensitivity.sel(multiple=0), result.naive, atol=1e-5)


@pytest.mark.parametrize("form", ["parquet", "signs", "wide", "grid", "rows"])
def test_every_form_of_input_gives_the_same(form, job, data, here):
    job = with_reports(job, known="truth") | {"stake": "pay"}
    expected, rows = ds.run(job, output="expected.zarr"), long(data).sample(frac=1, random_state=0)
    if form == "parquet":
        rows.assign(answer=rows.answer / 100).to_parquet("in.parquet")
        keys = {"path": "in.parquet", "units": "proportion", "known_units": "percent"}
    elif form == "signs":
        rows.assign(answer=rows.answer.map("{:g}%".format)).to_csv("in.csv", sep=";", decimal=",", index=False)
        keys = {"path": "in.csv"}
    elif form == "wide":
        data.answer.to_pandas().assign(pay=data.pay).to_csv("in.csv")
        keys = {"path": "in.csv", "report": "q*", "by": [], "known": {"q1": 10, "q2": 30, "q3": 65, "q4": 80}}
    else:
        stored = data.transpose() if form == "grid" else rows.reset_index(drop=True).to_xarray()
        stored.to_zarr("in.zarr", consolidated=False, write_empty_chunks=True)
        keys = {"path": "in.zarr"}
    xr.testing.assert_allclose(ds.run(with_reports(job, **keys)), expected)


def test_each_row_has_its_own_stake_and_wealth(job, data):
    rows = long(data).assign(rich=lambda rows: 20 + 10 * (rows.person % 3))
    rows.loc[:6, "answer"] = np.nan
    rows.to_csv(job["reports"]["path"])
    result = ds.run(
        with_reports(job, by=["question", "pay"])
        | {"stake": "pay", "utility": "crra", "wealth": "rich", "risk_aversion": 3}
    )
    rows["belief"] = implied_belief(
        rows.answer / 100, rule=Quadratic(), utility=CRRA(3, rows.rich.values / rows.pay.values)
    )
    expected = rows.groupby(["question", "pay"]).belief.agg(["mean", "sem", "count"]).loc[QUESTIONS]
    found = result[["estimate", "standard_error", "n_reports"]].to_dataarray().values.reshape(3, -1)
    np.testing.assert_allclose(found.T, expected, atol=1e-8)
    assert result.n_omitted.sum() == 7


def test_fitting_leaves_each_question_out_in_turn(job, data):
    del job["risk_aversion"]
    result = ds.run(with_reports(job, known="truth"))

    def means(coefficient):
        return implied_belief(data.answer.values / 100, rule=Quadratic(5), utility=CARA(coefficient)).mean(axis=0)

    def fitted(questions):
        return minimize_scalar(
            lambda a: ((means(a) - KNOWN)[questions] ** 2).sum(), bounds=(0, 1), options={"xatol": 1e-8}
        ).x

    without = np.array([fitted(np.delete(range(4), at)) for at in range(4)])
    held_out = np.array([means(a)[at] for at, a in enumerate(without)])
    before, after = (np.sqrt(np.mean((found - KNOWN[:4]) ** 2)) for found in (means(0)[:4], held_out))
    np.testing.assert_allclose(result.held_out_error, [before, after], atol=1e-4)
    assert result.risk_aversion == pytest.approx(fitted([0, 1, 2, 3]), rel=1e-3)
    assert result.risk_aversion == pytest.approx(0.2, rel=0.1)
    assert result.risk_aversion_se == pytest.approx(without.std() * np.sqrt(3), rel=0.02)
    assert result.verdict.sel(correction="fitted") == "better"
    known = ds.run(job | {"risk_aversion": float(result.risk_aversion)}, overwrite=True)
    np.testing.assert_allclose(result.estimate, known.estimate, atol=1e-8)
    assert (result.standard_error > known.standard_error).all()


def test_the_user_is_told_when_the_correction_makes_things_worse(command, rng):
    long(survey(rng, coefficient=0)).to_csv("honest.csv")
    arguments = "debias honest.csv -o out.zarr --report answer --by question --percent --rule quadratic --stake 5"
    run = partial(command, *arguments.split(), "--known", "truth", "--utility", "cara", "--risk-aversion", "0.3")
    first, again = run(), run()
    assert first.returncode == 0
    assert "The assumed correction makes things worse" in first.stderr
    assert "worse" in next(line for line in again.stdout.splitlines() if line.startswith("assumed"))
    assert ds.open_results("out.zarr").mean_risk_aversion.sel(correction="fitted") < 0.01


def test_measured_values_in_a_list_or_a_table(job, command):
    pd.DataFrame({"id": [1, 2, 3, 4], "alpha": [0.1, 0.5, None, 0.2]}).to_csv("people.csv", index=False)
    arguments = [
        "debias",
        "reports.csv",
        "-o",
        "out.zarr",
        "--report",
        "answer",
        "--percent",
        "--rule",
        "quadratic",
        "--overwrite",
    ]
    listed = command(*arguments, "--risk-aversion", "0.1,0.2,0.5", "--save-job", "job.toml")
    assert "standard_error" in listed.stdout
    assert listed.stdout == command(*arguments, "--measured", "people.csv", "alpha").stdout
    assert listed.stdout == command("run", "job.toml", "--overwrite").stdout


def test_a_huge_array_makes_few_and_small_tasks():
    reports = ArrayReports(da.empty((10**9, 1000), chunks=(10**5, 20)), kept=[1])
    assert 1000 < reports.units < 5000
    assert len(pickle.dumps(reports)) < 1000


def test_labels_stay_as_written(job):
    labels = ["1.1", "1.10", "01", "x'); --", ""]
    pd.DataFrame({"estimate": labels, "answer": 40}).to_csv(job["reports"]["path"], index=False)
    assert sorted(ds.run(with_reports(job, by="estimate"))["estimate_"].values) == sorted(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--percent", "Risk aversion has no default"),
        ("--risk-aversion 1", "add --percent"),
        ("--percent --risk-aversion -1", "cannot be negative"),
        ("--percent --risk-aversion 0,5", "one number or two"),
        ("--percent --risk-aversion lognormal(1)", "Did you mean 'lognorm'"),
        ("--percent --risk-aversion 1 --utility crra", "Raise the wealth"),
        ("--percent --risk-aversion 1 --limits 0.1 0.9", "outside the rule's limits"),
        ("--percent --risk-aversion 1 --stake truth", "lack a stake"),
        ("--percent --risk-aversion 1 --stake prize", "Unknown column"),
        ("--percent --risk-aversion 1 --fit", "at least two questions"),
        ("--percent --known truth", "Add the question to --by"),
        ("--percent --by question --known q1=10 --known q2=50", "at least two questions"),
        ("--percent --by question --known q1=0.1 --known q2=0.3", "--known-units"),
        ("--percent --by question --known q7=10", "Unknown question"),
    ],
)
def test_bad_input(options, message, job, command):
    finished = command(*f"debias reports.csv -o out.zarr --report answer --rule quadratic {options}".split())
    assert finished.returncode == 2
    assert message in finished.stderr
