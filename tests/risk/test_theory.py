"""The results of Peysakhovich and Plagborg-Møller (2012), and its remedies."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import distscore as ds
from distscore.risk import (
    CARA,
    CRRA,
    CustomUtility,
    Linear,
    Logarithmic,
    Quadratic,
    Spherical,
    binary_lottery,
    coarsening,
    in_utiles,
    optimal_report,
    payoff,
    violates_dominance,
)

BOUNDED = st.sampled_from([Quadratic, Spherical])
COEFFICIENTS, FACTORS, LIKELY = st.floats(0.05, 20), st.floats(1.1, 5), st.floats(0.51, 0.999)
SETTINGS = st.one_of(
    st.tuples(st.builds(Logarithmic, st.floats(0.2, 5)), st.just(CARA)),
    st.tuples(BOUNDED.map(lambda rule: rule(shift=1.5)), st.sampled_from([CARA, CRRA])),
)
VECTORS = st.lists(st.integers(0, 50), min_size=3, max_size=7).filter(any).map(lambda v: np.array(v) / sum(v))


@given(SETTINGS, COEFFICIENTS)
def test_lemma_1_reports_are_continuous_increasing_and_symmetric(setting, coefficient):
    rule, family = setting
    beliefs = np.linspace(0, 1, 201)
    reports, nudged = optimal_report([beliefs, beliefs * (1 - 1e-9)], rule=rule, utility=family(coefficient))
    assert (np.diff(reports) > 0).all()
    assert abs(reports - nudged)[:-1].max() < 1e-7
    np.testing.assert_allclose(reports, 1 - reports[::-1], atol=1e-12)


@given(SETTINGS, COEFFICIENTS, FACTORS, LIKELY)
def test_proposition_1_shading_is_towards_a_half_and_grows_with_aversion(setting, coefficient, factor, belief):
    rule, family = setting
    less, more = optimal_report(belief, rule=rule, utility=family([coefficient, coefficient * factor]))
    assert 0.5 < more < less < belief


@given(BOUNDED, COEFFICIENTS, FACTORS, LIKELY)
def test_corollary_1_scale_and_shift(kind, coefficient, factor, belief):
    def change(utility, scale=1, shift=0):
        rules = kind(1, 2), kind(scale, 2 * scale + shift)
        before, after = (belief - optimal_report(belief, rule=rule, utility=utility) for rule in rules)
        return after - before

    increasing_absolute = CustomUtility(lambda x: x - x * x / 20)
    increasing_relative, decreasing_relative = CARA(coefficient), CRRA(coefficient, wealth=-0.5)
    assert change(increasing_relative, scale=factor) > 0 > change(decreasing_relative, scale=factor)
    assert change(increasing_absolute, shift=factor) > 0 > change(CRRA(coefficient), shift=factor)
    assert change(CRRA(coefficient), scale=factor) == pytest.approx(0, abs=1e-12)
    assert change(CARA(coefficient), shift=factor) == pytest.approx(0, abs=1e-12)


@given(SETTINGS, COEFFICIENTS, VECTORS, st.randoms())
def test_lemma_2_vectors_are_continuous_symmetric_and_keep_their_zeros(setting, coefficient, belief, random):
    order = random.sample(range(len(belief)), len(belief))
    nearby = belief * np.linspace(1, 1 + 1e-8, len(belief))
    beliefs = [belief, belief[order], nearby / nearby.sum()]
    report, permuted, nudged = optimal_report(beliefs, rule=setting[0], utility=setting[1](coefficient), outcome_dim=1)
    np.testing.assert_allclose(permuted, report[order], atol=1e-12)
    np.testing.assert_allclose(nudged, report, atol=1e-7)
    assert ((report == 0) == (belief == 0)).all()
    assert ((report == 1) == (belief == 1)).all()


@given(SETTINGS, COEFFICIENTS, VECTORS)
def test_proposition_2_ratios_are_compressed(setting, coefficient, belief):
    report = optimal_report(belief, rule=setting[0], utility=setting[1](coefficient), outcome_dim=0)
    more, less = np.nonzero((belief[:, None] > belief) & (belief > 0))
    assume(len(more))
    assert (belief[more] / belief[less] > report[more] / report[less]).all()
    assert (report[more] > report[less]).all()


@given(SETTINGS, COEFFICIENTS, st.sampled_from([None, np.sqrt, np.exp]))
def test_proposition_3_a_naive_decider_violates_dominance(setting, coefficient, decider):
    better, even, prizes = [2 / 3 + 1e-5, 0, 1 / 3 - 1e-5], np.full(3, 1 / 3), [5, 5, 0]
    options = {"rule": setting[0], "decider": decider}
    assert violates_dominance(better, even, prizes, utility=setting[1](coefficient), **options)
    assert violates_dominance(even, better, prizes, utility=setting[1](coefficient), **options)
    assert not violates_dominance(better, even, prizes, utility=CARA(0), **options)


@given(SETTINGS, COEFFICIENTS, LIKELY, st.floats(0, 1))
def test_dominance_is_safe_with_two_outcomes(setting, coefficient, p, q):
    assert not violates_dominance([p, 1 - p], [q, 1 - q], [1, 0], rule=setting[0], utility=setting[1](coefficient))


def test_a_reversed_preference_without_dominance_is_no_violation():
    first, second, prizes = np.array([0.7, 0, 0.3]), np.full(3, 1 / 3), np.array([5, 6, 0])
    options = {"rule": Logarithmic(), "utility": CARA(2)}
    reports = optimal_report([first, second], outcome_dim=1, **options)
    assert (reports[0] - reports[1]) @ prizes < 0
    assert not violates_dominance(first, second, prizes, **options)


@pytest.mark.parametrize("wrap", [np.array, da.array, lambda rows: xr.DataArray(rows, dims=("case", "outcome"))])
def test_neither_a_coarse_nor_a_fine_question_is_always_better(wrap):
    options = {"rule": Logarithmic(), "utility": CARA(1)}
    beliefs = wrap([[1 / 3, 1 / 3, 1 / 3], [1 / 2, 1 / 4, 1 / 4]])
    belief, finely, coarsely = (np.asarray(part)[:, 0] for part in coarsening(beliefs, [[0], [1, 2]], **options))
    np.testing.assert_allclose([belief, finely, coarsely], [[1 / 3, 1 / 2], [1 / 3, 2**0.5 - 1], [2**0.5 - 1, 1 / 2]])
    found = violates_dominance(wrap([[0.67, 0, 0.33], [0.9, 0, 0.1]]), wrap([[1 / 3] * 3] * 2), [1, 1, 0], **options)
    assert np.asarray(found).tolist() == [True, False]


def best_report(belief, scheme, worth):
    def loss(q):
        return -np.array([belief, 1 - belief]) @ worth(payoff([q, 1 - q], rule=scheme))

    return minimize_scalar(loss, bounds=(0.1, 0.9), options={"xatol": 1e-9}).x


@pytest.mark.parametrize(
    ("rule", "assumed", "others"),
    [
        (Logarithmic(shift=-1), CARA(2), [CARA(3), CARA(1.5)]),
        (Quadratic(shift=2), CRRA(0.5), [CRRA(2), CARA(0.3)]),
        (Spherical(shift=1), CustomUtility(np.log), [CRRA(0.8)]),
    ],
)
def test_utiles_make_only_the_assumed_forecaster_truthful(rule, assumed, others):
    scheme, beliefs = in_utiles(rule, assumed), [0, 0.2, 0.75, 1]
    np.testing.assert_allclose(assumed(payoff(0.3, rule=scheme)), payoff(0.3, rule=rule))
    np.testing.assert_allclose(optimal_report(beliefs, rule=scheme, utility=assumed), beliefs, atol=1e-10)
    vector = optimal_report([0.1, 0.2, 0.7], rule=scheme, utility=assumed, outcome_dim=0)
    np.testing.assert_allclose(vector, [0.1, 0.2, 0.7], atol=1e-10)
    for utility in others:
        report = optimal_report(0.75, rule=scheme, utility=utility)
        assert report == pytest.approx(best_report(0.75, scheme, utility), abs=1e-6)
        assert abs(report - 0.75) > 1e-3


@pytest.mark.parametrize("rule", [Quadratic(7), Spherical(), Logarithmic(limits=(0.1, 0.9))])
def test_the_binary_lottery_makes_everyone_truthful(rule):
    scheme = binary_lottery(rule)
    assert payoff(list(rule.bounds), rule=scheme) == pytest.approx([0, 1])
    assert best_report(0.75, scheme, lambda chance: chance * CARA(3)(10) + (1 - chance) * CARA(3)(0)) == pytest.approx(
        0.75
    )
    assert optimal_report(0.75, rule=scheme, utility=CRRA([0.5, 9])) == pytest.approx([0.75, 0.75])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: binary_lottery(Logarithmic()), "no least score"),
        (lambda: binary_lottery(Linear()), "proper rule"),
        (lambda: in_utiles(Quadratic(), CARA(1)), "Shift the rule"),
        (lambda: optimal_report(0.7, rule=in_utiles(Quadratic(shift=-1.01), CARA(1)), utility=CARA(0)), "several"),
        (lambda: coarsening([0.5, 0.5, 0], [[0], [1]], rule=Quadratic(), utility=CARA(1)), "each position"),
        (lambda: violates_dominance([1, 0], [0, 1], [1, 2, 3], rule=Quadratic(), utility=CARA(1)), "one finite prize"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()
