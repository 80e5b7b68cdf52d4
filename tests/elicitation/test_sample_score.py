import numpy as np
import pytest
import xarray as xr

import distscore as ds
from tests import oracles

UNIT = ds.Gaussian(1.0)


@pytest.mark.parametrize("kernel", oracles.KERNELS, ids=repr)
def test_matches_the_oracle(kernel, rng):
    report, outcomes = rng.normal(size=(40, 3)), rng.normal(size=(300, 3))
    expected = oracles.sample_score(kernel, report, outcomes, 0.01)
    assert ds.sample_score(report, outcomes, kernel=kernel, fee=0.01) == pytest.approx(expected, rel=1e-11)


def test_one_outcome_needs_no_sample_dimension():
    assert ds.sample_score([1, 2, 6], 4, kernel=ds.Energy()) == pytest.approx(-11 / 9)
    assert ds.sample_score([[0, 0], [3, 4]], [3, 0], kernel=ds.Energy()) == pytest.approx(-2.25)


def test_the_divergence_is_half_the_squared_mmd(rng):
    report, truth = rng.normal(size=(2, 50, 2))
    lost = ds.sample_score(truth, truth, kernel=UNIT) - ds.sample_score(report, truth, kernel=UNIT)
    assert lost == pytest.approx(ds.mmd2(report, truth, kernel=UNIT, unbiased=False) / 2)


@pytest.mark.parametrize(("forecasters", "size"), [(3, 2300), (700, 37), (5, 1)])
def test_many_reports_score_as_each_does_alone(rng, forecasters, size):
    reports, outcomes = rng.normal(size=(size, forecasters, 2)), rng.normal(size=(150, 2))
    scores = ds.sample_score(reports, outcomes, kernel=UNIT, forecaster_dim=1)
    np.testing.assert_allclose(scores, [oracles.sample_score(UNIT, one, outcomes) for one in reports.swapaxes(0, 1)])


@pytest.mark.parametrize("kernel", [UNIT, ds.Energy(), ds.Delta()], ids=repr)
def test_the_score_is_strictly_proper(kernel, rng):
    points, (belief, *others) = rng.normal(size=(6, 2)), rng.dirichlet(np.ones(6), 40)
    reports = np.array([belief, *others, *(0.99 * belief + 0.01 * other for other in others)])
    options = {"report_weights": reports, "outcome_weights": belief, "forecaster_dim": 0}
    scores = ds.sample_score(np.broadcast_to(points, (len(reports), 6, 2)), points, kernel=kernel, **options)
    assert scores[0] > scores[1:].max()


@pytest.mark.parametrize("cross_pairs", [False, True])
def test_the_stochastic_score_is_unbiased_and_knows_its_error(cross_pairs, rng):
    report, outcomes = rng.normal(size=(60, 2)), rng.normal(size=(50, 2))
    copies = dict.fromkeys(range(600), report) | {"short": report[:1]}
    found = ds.elicitation.stochastic_score(copies, outcomes, kernel=UNIT, cross_pairs=cross_pairs, fee=0.1)
    errors = found.sample_score.values[:-1] - oracles.sample_score(UNIT, report, outcomes, 0.1)
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(600)
    assert found.standard_error.values[:-1].mean() == pytest.approx(errors.std(), rel=0.1)


def test_padded_reports_pay_only_for_their_samples():
    reports = xr.DataArray([[1, 2, 6], [4, np.nan, np.nan]], {"forecaster": ["a", "b"]}, ("forecaster", "sample"))
    scores = ds.sample_score(reports, [4], kernel=ds.Energy(), fee=1, nan_policy="omit")
    assert scores.to_series().to_dict() == pytest.approx({"a": -11 / 9 - 3, "b": -1})


@pytest.mark.parametrize(("options", "message"), [({"kernel": ds.Gaussian()}, "proper"), ({"fee": -1}, "fee")])
def test_bad_rules_are_refused(options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.sample_score([1, 2], [3], **{"kernel": UNIT, **options})
