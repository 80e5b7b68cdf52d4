"""Tells users, before it starts, of exact work that will take hours."""

import logging

log = logging.getLogger(__name__)

LONG_SECONDS = 2 * 3600
ESTIMATES = (
    'Estimates with a standard error take far less: for MMD, approximate = "features" or "pairs" (--approximate, '
    "ds.approximate_mmd2), and for a sample score, the stochastic one (pairs_per_row = 5)."
)


def warn_if_long(seconds: float, cause: str = "") -> None:
    if seconds >= LONG_SECONDS:
        hours = f"{seconds / 3600:,.0f}"
        log.warning("%sThe exact sums will take roughly %s hours of one core's time. %s", cause, hours, ESTIMATES)
