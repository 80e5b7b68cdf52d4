"""Scores, utilities and quadrature, written out plainly."""

import numpy as np
from scipy import optimize, special, stats

import distscore as ds

risk = ds.risk
SCORES = {
    risk.Logarithmic: np.log,
    risk.Quadratic: lambda q: 2 * q - q @ q,
    risk.Brier: lambda q: -((q - np.eye(len(q))) ** 2).sum(axis=1),
    risk.Spherical: lambda q: q / np.sqrt(q @ q),
    risk.Linear: lambda q: q,
}

LOGNORMAL = {
    "beliefs": stats.beta(5, 2),
    "rule": risk.Quadratic(shift=2),
    "utility": risk.CRRA,
    "risk_aversion": stats.lognorm(0.4, loc=1, scale=np.exp(0.8)),
}
GAMMA = {
    "beliefs": stats.beta(1.5, 4),
    "rule": risk.Spherical(),
    "utility": risk.CARA,
    "risk_aversion": stats.gamma(2, scale=1.5),
}
EXPONENTIAL = {
    "beliefs": stats.beta(8, 2),
    "rule": risk.Logarithmic(),
    "utility": risk.CARA,
    "risk_aversion": stats.expon(scale=3),
}


def expected_utility(report, belief, rule, utility):
    money = rule.shift + rule.scale * SCORES[type(rule)](report)
    if isinstance(utility, risk.CARA):
        return belief @ -np.expm1(-utility.coefficient * money) / utility.coefficient
    return belief @ special.boxcox(utility.wealth + money, 1 - utility.coefficient)


def maximised(belief, rule, utility):
    low, high = rule.limits or (1e-9, 1)
    start = np.full(len(belief), 1 / len(belief))
    size = abs(
        expected_utility(start, belief, rule, utility)
        - expected_utility(0.9 * start + 0.1 * belief, belief, rule, utility)
    )
    return optimize.minimize(
        lambda report: -expected_utility(report, belief, rule, utility) / (100 * size),
        start,
        method="SLSQP",
        bounds=[(low, high)] * len(belief),
        constraints={"type": "eq", "fun": lambda report: report.sum() - 1},
        options={"ftol": 1e-15, "maxiter": 500},
    ).x


def strata(distribution, count):
    """Equally likely values: the means of slices of a distribution."""
    return distribution.ppf((np.arange(count * 20) + 0.5) / (count * 20)).reshape(count, 20).mean(axis=1)


def whole_population(beliefs, rule, utility, risk_aversion, count=1000):
    """The reports of every combination of belief and risk aversion."""
    beliefs = strata(beliefs, 800) if hasattr(beliefs, "ppf") else np.array([beliefs])
    return risk.optimal_report(beliefs[:, None], rule=rule, utility=utility(strata(risk_aversion, count)))


def analysis(setting):
    return {key: value for key, value in setting.items() if key != "beliefs"}
