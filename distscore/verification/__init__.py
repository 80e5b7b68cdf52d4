"""Verifies ensemble forecasts.

`loops` are compiled and give sums; `scoring` turns a block of cases into each one's score; `api` maps that over any
array. A job reads blocks of cases from stores (`gridded`) or tables (`tabular`), and `tally` adds their scores up.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
