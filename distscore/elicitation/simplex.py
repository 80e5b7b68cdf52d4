"""The convex conjugate of a quadratic form that is restricted to probability vectors."""

from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from distscore.core.arrays import Array
from distscore.core.errors import InputError, RunError
from distscore.core.threads import one_blas_thread

# A smooth kernel on a fine grid has a matrix that is singular to rounding. Without this share of its scale on the
# diagonal, prices could ripple by a tenth at no cost.
_NUGGET = 1e-10
_COMPLEMENTARITY = 1e-20
_GAP = 1e-12
_MOST_STEPS = 200


class SimplexQuadratic:
    """½ pᵀ matrix p, for a kernel's matrix. It need be definite only once centred, as the energy kernel's is."""

    def __init__(self, matrix: Array) -> None:
        self._means = matrix.mean(axis=0)
        centred = matrix - self._means - self._means[:, None] + self._means.mean()
        nugget = np.diag(np.full(len(matrix), _NUGGET))
        self._scale = np.abs(matrix).max() or 1.0
        self.matrix = matrix + self._scale * nugget
        self._curvature = centred / self._scale + nugget
        try:
            cho_factor(self._curvature)
        except LinAlgError:
            raise InputError("The kernel is not positive definite on this grid, to float64 precision.") from None

    def conjugate(self, reward: Array) -> tuple[float, Array]:
        """The greatest value of reward · p - ½ pᵀ matrix p, and the probability vector p that gives it."""
        relative = reward - reward.max() - self._means
        # An outcome whose reward is this far below the best has no probability, and keeps none if it is raised to here.
        relative = np.maximum(relative - relative.max(), -20 * self._scale) / self._scale
        with one_blas_thread():
            p = _minimise_on_simplex(self._curvature, relative)
            return float(p @ (reward - self.matrix @ p / 2)), p


def _minimise_on_simplex(curvature: Array, reward: Array) -> Array:
    """Find the probability vector p that minimises ½ pᵀ curvature p - reward · p, by Mehrotra's interior-point method.

    It takes some twenty steps whatever the conditioning, which stalls gradient methods. It has no warm start, so a
    cost cannot depend on the trades that led to it.
    """
    size = len(reward)
    p = np.full(size, 1 / size)
    slack = np.ones(size)  # the multipliers of p ≥ 0
    level = 0.0  # the multiplier of Σp = 1
    for _ in range(_MOST_STEPS):
        gradient = curvature @ p - reward
        if p @ slack < _COMPLEMENTARITY and p @ gradient - gradient.min() < _GAP:
            return np.asarray(p / p.sum())
        system = curvature.copy()
        system.flat[:: size + 1] += slack / p
        solve = partial(cho_solve, cho_factor(system.T, overwrite_a=True, check_finite=False), check_finite=False)
        spread = solve(np.ones(size))
        target = np.zeros(size)
        for _ in ("predictor", "corrector"):
            move = solve(level - gradient + target / p)
            rise = (1 - p.sum() - move.sum()) / spread.sum()
            move += rise * spread
            slack_move = (target - slack * move) / p - slack
            step = 1 / max(1, (-move / p).max() / 0.995, (-slack_move / slack).max() / 0.995)
            centring = ((p + step * move) @ (slack + step * slack_move) / (p @ slack)) ** 3
            target = centring * (p @ slack) / size - step * move * slack_move
        p = p + step * move
        slack = slack + step * slack_move
        level = level + step * rise
    raise RunError(f"The market's prices did not settle in {_MOST_STEPS} steps. Use a coarser grid.")
