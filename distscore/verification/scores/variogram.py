"""The variogram score (Scheuerer and Hamill, 2015)."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import too_large
from distscore.verification.distances import CompleteCases, weight_sums
from distscore.verification.kernel_rule import KernelRule, Parts, kernel_outputs
from distscore.verification.loops import vectors
from distscore.verification.score import JobKey, Share


@dataclass(frozen=True, eq=False)
class Variogram(KernelRule):
    """Its d is the weighted sum, over ordered pairs of features, of (|xᵢ - xⱼ|^order - |yᵢ - yⱼ|^order)²."""

    outputs = kernel_outputs("variogram_score", "variogram score", "variogram score")
    job_keys: ClassVar = {"order": JobKey(float, 0.5, "Of the variogram score.")}
    takes_vectors = True

    order: float = 0.5
    pair_weights: Array | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.order, Real) and 0 < self.order <= 2):
            raise InputError(f"The order must be above 0 and at most 2, not {self.order!r}.")
        object.__setattr__(self, "order", float(self.order))

    @property
    def kernel_description(self) -> str:
        return f"variogram of order {self.order:g}"

    def attrs(self, output: str) -> dict[str, Any]:
        return super().attrs(output) | {"order": self.order}

    def seconds(self, members: int, features: int) -> float:
        return 1e-9 * (20 + features * (members + features * (members + 32) / 6))

    def can_share(self, members: int, features: int) -> bool:
        return True

    def parts(self, cases: Ensembles, share: Share) -> Parts:
        complete = CompleteCases.of(cases)
        weight, pair_weight, _ = weight_sums(complete.weights)
        scales = complete.kept * (1.0 if cases.feature_weights is None else cases.feature_weights)
        rows = range(share.number, scales.shape[1], share.of)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = complete.weights / np.where(complete.features > 0, weight, np.nan)[:, None]
            skill, score = vectors.variogram_sums(*complete[:2], shares, scales, self.pair_weights, self.order, rows)
            if np.isinf(skill).any():
                raise too_large()
            skill = np.where((complete.features > 0) & (weight > 0), skill, np.nan)[None]
            spread = 2 * (skill - score)
            fair_spread = spread * weight**2 / np.where(pair_weight > 0, 2 * pair_weight, np.nan)
        return Parts(skill, spread, fair_spread, complete.census)
