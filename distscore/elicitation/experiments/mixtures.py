"""The paper's random distributions: mixtures of narrow Laplace densities, each a product over the features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array

SCALE = 0.05
FEWEST_COMPONENTS, MOST_COMPONENTS = 5, 10


@dataclass(frozen=True)
class Mixture:
    weights: Array
    centres: Array  # (feature, component)

    @classmethod
    def random(cls, features: int, rng: np.random.Generator) -> Self:
        weights = 1 - rng.random(rng.integers(FEWEST_COMPONENTS, MOST_COMPONENTS + 1))
        return cls(weights / weights.sum(), rng.uniform(-1, 1, (features, len(weights))))

    def sample(self, sizes: Array, rng: np.random.Generator) -> Array:
        """Points whose first `size` are an independent sample, for each of the ascending sizes.

        No score depends on the order of the points between two sizes, so there they come component by component.
        """
        counts = rng.multinomial(np.diff(sizes, prepend=0), self.weights)
        points = np.tile(self.centres, len(sizes)).repeat(counts.ravel(), axis=1)
        # Inverting the distribution on whole arrays is several times faster than `rng.laplace`. No value is zero.
        signed = rng.random(points.shape)
        signed -= 0.5 - 2.0**-54
        noise = np.abs(signed)
        noise *= 2
        np.log(noise, out=noise)
        noise *= SCALE
        points += np.copysign(noise, signed, out=noise)
        return points

    def squared_distance(self, other: "Mixture") -> float:
        """∫(p - q)², from the overlap (1 + d) exp(-d) / 4s of two Laplace densities d scales apart."""
        centres = np.hstack([self.centres, other.centres])
        weights = np.concatenate([self.weights, -other.weights])
        apart = np.abs(centres[:, :, None] - centres[:, None, :]) / SCALE
        return float(weights @ ((1 + apart) * np.exp(-apart) / (4 * SCALE)).prod(axis=0) @ weights)
