"""The Brier score of the events "above the threshold"."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from distscore.core.arrays import unmasked
from distscore.core.errors import InputError
from distscore.forecasts.ensembles import Ensembles
from distscore.verification.kernel_rule import (
    KernelRule,
    Parts,
    census_of_numbers,
    kernel_outputs,
    parts_from,
    unless_unobserved,
)
from distscore.verification.member_sums import member_sums, rounded_like
from distscore.verification.score import JobKey, Share

_MOST_THRESHOLDS = 1000


@dataclass(frozen=True, eq=False)
class BrierScore(KernelRule):
    outputs = kernel_outputs("brier_score", "Brier score", "Brier score")
    job_keys: ClassVar = {"thresholds": JobKey(list[float], [], "For the Brier score of exceeding it.", "threshold")}
    required_keys = ("thresholds",)
    is_weighted = False

    thresholds: Any  # a number, or a list, which gives the score a dimension

    def __post_init__(self) -> None:
        values = unmasked(self.thresholds)
        if values.dtype.kind not in "iuf" or values.ndim > 1 or not (values.size and np.isfinite(values).all()):
            raise InputError(f"The thresholds must be a finite number or a list of such, not {self.thresholds!r}.")
        object.__setattr__(self, "thresholds", tuple(map(float, values)) if values.ndim else float(values))

    @classmethod
    def from_job(cls, job: Any) -> "BrierScore":
        if len(job.thresholds) > _MOST_THRESHOLDS:
            raise InputError(f"There are {len(job.thresholds):,} thresholds, and the limit is {_MOST_THRESHOLDS:,}.")
        return cls(list(dict.fromkeys(job.thresholds)), estimators=job.estimators)

    @property
    def kernel_description(self) -> str:
        return "whether both lie on one side of the threshold"

    @property
    def labels(self) -> dict[str, tuple[float, ...]]:
        return {"threshold": self.thresholds} if isinstance(self.thresholds, tuple) else {}

    def parts(self, cases: Ensembles, share: Share) -> Parts:
        thresholds = self.labels.get("threshold", (self.thresholds,))
        observed, sums = cases.observed[:, 0], member_sums(cases, thresholds)
        happened = observed > rounded_like(thresholds, observed)[:, None]
        # With weights, rounding can leave the sum of all a hair below the sum of those above.
        rest = np.maximum(sums.weight - sums.exceeding, 0)
        between = unless_unobserved(np.where(happened, rest, sums.exceeding), cases)
        within = unless_unobserved(sums.exceeding * rest, cases)
        return parts_from(between, within, sums.weight, sums.pair_weight, census_of_numbers(cases, sums.members))
