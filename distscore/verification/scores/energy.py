"""The energy score: the kernel score of the distance itself."""

from typing import Any, Self

from distscore.verification.kernel_rule import kernel_outputs
from distscore.verification.scores.kernel import KernelScore


class EnergyScore(KernelScore):
    outputs = kernel_outputs("energy_score", "energy score", "energy score", in_input_units=True)
    required_keys = ()

    @classmethod
    def from_job(cls, job: Any) -> Self:
        return cls(estimators=job.estimators)
