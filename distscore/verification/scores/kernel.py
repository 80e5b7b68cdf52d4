"""The kernel score of any kernel, for numbers or for vectors."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from distscore.core.arrays import Array, slices_up_to
from distscore.core.errors import InputError
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import Census
from distscore.kernels.formulas import Formula
from distscore.kernels.kernels import BandwidthKernel, Energy, Kernel, require_fixed_kernel
from distscore.kernels.pairwise import Spans
from distscore.verification.distances import CompleteCases, Distances, feature_scales, weight_sums
from distscore.verification.kernel_rule import KernelRule, Parts, kernel_outputs, parts_from
from distscore.verification.loops import vectors
from distscore.verification.score import Evaluation, Share
from distscore.verification.scores.crps import Crps

MOST_MEMBERS_OF_A_FIELD = 4096  # whose matrix of distances takes 128 MiB

_SHORT_VECTOR = 32
_SMALL_ENSEMBLE = 512
_VALUES_OF_MATRICES = 2**16  # which stay in the cache
_VALUES_IN_A_TILE = 4096  # for each lane of `sums_across_cases`


@dataclass(frozen=True)
class KernelScore(KernelRule):
    outputs = kernel_outputs("kernel_score", "kernel score", "kernel score")
    required_keys: ClassVar[tuple[str, ...]] = ("kernel",)

    kernel: Kernel = field(default_factory=Energy)
    takes_vectors: bool = True  # type: ignore[misc]

    def __post_init__(self) -> None:
        require_fixed_kernel(self.kernel)

    @classmethod
    def from_job(cls, job: Any) -> Self:
        """It scores single numbers, unless the job says what forms a vector."""
        return cls(estimators=job.estimators, kernel=job.kernel.build(), takes_vectors=bool(job.vector_dims))

    @property
    def kernel_description(self) -> str:
        return repr(self.kernel)

    @property
    def labels(self) -> dict[str, tuple[float, ...]]:
        return {"bandwidth": self.kernel.bandwidths} if self.kernel.bandwidths else {}

    def seconds(self, members: int, features: int) -> float:
        if self._is_crps(features):
            return Crps().seconds(members, features)
        overhead = 1e-9 * (20 + members * features / 2) if self._formula else 1e-5
        return overhead + members * (members + 1) / 2 * self.kernel.seconds_per_pair(features)

    def can_share(self, members: int, features: int) -> bool:
        return members > _SMALL_ENSEMBLE and not self._is_crps(features)

    def can_take_slabs(self, members: int) -> bool:
        return self._formula is not None and members <= MOST_MEMBERS_OF_A_FIELD

    def parts(self, cases: Ensembles, share: Share) -> Parts:
        count, members, features = cases.forecast.shape
        if self._is_crps(features) and cases.feature_weights is None:
            return Crps().parts(cases, share)
        if (formula := self._formula) is not None and share.of == 1:
            fills_lanes = count >= 8 or members <= _SMALL_ENSEMBLE // 4
            if features <= _SHORT_VECTOR and members * features <= _VALUES_IN_A_TILE and fills_lanes:
                complete = CompleteCases.of(cases)
                sums = vectors.sums_across_cases(formula, *complete[:3], feature_scales(cases))
                return self._parts(sums, complete.weights, complete.features, complete.has_nan)
            if members <= _SMALL_ENSEMBLE:
                return self._parts_from_distances(Distances.of(cases))
        return self._case_by_case(cases, share)

    def evaluate_distances(self, distances: Distances) -> Evaluation:
        return self.evaluation(self._parts_from_distances(distances), distances.factors)

    def _parts_from_distances(self, distances: Distances) -> Parts:
        assert self._formula is not None
        sums = vectors.sums_from_distances(self._formula, distances.squared, distances.weights)
        return self._parts(sums, distances.weights, distances.features, distances.has_nan)

    @property
    def _formula(self) -> Formula | None:
        """Where the kernel is a compiled function of the distance."""
        return self.kernel.formula(1) if isinstance(self.kernel, BandwidthKernel | Energy) else None

    def _is_crps(self, features: int) -> bool:
        return features == 1 and self.kernel == Energy()

    def _parts(self, sums: Array, weights: Array, features: Array, has_nan: Array) -> Parts:
        weight, pair_weight, members = weight_sums(weights)
        at_zero = np.where(features > 0, self.kernel.diagonal(np.zeros((1, 1))), np.nan)
        between, within = at_zero * weight - sums[0], at_zero * pair_weight - sums[1]
        return parts_from(between, within, weight, pair_weight, Census(members, features, has_nan))

    def _case_by_case(self, cases: Ensembles, share: Share) -> Parts:
        complete, scales = CompleteCases.of(cases), feature_scales(cases)
        count, size = complete.weights.shape
        parts = np.full((3, self.kernel.outputs, count), np.nan)
        is_plain = ~complete.has_nan & (complete.weights > 0).all(axis=1) & (size <= _SMALL_ENSEMBLE // 4)
        if len(plain := np.flatnonzero(is_plain)):
            self.kernel.diagonal(complete.forecast[plain[0]] * scales)  # which checks a custom kernel
            for part in slices_up_to(slice(0, len(plain)), _VALUES_OF_MATRICES / size**2):
                forecast, observed, weights = (column[plain[part]] for column in complete[:3])
                points = np.concatenate([forecast, observed[:, None]], axis=1) * scales
                parts[..., plain[part]] = self._from_matrices(self.kernel.matrices(points), weights)
        for case in np.flatnonzero(~is_plain):
            forecast, observed, weights, kept, _ = (column[case] for column in complete)
            if weights.any() and kept.any():
                members, outcome = ((rows * scales)[:, kept] for rows in (forecast[weights > 0], observed[None]))
                parts[..., case] = self._one_case(members, outcome, weights[weights > 0] / weights.sum(), share)
        return Parts(parts[0], parts[1], parts[2], complete.census)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _from_matrices(self, matrices: Array, weights: Array) -> Array:
        """The observation is each matrix's last row."""
        weights = weights / weights.sum(axis=1, keepdims=True)
        diagonal, by_row = matrices.diagonal(0, -2, -1), np.matvec(matrices[..., :-1], weights)
        own, within = np.vecdot(diagonal[..., :-1], weights), np.vecdot(by_row[..., :-1], weights)
        apart = (within - np.vecdot(diagonal[..., :-1], weights**2)) / (2 * weight_sums(weights)[1])
        return self._finite(np.array([(own + diagonal[..., -1]) / 2 - by_row[..., -1], own - within, own - apart]))

    def _one_case(self, members: Array, outcome: Array, weights: Array, share: Share) -> Array:
        """Each share takes rows of the lower triangle with an equal area. The first also takes all else."""
        start, stop = (round(len(members) * (edge / share.of) ** 0.5) for edge in (share.number, share.number + 1))
        spans = Spans(np.zeros(stop - start, np.int64), np.arange(start, stop))
        within = self.kernel.sums_at(members[start:stop], members[:stop], weights[:stop], spans) @ weights[start:stop]
        pair_weight = weight_sums(weights[None])[1][0] or np.nan
        parts = np.array([np.zeros_like(within), -2 * within, -within / pair_weight])
        if share.number == 0:
            diagonal, between = self.kernel.diagonal(members), self.kernel.sums_at(members, outcome, np.ones(1))
            own = diagonal @ weights
            parts[0] += (own + self.kernel.diagonal(outcome)) / 2 - between @ weights
            parts[1] += own - diagonal @ weights**2
            parts[2] += own
        return self._finite(parts)

    def _finite(self, parts: Array) -> Array:
        if not np.isfinite(parts[:2]).all():
            raise InputError(f"{self.kernel} overflows on these values. Rescale them.")
        return parts
