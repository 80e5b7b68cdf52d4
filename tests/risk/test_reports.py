from decimal import Decimal, localcontext

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy.special import expit, logit

import distscore as ds
from distscore.risk import (
    CARA,
    CRRA,
    Brier,
    CustomRule,
    CustomUtility,
    Linear,
    Logarithmic,
    Quadratic,
    Spherical,
    implied_belief,
    optimal_report,
    payoff,
)
from tests.risk.oracles import SCORES, maximised

PAIRS = [
    (Logarithmic(2), CARA(1.5)),
    (Logarithmic(shift=4, limits=(0.1, 0.9)), CRRA(2)),
    (Logarithmic(limits=(0.05, 0.6)), CARA(0.3)),
    (Quadratic(3, 1), CARA(0.7)),
    (Quadratic(shift=1), CRRA(0.5)),
    (Quadratic(limits=(0.1, 0.7)), CARA(0.2)),
    (Brier(0.5), CRRA(3, wealth=2)),
    (Spherical(), CARA(4)),
    (Spherical(2), CRRA(1)),
    (Spherical(limits=(0.1, 0.55)), CRRA(0.4, wealth=1)),
    (Linear(2), CARA(1.2)),
    (Linear(shift=0.3), CRRA(2)),
    (Linear(limits=(0.1, 0.6)), CRRA(0.6)),
]
EXTREMES = np.array([0, 1e-300, 1e-12, 1e-6, 0.01, 0.3, 0.5 - 1e-9, 0.5, 0.8, 1 - 1e-12, 1])


@pytest.mark.parametrize(("rule", "utility"), PAIRS, ids=str)
def test_reports_maximise_expected_utility(rule, utility, rng):
    for belief in [*rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(6))]:
        report = optimal_report(belief, rule=rule, utility=utility, outcome_dim=0)
        np.testing.assert_allclose(report, maximised(belief, rule, utility), atol=2e-5)
    for p in (0.03, 0.3, 0.85):
        best = maximised(np.array([p, 1 - p]), type(rule)(rule.scale, rule.shift, rule.limits and (0.1, 0.9)), utility)
        expected = best[0].clip(*rule.bounds) if p > 0.03 or rule.bounds[0] != 0.05 else None
        assert expected is None or optimal_report(p, rule=rule, utility=utility) == pytest.approx(expected, abs=2e-5)


def exact_report(belief, rule, utility):
    """Bisects the first-order condition with 60 digits."""
    scores = {
        Quadratic: lambda q: 1 - 2 * (1 - q) ** 2,
        Spherical: lambda q: q / (q * q + (1 - q) ** 2).sqrt(),
        Logarithmic: Decimal.ln,
        Linear: Decimal,
    }[type(rule)]
    with localcontext(prec=60):
        p, low, high, coefficient = Decimal(belief), Decimal(0), Decimal(1), Decimal(utility.coefficient)
        for _ in range(45):
            q = (low + high) / 2
            won, lost = (Decimal(rule.shift) + Decimal(rule.scale) * scores(side) for side in (q, 1 - q))
            tilt = coefficient * (won - lost if isinstance(utility, CARA) else (won / lost).ln())
            is_low = tilt + rule.is_proper * (q / (1 - q)).ln() < (p / (1 - p)).ln()
            low, high = (q, high) if is_low else (low, q)
        return float(q)


@pytest.mark.parametrize("coefficient", [1e-9, 0.3, 20, 1e4, 1e9])
@pytest.mark.parametrize(
    ("rule", "family"),
    [
        *[(rule(), CARA) for rule in (Logarithmic, Quadratic, Spherical, Linear)],
        *[(rule, CRRA) for rule in (Quadratic(shift=1), Quadratic(shift=1e9), Spherical(), Linear(), Linear(3, 2))],
    ],
    ids=str,
)
def test_accuracy_at_the_extremes(rule, family, coefficient):
    given = {"rule": rule, "utility": family(coefficient)}
    expected = [exact_report(belief, **given) for belief in EXTREMES[1:-1]]
    reports = optimal_report(EXTREMES, **given)
    assert (reports[0], reports[-1]) == (0, 1)
    if rule.is_proper or coefficient > 1e-3:  # or the report turns on the last bits of the belief
        np.testing.assert_allclose(reports[1:-1], expected, rtol=0, atol=1e-11)
        vectors = optimal_report(np.stack([EXTREMES, 1 - EXTREMES]), **given, outcome_dim=0)
        np.testing.assert_allclose(vectors[0], [0, *expected, 1], rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("rule", "utility"), [pair for pair in PAIRS if pair[0].is_proper and not pair[0].limits], ids=str
)
def test_implied_belief_undoes_the_report(rule, utility, rng):
    given = {"rule": rule, "utility": utility}
    np.testing.assert_allclose(
        implied_belief(optimal_report(EXTREMES, **given), **given), EXTREMES, rtol=1e-10, atol=1e-299
    )
    for outcomes in (4, 3000):
        beliefs = rng.dirichlet(np.full(outcomes, 0.3), 5)
        beliefs[0, :2], beliefs[1] = (0, 1e-12), np.eye(outcomes)[2]
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        reports = optimal_report(beliefs, **given, outcome_dim=1)
        np.testing.assert_allclose(implied_belief(reports, **given, outcome_dim=1), beliefs, rtol=1e-9)


def test_closed_form_for_cara_and_the_logarithmic_rule(rng):
    p, a = rng.random(1000), rng.exponential(5, 1000)
    expected = 1 / (1 + ((1 - p) / p) ** (1 / (1 + 2.5 * a)))
    np.testing.assert_allclose(optimal_report(p, rule=Logarithmic(2.5, 7), utility=CARA(a)), expected, rtol=1e-12)


def test_a_report_can_move_away_from_uniform():
    """Footnote 8 of the paper."""
    assert optimal_report([0.3, 0.05, 0.65], rule=Logarithmic(), utility=CARA(1), outcome_dim=0)[0].round(4) == 0.3472


def test_the_linear_rule_is_truthful_under_logarithmic_utility(rng):
    given, vectors = {"rule": Linear(5), "utility": CRRA(1)}, rng.dirichlet(np.ones(5), 10)
    for convert in (optimal_report, implied_belief):
        np.testing.assert_allclose(convert(EXTREMES, **given), EXTREMES, rtol=1e-12)
        np.testing.assert_allclose(convert(vectors, **given, outcome_dim=1), vectors, atol=1e-13)


@pytest.mark.parametrize("utility", [CARA(0), CRRA(0)])
def test_risk_neutral_forecasters(utility):
    for rule in (Logarithmic(), Quadratic(), Spherical()):
        for convert in (optimal_report, implied_belief):
            np.testing.assert_allclose(convert(EXTREMES, rule=rule, utility=utility), EXTREMES, rtol=1e-12)
    assert optimal_report([0.2, 0.5, 0.51], rule=Linear(), utility=utility).tolist() == [0, 0.5, 1]
    tied = optimal_report([0.4, 0.4, 0.2, 0], rule=Linear(), utility=utility, outcome_dim=0)
    np.testing.assert_allclose(tied, [0.5, 0.5, 0, 0], atol=1e-14)


def test_a_report_at_a_limit_implies_the_least_extreme_belief():
    given = {"rule": Logarithmic(limits=(0.1, 0.9)), "utility": CARA(1)}
    assert optimal_report([0, 0.999, 1], **given) == pytest.approx([0.1, 0.9, 0.9], abs=1e-15)
    assert implied_belief(0.9, **given) == pytest.approx(expit(2 * logit(0.9)))


@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        (
            (CustomRule(lambda q: q / np.linalg.norm(q, axis=-1, keepdims=True), 2, 1), CRRA(3)),
            (Spherical(2, 1), CRRA(3)),
        ),
        ((CustomRule(np.log), CARA(2)), (Logarithmic(), CARA(2))),
        ((Quadratic(shift=2), CustomUtility(lambda x, g: -(x**-g), 2.0)), (Quadratic(shift=2), CRRA(3))),
        ((Logarithmic(), CustomUtility(lambda x: -np.exp(-x))), (Logarithmic(), CARA(1))),
        (
            (Linear(shift=1), CustomUtility(lambda x: np.sqrt(abs(x)), marginal=lambda x: 0.5 * x**-0.5)),
            (Linear(shift=1), CRRA(0.5)),
        ),
    ],
)
def test_a_users_own_rule_or_utility(own, built_in):
    vectors = [[0.2, 0.3, 0.5], [0, 1e-12, 1 - 1e-12], [0.31, 0.33, 0.36]]
    for convert in (optimal_report, implied_belief):
        for values, dim in ((EXTREMES, None), (vectors, 1)):
            found, expected = (convert(values, rule=rule, utility=u, outcome_dim=dim) for rule, u in (own, built_in))
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("rule", SCORES)
def test_payoffs(rule):
    report = np.array([0.2, 0.1, 0.7])
    np.testing.assert_allclose(payoff(report, rule=rule(3, 2), outcome_dim=0), 2 + 3 * SCORES[rule](report))
    assert payoff(0.2, rule=rule()) == pytest.approx(SCORES[rule](np.array([0.2, 0.8]))[0])


def test_utilities_and_their_inverses():
    utilities, expected = [CARA(2), CARA(0), CRRA(1, 1), CRRA(3), CRRA(0)], [-np.exp(-4), 2, np.log(3), -1 / 8, 2]
    assert [utility(2.0) for utility in utilities] == pytest.approx(expected)
    with np.errstate(all="ignore"):
        assert [u.inverse(np.array(value)) for u, value in zip(utilities, expected, strict=True)] == pytest.approx(
            [2] * 5
        )


@pytest.mark.parametrize("convert", [optimal_report, implied_belief])
@pytest.mark.parametrize("dim", [None, "outcome"])
def test_every_kind_of_array_gives_the_same(convert, dim, rng):
    values = rng.dirichlet(np.ones(3), (5, 4)).transpose(0, 2, 1).astype("float32")
    values[0, :, 0] = np.nan
    coefficients, axis = np.array([0, 1, np.nan, 3]), dim and 1
    given = {"rule": Spherical(), "outcome_dim": axis}
    expected = convert(values, utility=CARA(coefficients), **given)
    assert np.isnan(expected).sum() == 3 + 15
    np.testing.assert_allclose(
        expected[1, :, 3], convert(values[1, :, 3], rule=Spherical(), utility=CARA(3), outcome_dim=dim and 0)
    )

    lazy = convert(da.from_array(values, (2, 1, 3)), utility=CARA(da.from_array(coefficients, 2)), **given)
    np.testing.assert_allclose(lazy.compute(), expected, atol=1e-14)

    labelled = xr.DataArray(values, {"person": list("abcd")}, ("question", "outcome", "person"))
    utility = CARA(xr.DataArray(coefficients, {"person": list("abcd")}))
    found = convert(labelled.chunk(outcome=1), rule=Spherical(), utility=utility, outcome_dim=dim)
    assert found.chunks
    xr.testing.assert_allclose(found, labelled.copy(data=expected))


def test_large_empty_and_scalar_input(rng):
    given, beliefs = {"rule": Logarithmic(), "utility": CARA(1)}, rng.random(150_001)
    np.testing.assert_allclose(optimal_report(beliefs, **given), expit(logit(beliefs) / 2))
    assert optimal_report(np.empty((0, 3)), **given, outcome_dim=1).shape == (0, 3)
    assert isinstance(optimal_report(1, **given), float)


def report(belief=0.3, rule=Quadratic(), utility=CARA(1), **options):  # noqa: B008
    return optimal_report(belief, rule=rule, utility=utility, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: report([0.2, 45]), "not 45.0. Divide percentages"),
        (lambda: report(-0.1), "from 0 to 1"),
        (lambda: report("high"), "must be a number"),
        (lambda: report([0.2, 0.7], outcome_dim=0), "sums to 0.9"),
        (lambda: report([0.2, 0.8], outcome_dim="outcome"), "by its number"),
        (lambda: report(xr.DataArray([0.2, 0.8], dims="outcome"), outcome_dim="outcomes"), "Did you mean"),
        (lambda: report([0.2, 0.8], utility=CARA([1, 2, 3])), "do not broadcast"),
        (
            lambda: report(xr.DataArray([0.2], {"i": [1]}), utility=CARA(xr.DataArray([1], {"i": [2]}))),
            "different labels",
        ),
        (lambda: report(utility=CRRA(2)), "shift by at least 1"),
        (lambda: report(da.ones(3), utility=CRRA(2)), "shift by at least 1"),
        (lambda: report(rule=Logarithmic(shift=9), utility=CRRA(2)), "limits"),
        (lambda: report(utility=CARA), "must have its coefficient"),
        (lambda: report(rule=Quadratic), "brackets"),
        (lambda: CARA([1, -2]), "zero .* or positive, not -2"),
        (lambda: Quadratic(0), "positive"),
        (lambda: Quadratic(limits=(10, 90)), "from 0 to 1"),
        (lambda: report(np.full(20, 0.05), Quadratic(limits=(0.1, 0.9)), outcome_dim=0), "no choice"),
        (lambda: report(np.full(400, 1 / 400), CustomRule(np.log), outcome_dim=0), "up to 200"),
        (lambda: implied_belief(0.95, rule=Quadratic(limits=(0.1, 0.9)), utility=CARA(1)), "outside the rule's limits"),
        (lambda: report(rule=CustomRule(lambda q: q)), "not strictly proper"),
        (lambda: report(rule=CustomRule(lambda q: -np.log(q))), "not strictly proper"),
        (lambda: report(rule=CustomRule(lambda q: np.log(q) + np.array([0, 1]))), "alike"),
        (lambda: report(utility=CustomUtility(np.exp)), "concave"),
        (lambda: report(utility=CustomUtility(np.log)), "not defined"),
        (lambda: report(utility=CustomUtility(lambda x: np.sqrt(abs(x + 2)))), "marginal="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()
