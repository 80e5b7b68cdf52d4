"""Verifies ensemble forecasts.

`loops` are compiled and give sums; `rules` turn a block of cases into each one's score; `api` maps that over any
array. A job reads blocks of cases from stores (`gridded`) or tables (`tabular`), `tally` adds their scores up, and
`summary` and `comparison` make the result.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
