"""Tells users, before it starts, of exact work that will take hours."""

import logging

log = logging.getLogger(__name__)

LONG_SECONDS = 2 * 3600
ADVICE_TO_ESTIMATE = (
    'Estimates with a standard error take far less: for MMD, approximate = "features" or "pairs" (--approximate, '
    "ds.approximate_mmd2), and for a sample score, the stochastic one (pairs_per_row = 5)."
)


def warn_if_long(seconds: float, cause: str = "") -> None:
    """Log a warning if the work will take hours. `cause` is a sentence to put first, with a space after it."""
    if seconds >= LONG_SECONDS:
        hours = f"{seconds / 3600:,.0f}"
        message = "%sThe exact sums will take roughly %s hours of one core's time. %s"
        log.warning(message, cause, hours, ADVICE_TO_ESTIMATE)
