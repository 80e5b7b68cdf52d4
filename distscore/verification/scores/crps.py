"""The continuous ranked probability score (Gneiting and Raftery, 2007)."""

import numpy as np

from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import too_large
from distscore.verification.kernel_rule import (
    KernelRule,
    Parts,
    census_of_numbers,
    kernel_outputs,
    parts_from,
    unless_unobserved,
)
from distscore.verification.loops import scalars
from distscore.verification.score import Share


class Crps(KernelRule):
    outputs = kernel_outputs("crps", "continuous ranked probability score", "CRPS", in_input_units=True)

    @property
    def kernel_description(self) -> str:
        return "Energy(exponent=1.0)"

    def parts(self, cases: Ensembles, share: Share) -> Parts:
        sums = scalars.distance_sums(cases.forecast[..., 0], cases.observed[:, 0], cases.weights)
        between, within, pair_weight, weight, members = sums
        if np.isinf(between).any() or np.isinf(within).any():
            raise too_large()
        within = unless_unobserved(within, cases)
        return parts_from(between[None], within[None], weight, pair_weight, census_of_numbers(cases, members))
