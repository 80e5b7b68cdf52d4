import gc
import pickle
import weakref
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit, ndtr

import distscore as ds
from distscore.risk import (
    CARA,
    CRRA,
    CustomUtility,
    Linear,
    Logarithmic,
    Quadratic,
    Spherical,
    implied_belief,
    mean_belief,
    optimal_report,
)
from distscore.risk.estimators.cache import shared_table_cache
from distscore.risk.estimators.distributions import as_aversion_distribution, as_belief_distribution
from tests.risk.oracles import EXPONENTIAL, GAMMA, LOGNORMAL, analysis, strata, whole_population

TWO_KINDS = {
    "beliefs": 0.8,
    "rule": Logarithmic(),
    "utility": CARA,
    "risk_aversion": stats.rv_discrete(values=([0, 3], [0.5, 0.5])),
}


@pytest.mark.parametrize(
    ("setting", "truth", "plug_in"),
    [(LOGNORMAL, 5 / 7, 0.71442), (GAMMA, 3 / 11, 0.27539), (EXPONENTIAL, 0.8, 0.79018), (TWO_KINDS, 0.8, 0.79547)],
)
def test_only_the_calibrated_estimator_is_consistent(setting, truth, plug_in):
    reports = whole_population(**setting, count=100_000 if setting is TWO_KINDS else 1000)
    assert mean_belief(reports, **analysis(setting), method="plug-in").estimate == pytest.approx(plug_in, abs=1e-5)
    assert mean_belief(reports, **analysis(setting)).estimate == pytest.approx(truth, abs=2e-5)
    assert mean_belief(reports, **analysis(setting), method="naive").estimate == pytest.approx(reports.mean(), abs=1e-9)


def test_limits_when_risk_aversion_is_overestimated():
    reports, wrong = whole_population(**GAMMA), analysis(GAMMA) | {"risk_aversion": stats.gamma(2, scale=2)}
    assert mean_belief(reports, **wrong, method="plug-in").estimate == pytest.approx(0.25557, abs=1e-5)
    assert mean_belief(reports, **wrong).estimate == pytest.approx(0.248, abs=1e-3)


@pytest.mark.parametrize("setting", [LOGNORMAL, GAMMA, EXPONENTIAL])
@pytest.mark.parametrize("belief", [0, 0.001, 0.999, 1])
def test_populations_that_are_certain_or_nearly(setting, belief):
    reports = whole_population(**setting | {"beliefs": belief}, count=20 if belief in (0, 1) else 20_000)
    assert mean_belief(reports, **analysis(setting)).estimate == pytest.approx(
        belief, abs=0 if belief in (0, 1) else 5e-5
    )


@pytest.mark.parametrize(("moment", "truth"), [(2, 8 * 9 / (10 * 11)), (lambda p: p * (1 - p), 16 / 110)])
def test_other_moments(moment, truth):
    found = mean_belief(whole_population(**EXPONENTIAL), **analysis(EXPONENTIAL), moment=moment)
    assert found.estimate == pytest.approx(truth, abs=3e-5)


@pytest.mark.parametrize(
    "flaws", [{"honest": 0.3}, {"noise": 0.4}, {"rounding": 0.1}, {"honest": 0.2, "noise": 0.3, "rounding": 0.05}]
)
def test_honest_noisy_and_rounded_reports_are_corrected(flaws, rng):
    beliefs, coefficients = rng.beta(8, 2, 400_000), rng.exponential(3, 400_000)
    coefficients[rng.random(400_000) < flaws.get("honest", 0)] = 0
    reports = expit(logit(beliefs) / (1 + coefficients) + rng.normal(0, flaws.get("noise", 0), 400_000))
    if "rounding" in flaws:
        reports = np.round(reports / flaws["rounding"]) * flaws["rounding"]
    found, ignored = (mean_belief(reports.clip(0, 1), **analysis(EXPONENTIAL), **known) for known in (flaws, {}))
    assert abs(found.estimate - beliefs.mean()) < 3 * found.standard_error < abs(ignored.estimate - beliefs.mean())


@pytest.mark.parametrize("rule", [Quadratic(limits=(0.1, 0.9)), Linear(3)])
@pytest.mark.parametrize("belief", [0.03, 0.7, 0.97, 1])
def test_the_interval_allows_for_beliefs_hidden_at_a_limit(rule, belief):
    found = mean_belief(
        np.full(1000, optimal_report(belief, rule=rule, utility=CARA(0.5))), rule=rule, risk_aversion=0.5
    )
    assert found.lower - 1e-4 <= belief <= found.upper + 1e-4
    assert found.upper - found.lower < (1e-6 if belief == 0.7 else 0.25)


@pytest.mark.parametrize("beliefs", [stats.beta(8, 2), 0.85, 0.62])
@pytest.mark.parametrize("aversion", [stats.randint(1, 2), stats.gamma(2)])
def test_the_interval_allows_for_what_coarse_rounding_hides(beliefs, aversion):
    reports = whole_population(beliefs, Quadratic(), CARA, aversion, count=200).round(1)
    found = mean_belief(reports, rule=Quadratic(), risk_aversion=aversion, rounding=0.1)
    assert found.lower < (beliefs if isinstance(beliefs, float) else 0.8) < found.upper < found.lower + 0.25


def test_one_coefficient_gives_students_interval_of_the_implied_beliefs(rng):
    reports = rng.uniform(0.2, 0.7, 12)
    beliefs = implied_belief(reports, rule=Quadratic(), utility=CRRA(2, wealth=3))
    found = mean_belief(reports, rule=Quadratic(), utility=partial(CRRA, wealth=3), risk_aversion=2, level=0.9)
    expected = [beliefs.mean(), stats.sem(beliefs), *stats.t.interval(0.9, 11, beliefs.mean(), stats.sem(beliefs)), 12]
    np.testing.assert_allclose(found.to_dataarray(), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["calibrated", "plug-in"])
def test_the_error_of_measured_values_is_that_of_repeating_the_measurement(method, rng):
    reports = whole_population(**GAMMA, count=100)[::4]
    measured = rng.gamma(2, 1.5, 30)

    def found(values):
        return mean_belief(reports, rule=Spherical(), risk_aversion=values, method=method)

    jackknife = np.std([found(np.delete(measured, at)).estimate for at in range(30)]) * np.sqrt(29)
    exact = found(stats.rv_discrete(values=(measured, np.full(30, 1 / 30))))
    assert found(measured).estimate == pytest.approx(float(exact.estimate), abs=1e-9)
    assert np.sqrt(found(measured).standard_error ** 2 - exact.standard_error**2) == pytest.approx(jackknife, rel=0.1)


def test_a_users_own_family():
    reports, own = np.linspace(0.1, 0.8, 50), partial(CustomUtility, lambda x, r: -(x ** (1 - r)))
    expected = mean_belief(reports, **analysis(LOGNORMAL))
    xr.testing.assert_allclose(mean_belief(reports, **analysis(LOGNORMAL) | {"utility": own}), expected, atol=1e-8)


def test_several_outcomes(rng):
    reports = xr.DataArray(
        rng.dirichlet(np.ones(3), (2, 40)), {"side": list("abc")}, ("question", "forecaster", "side")
    )
    options = {"rule": Quadratic(), "outcome_dim": "side"}
    each = implied_belief(reports, utility=CARA(xr.DataArray([0.5, 1, 4], dims="person")), **options)
    found = mean_belief(reports, risk_aversion=[0.5, 1, 4], method="plug-in", **options)
    xr.testing.assert_allclose(found.estimate, each.mean(["forecaster", "person"]))
    variance = each.mean("person").var("forecaster", ddof=1) / 40 + each.mean("forecaster").var("person", ddof=1) / 3
    xr.testing.assert_allclose(found.standard_error, np.sqrt(variance))
    xr.testing.assert_allclose(
        mean_belief(reports, risk_aversion=4, **options).estimate, each[..., 2].mean("forecaster")
    )
    with pytest.raises(ds.InputError, match='method="plug-in"'):
        mean_belief(reports, risk_aversion=[0.5, 1, 4], **options)


def test_two_outcomes_are_one_event(rng):
    reports = rng.random(50)
    found = mean_belief(np.stack([reports, 1 - reports]), **analysis(GAMMA), outcome_dim=0)
    expected = mean_belief(reports, **analysis(GAMMA)).estimate
    np.testing.assert_allclose(found.estimate, [expected, 1 - expected], atol=1e-9)


def test_groups_missing_reports_and_lazy_input(rng):
    values = rng.random((300, 3))
    values[20:, 1], values[:, 2] = np.nan, np.nan
    reports = xr.DataArray(values, {"question": list("abc")}, ("forecaster", "question"))
    found = mean_belief(reports, **analysis(GAMMA), nan_policy="omit")
    assert found.n_reports.values.tolist() == [300, 20, 0]
    assert np.isnan(found.estimate[2])
    xr.testing.assert_allclose(found.sel(question="b", drop=True), mean_belief(values[:20, 1], **analysis(GAMMA)))
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed early")):
        lazy = mean_belief(reports.chunk(forecaster=70, question=2), **analysis(GAMMA), nan_policy="omit")
    xr.testing.assert_allclose(lazy.compute(), found)
    unlabelled = mean_belief(da.from_array(values.T, 100), **analysis(GAMMA), nan_policy="omit", forecaster_dim=1)
    np.testing.assert_allclose(unlabelled.upper, found.upper)


@pytest.mark.parametrize("chunks", [(2, 300), (7, 100)])
def test_units_that_touch_different_groups_add_up(chunks, rng):
    reports = rng.random((7, 1000))
    reports[2:, 200:700] = np.nan
    options = {"rule": Quadratic(), "risk_aversion": 0, "forecaster_dim": 0, "nan_policy": "omit"}
    found = mean_belief(da.from_array(reports, chunks), **options).compute()
    np.testing.assert_array_equal(found.n_reports, np.isfinite(reports).sum(axis=0))
    np.testing.assert_allclose(found.estimate, np.nanmean(reports, axis=0), atol=1e-8)


def test_a_call_keeps_nothing_that_it_was_given():
    gc.collect()  # the plans of earlier tests
    arguments = {
        "rule": ds.risk.CustomRule(lambda q: 2 * q - (q * q).sum(axis=-1, keepdims=True)),
        "utility": partial(CRRA, wealth=3),
        "risk_aversion": stats.gamma(2),
    }
    moment = partial(np.square)
    references = [weakref.ref(value) for value in (moment, *arguments.values())]
    mean_belief([0.4, 0.5], **arguments, moment=moment)
    ds.risk.simulate(**arguments, beliefs=0.3, forecasters=5, replications=2)
    del arguments, moment
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_a_function_that_has_changed_is_tabulated_again():
    def moment(beliefs):
        return beliefs**power

    for power in (1, 2):
        found = mean_belief([0.3, 0.3], rule=Quadratic(), risk_aversion=0, moment=moment)
        assert found.estimate == pytest.approx(0.3**power)


def test_tasks_in_one_process_share_their_tables():
    tables = shared_table_cache()
    assert pickle.loads(pickle.dumps(tables)) is tables


def test_reports_too_extreme_for_the_risk_aversion_are_questioned(rng, caplog):
    assert mean_belief(rng.normal(0.65, 0.01, 5000), rule=Quadratic(3), risk_aversion="choice([1, 5])").estimate == 1
    assert "more extreme than this risk aversion" in caplog.text


@pytest.mark.parametrize(
    "distribution",
    [stats.gamma(0.3), stats.lognorm(1.5), stats.poisson(3), stats.rv_histogram(([1, 0, 2], [0.0, 1, 2, 3]))()],
)
def test_draws_and_quadrature_follow_the_distribution(distribution, rng):
    converted, scores = as_aversion_distribution(distribution), rng.normal(size=20_000)
    np.testing.assert_allclose(converted.draw(scores), distribution.ppf(ndtr(scores)), rtol=1e-6, atol=1e-7)
    values, weights = converted.nodes
    assert weights @ np.exp(-values) == pytest.approx(np.exp(-strata(distribution, 5000)).mean(), abs=2e-4)


def test_beliefs_piled_at_the_ends_are_drawn_as_logits(rng):
    distribution, scores = stats.beta(0.1, 0.1), rng.normal(size=5000)
    found = as_belief_distribution(distribution).draw(scores, as_logits=True)
    np.testing.assert_allclose(expit(found), distribution.ppf(ndtr(scores)), rtol=1e-5)


def test_other_ways_to_give_a_distribution():
    for given_as, same in [
        ("gamma(2, scale=1.5)", stats.gamma(2, scale=1.5)),
        (stats.Uniform(a=1, b=3), stats.uniform(1, 2)),
        ("choice([3, 0], weights=[1, 3])", stats.rv_discrete(values=([0, 3], [0.75, 0.25]))),
        ("measured([1, 2, 2])", [2, 1, 2]),
    ]:
        np.testing.assert_allclose(
            as_aversion_distribution(given_as).nodes, as_aversion_distribution(same).nodes, atol=1e-12
        )
        assert as_aversion_distribution(given_as).measured == as_aversion_distribution(same).measured


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reports": [0.2, 70]}, "Divide percentages"),
        ({"reports": [0.2, np.nan]}, 'nan_policy="omit"'),
        ({"reports": []}, "no reports"),
        ({"risk_aversion": stats.norm(2, 0.1)}, "cannot be negative"),
        ({"risk_aversion": [1, -1]}, "cannot be negative"),
        ({"risk_aversion": [1, np.nan]}, "finite"),
        ({"risk_aversion": None}, "must be a number"),
        ({"risk_aversion": stats.gamma}, "all its parameters"),
        ({"risk_aversion": "gama(2)"}, "Did you mean 'gamma'"),
        ({"risk_aversion": "gamma(-2)"}, "not valid"),
        ({"risk_aversion": "gamma(2, scal=1)"}, r"gamma\(a, loc=0, scale=1\)"),
        ({"risk_aversion": "gamma(open('made', 'w'))"}, "Cannot read"),
        ({"risk_aversion": "print(1)"}, "Unknown distribution"),
        ({"risk_aversion": "(" * 5000}, "Cannot read"),
        ({"utility": CARA(1)}, "must be a family"),
        ({"utility": CRRA, "rule": Quadratic()}, "not negative"),
        ({"method": "plugin"}, "Did you mean 'plug-in'"),
        ({"rounding": 0.3}, "divides 1"),
        ({"honest": 20}, "from 0 to 1"),
        ({"level": 95}, "from 0 to 1"),
        ({"moment": 0}, "whole number"),
    ],
)
def test_bad_input(changes, message, here):
    with pytest.raises(ds.InputError, match=message):
        mean_belief(**{"reports": [0.2, 0.4], **analysis(GAMMA), **changes})
    assert not list(here.iterdir())


VALID_TEXTS = {
    "gamma(2)": 2,
    "gamma(2, 0.5)": 2.5,
    "choice([1, 2], [1, 2])": 5 / 3,
    "measured([1, 2])": 1.5,
    "binom(2, 0.5)": 1,
    "(0.5)": 0.5,
    "uniform()": 0.5,
}


@given(
    st.sampled_from(list(VALID_TEXTS))
    | st.builds(
        lambda name, arguments: f"{name}({', '.join(arguments)})",
        st.sampled_from(["gamma", "choice", "measured", "binom", "", "uniform"]),
        st.lists(
            st.sampled_from(
                ["2", "-1", "0.5", "[]", "[1, 2]", "[[1], 2]", "'a'", "1e999", "scale=0", "**{}", "1j", "None"]
            ),
            max_size=3,
        ),
    )
)
@settings(max_examples=100)
@example("gamma(2)")
@example("uniform(2, 1e999)")
def test_any_text_is_a_distribution_or_a_clear_error(text):
    try:
        distribution = as_aversion_distribution(text)
    except ds.InputError:
        assert text not in VALID_TEXTS
        return
    values, weights = distribution.nodes
    assert weights.sum() == pytest.approx(1)
    assert (values >= 0).all()
    if text in VALID_TEXTS:
        assert weights @ values == pytest.approx(VALID_TEXTS[text], rel=1e-5)
