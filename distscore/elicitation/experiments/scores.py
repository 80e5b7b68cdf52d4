"""The kernel, stochastic and binned scores of a report's prefixes, which share their sums."""

from dataclasses import dataclass

import numpy as np

from distscore.core.arrays import Array
from distscore.elicitation.bins import Bins
from distscore.elicitation.experiments import lattice
from distscore.gram.plan import Method
from distscore.kernels.compiler import compiled, inlined
from distscore.kernels.formulas import GaussianFormula, value
from distscore.kernels.kernels import Gaussian
from distscore.kernels.pairwise import Spans
from distscore.kernels.simd import add_to, lanes, load

SCORES = ("kernel", "stochastic", "binned")
PAPER_BINS = {1: 45, 2: 6, 3: 4}

_USUAL_EXTENT = 2.8  # of a mixture's samples along one axis
_MOST_NODES = 2**23
# Whole batches are drawn, so their size decides the draws and may not follow the processor. It fills any vector.
_PAIRS_IN_A_BATCH = 32
_LANES = lanes(np.dtype(np.float64))


@dataclass(frozen=True)
class PrefixScorer:
    """Scores a report's first samples, at ascending sizes. Every bandwidth and number of bins sees the same draws."""

    sizes: tuple[int, ...]
    outcomes: int
    bandwidths: tuple[float, ...]
    bins: tuple[int | None, ...]  # along each axis; None is the paper's choice
    pairs_per_sample: int
    method: Method

    def __call__(self, report: Array, outcomes: Array, rng: np.random.Generator) -> Array:
        """The scores, as (bandwidth, bins, score, size)."""
        sizes = np.array(self.sizes)
        scores = np.empty((len(self.bandwidths), len(self.bins), len(SCORES), len(sizes)))
        seed = rng.integers(2**64, dtype=np.uint64)
        sampled = _sampled_means(report, sizes, np.array(self.bandwidths), self.pairs_per_sample, seed)
        for row, bandwidth in enumerate(self.bandwidths):
            prefix_sums = lattice.prefix_sums if self._suits_lattice(len(report), bandwidth) else _direct_sums
            between, within = prefix_sums(report, sizes, outcomes, bandwidth)
            fit = between / (sizes * self.outcomes)
            scores[row, :, 0] = fit - within / sizes**2 / 2
            scores[row, :, 1] = fit - sampled[row] / 2
        for column, bins in enumerate(self.bins):
            scores[:, column, 2] = _binned_scores(report, sizes, outcomes, bins or PAPER_BINS[len(report)])
        return scores

    def seconds(self, features: int) -> float:
        """Projected processor time for one report."""
        points = self.sizes[-1] + self.outcomes
        pairs = self.pairs_per_sample * sum(self.sizes)
        kernel = sum(min(self._lattice_seconds(features, width), self._direct_seconds) for width in self.bandwidths)
        binning = len(self.bins) * (4e-9 * features * points + 2e-9 * self._bin_counters(features))
        return 1e-4 + kernel + binning + 4e-9 * features * points + 5e-10 * pairs * (4 + len(self.bandwidths))

    def memory(self, features: int) -> int:
        on_lattice = [width for width in self.bandwidths if self._suits_lattice(features, width)]
        nodes = max((self._nodes(features, width) for width in on_lattice), default=0)
        values = 16 * (self.sizes[-1] + self.outcomes)
        return int(8 * (values + 3 * self._bin_counters(features) + 8 * nodes))

    def _suits_lattice(self, features: int, bandwidth: float) -> bool:
        return self._lattice_seconds(features, bandwidth) < self._direct_seconds

    def _nodes(self, features: int, bandwidth: float) -> float:
        return float(lattice.nodes_along(_USUAL_EXTENT, bandwidth) ** features)

    def _lattice_seconds(self, features: int, bandwidth: float) -> float:
        if self.method == "direct" or self._nodes(features, bandwidth) > _MOST_NODES:
            return np.inf
        spreading: float = (self.sizes[-1] + self.outcomes) * (15 + 0.04 * lattice.WIDTH**features)
        return 1e-9 * (spreading + self._nodes(features, bandwidth) * (2 + 0.3 * len(self.sizes)))

    @property
    def _direct_seconds(self) -> float:
        return 4e-10 * self.sizes[-1] * (self.sizes[-1] / 2 + self.outcomes)

    def _bin_counters(self, features: int) -> int:
        return int(max(bins or PAPER_BINS[features] for bins in self.bins) ** features * len(self.sizes))


def _direct_sums(report: Array, sizes: Array, outcomes: Array, bandwidth: float) -> Array:
    """What `lattice.prefix_sums` gives, from every pair."""
    kernel = Gaussian(bandwidth)
    x = np.ascontiguousarray(report.T)
    y = outcomes.T
    earlier = Spans(np.zeros(len(x), np.int64), np.arange(len(x)))
    terms = [kernel.sums_at(x, y, np.ones(len(y))), 1 + 2 * kernel.sums_at(x, x, np.ones(len(x)), earlier)]
    return np.concatenate(terms).cumsum(axis=1)[:, sizes - 1]


def _binned_scores(report: Array, sizes: Array, outcomes: Array, count: int) -> Array:
    features = len(report)
    bins = Bins((count,) * features, (-1.0,) * features, (1.0,) * features)
    cells = count**features
    added_at = np.arange(len(sizes)).repeat(np.diff(sizes, prepend=0))
    added = np.bincount(added_at * cells + bins.categories(report.T)[:, 0], minlength=len(sizes) * cells)
    reported = added.reshape(len(sizes), cells).cumsum(axis=0) / sizes[:, None]
    happened = np.bincount(bins.categories(outcomes.T)[:, 0], minlength=cells) / outcomes.shape[1]
    return np.asarray(np.vecdot(reported, happened - reported / 2) * bins.height)


def _sampled_means(report: Array, sizes: Array, bandwidths: Array, pairs_per_sample: int, seed: np.uint64) -> Array:
    """The mean kernel value of pairs drawn with replacement from each prefix's size², as (bandwidth, size)."""
    sums = np.zeros((len(bandwidths), len(sizes), _PAIRS_IN_A_BATCH))
    _add_sampled_pairs(report, sizes, 0.5 / bandwidths**2, pairs_per_sample, seed, sums)
    return np.asarray(sums.sum(axis=-1) / (pairs_per_sample * sizes))


@inlined
def _random_pair(state: np.uint64, size: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Two numbers below `size`, from the halves of a SplitMix64 word. NumPy's draws would cost more than the kernel."""
    word = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    word = word ^ word >> np.uint64(31)
    half = np.uint64(32)
    return (word >> half) * size >> half, (word << half >> half) * size >> half


@compiled
def _add_sampled_pairs(
    points: Array, sizes: Array, rates: Array, pairs_per_sample: int, state: np.uint64, sums: Array
) -> None:
    batch = sums.shape[2]
    squared = np.empty(batch)
    first = np.empty(batch, np.uint64)
    second = np.empty(batch, np.uint64)
    for prefix, size in enumerate(sizes):
        for left in range(pairs_per_sample * size, 0, -batch):
            for pair in range(batch):
                state += np.uint64(0x9E3779B97F4A7C15)
                first[pair], second[pair] = _random_pair(state, np.uint64(size))
                squared[pair] = 0 if pair < left else np.inf
            for feature in range(len(points)):
                for pair in range(batch):
                    squared[pair] += (points[feature, first[pair]] - points[feature, second[pair]]) ** 2
            for row, rate in enumerate(rates):
                for start in range(0, batch, _LANES):
                    add_to(sums, (row, prefix, start), value(GaussianFormula(rates), load(squared, (start,)), rate))
