"""The rules for ensembles of vectors: any kernel's score, and the variogram score."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distscore.core.arrays import Array, slices_up_to
from distscore.core.errors import InputError
from distscore.kernels.formulas import Formula
from distscore.kernels.kernels import BandwidthKernel, Energy, Kernel
from distscore.kernels.pairwise import LARGEST, Spans
from distscore.verification.ensembles import Ensembles, too_large
from distscore.verification.loops import vectors
from distscore.verification.rules import Crps, Parts, Rule, Share, parts_from

MOST_MEMBERS_OF_A_FIELD = 4096  # whose matrix of distances takes 128 MiB

_SHORT_VECTOR = 32
_SMALL_ENSEMBLE = 512
_VALUES_OF_MATRICES = 2**16  # which stay in the cache
_VALUES_IN_A_TILE = 4096  # for each lane of `sums_across_cases`


class Complete(NamedTuple):
    """Cases without NaN: a dropped feature is zero throughout, and a member with a hole has no weight."""

    forecast: Array
    observed: Array
    weights: Array
    kept: Array  # (case, feature)
    has_nan: Array

    @classmethod
    def assumed(cls, cases: Ensembles) -> "Complete":
        kept = np.broadcast_to(True, cases.observed.shape)
        return cls(cases.forecast, cases.observed, cases.member_weights, kept, np.zeros(len(kept), bool))

    @classmethod
    def of(cls, cases: Ensembles) -> "Complete":
        forecast, observed = cases[:2]
        if _is_moderate(observed) and _is_moderate(forecast):
            return cls.assumed(cases)
        kept, holes, forecast = vectors.without_nan(forecast, observed, _scales(cases))
        observed, has_nan = np.where(kept, observed, 0), np.asarray(holes.any(axis=1) | ~kept.all(axis=1))
        if not (_is_moderate(observed) and _is_moderate(forecast)):
            raise too_large()
        return cls(forecast, observed, np.where(holes, 0.0, cases.member_weights), kept, has_nan)

    @property
    def features(self) -> Array:
        is_whole = not self.has_nan.any()
        return np.full(len(self.kept), self.kept.shape[1]) if is_whole else np.count_nonzero(self.kept, axis=1)


def _is_moderate(values: Array) -> bool:
    return bool(float(values.min()) >= -LARGEST and float(values.max()) <= LARGEST)


class Distances(NamedTuple):
    """What a slab of features tells about some cases. Slabs merge, so a field need never be in memory whole."""

    squared: Array
    weights: Array
    features: Array
    has_nan: Array
    factors: Array

    @classmethod
    def of(cls, cases: Ensembles) -> "Distances":
        complete, scales, members = Complete.assumed(cases), _scales(cases), cases.forecast.shape[1]
        # Looking for NaN would take a pass of its own, and the distances show it anyway.
        squared = vectors.squared_distances(*complete[:2], scales) if _is_moderate(cases.observed) else None
        if squared is None or not (squared[:, members, :members] <= LARGEST**2).all():
            complete = Complete.of(cases)
            squared = vectors.squared_distances(*complete[:2], scales)
        factors = np.ones(len(squared)) if cases.factors is None else cases.factors
        return cls(squared, complete.weights, complete.features, complete.has_nan, factors)

    def merged(self, other: "Distances") -> "Distances":
        """A member that loses its weight in one slab has none, unless the whole case has none and so scores zero."""
        factors, both = np.minimum(self.factors, other.factors), (self.weights, other.weights)
        weights = np.where(factors[:, None] > 0, np.minimum(*both), np.maximum(*both))
        features, has_nan = self.features + other.features, self.has_nan | other.has_nan
        return Distances(self.squared + other.squared, weights, features, has_nan, factors)


@dataclass(frozen=True)
class KernelScore(Rule):
    kernel: Kernel
    long_name: str = "kernel score"
    takes_vectors: ClassVar[bool] = True

    @property
    def attrs(self) -> dict[str, Any]:
        return {"long_name": self.long_name, "kernel": repr(self.kernel)}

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
                complete = Complete.of(cases)
                sums = vectors.sums_across_cases(formula, *complete[:3], _scales(cases))
                return self._parts(sums, complete.weights, complete.features, complete.has_nan)
            if members <= _SMALL_ENSEMBLE:
                return self.parts_from_distances(Distances.of(cases))
        return self._case_by_case(cases, share)

    def parts_from_distances(self, distances: Distances) -> Parts:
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
        weight, pair_weight, members = _weight_sums(weights)
        at_zero = np.where(features > 0, self.kernel.diagonal(np.zeros((1, 1))), np.nan)
        between, within = at_zero * weight - sums[0], at_zero * pair_weight - sums[1]
        return parts_from(between, within, weight, pair_weight, members, features, has_nan)

    def _case_by_case(self, cases: Ensembles, share: Share) -> Parts:
        complete, scales = Complete.of(cases), _scales(cases)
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
        counts = _weight_sums(complete.weights)[2], complete.features, complete.has_nan
        return Parts(parts[0], parts[1], parts[2], *counts)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _from_matrices(self, matrices: Array, weights: Array) -> Array:
        """The observation is each matrix's last row."""
        weights = weights / weights.sum(axis=1, keepdims=True)
        diagonal, by_row = matrices.diagonal(0, -2, -1), np.matvec(matrices[..., :-1], weights)
        own, within = np.vecdot(diagonal[..., :-1], weights), np.vecdot(by_row[..., :-1], weights)
        apart = (within - np.vecdot(diagonal[..., :-1], weights**2)) / (2 * _weight_sums(weights)[1])
        return self._finite(np.array([(own + diagonal[..., -1]) / 2 - by_row[..., -1], own - within, own - apart]))

    def _one_case(self, members: Array, outcome: Array, weights: Array, share: Share) -> Array:
        """Each share takes rows of the lower triangle with an equal area. The first also takes all else."""
        start, stop = (round(len(members) * (edge / share.of) ** 0.5) for edge in (share.number, share.number + 1))
        spans = Spans(np.zeros(stop - start, np.int64), np.arange(start, stop))
        within = self.kernel.sums_at(members[start:stop], members[:stop], weights[:stop], spans) @ weights[start:stop]
        pair_weight = _weight_sums(weights[None])[1][0] or np.nan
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


@dataclass(frozen=True, eq=False)
class Variogram(Rule):
    """Its d is the weighted sum, over ordered pairs of features, of (|xᵢ - xⱼ|^order - |yᵢ - yⱼ|^order)²."""

    order: float = 0.5
    pair_weights: Array | None = None
    takes_vectors: ClassVar[bool] = True

    @property
    def attrs(self) -> dict[str, Any]:
        return {"long_name": "variogram score", "kernel": f"variogram of order {self.order:g}", "order": self.order}

    def seconds(self, members: int, features: int) -> float:
        return 1e-9 * (20 + features * (members + features * (members + 32) / 6))

    def can_share(self, members: int, features: int) -> bool:
        return True

    def parts(self, cases: Ensembles, share: Share) -> Parts:
        complete = Complete.of(cases)
        weight, pair_weight, members = _weight_sums(complete.weights)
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
        return Parts(skill, spread, fair_spread, members, complete.features, complete.has_nan)


def _scales(cases: Ensembles) -> Array:
    return np.ones(cases.observed.shape[1]) if cases.feature_weights is None else np.sqrt(cases.feature_weights)


def _weight_sums(weights: Array) -> tuple[Array, Array, Array]:
    """Σ wᵢ, Σ wᵢwⱼ over i < j, and the number above zero."""
    rows = weights[:1] if weights.strides[0] == 0 else weights
    before = np.cumsum(rows, axis=1)
    sums = before[:, -1], np.einsum("ij,ij->i", rows[:, 1:], before[:, :-1]), np.count_nonzero(rows, axis=1)
    weight, pair_weight, members = (np.broadcast_to(one, len(weights)) for one in sums)
    return weight, pair_weight, members
