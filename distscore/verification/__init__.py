"""Verifies forecasts, by one path from any input to any score.

A source (`sources`) reads blocks of labelled cases. The `scorer` gives each case's `scores`. Above them, `grouping`,
`climatology`, `totals`, `summary` and `comparison` exist once, and `plan` puts them together for a job or for `verify`.
The functions of `api` use the same scorer to give every case's score as an array.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
