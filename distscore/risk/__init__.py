"""Risk-averse forecasters: how they shade their reports, and how to undo it.

After Peysakhovich and Plagborg-Møller (2012), *Proper Scoring Rules and Risk Aversion*. From the bottom up:

- One forecaster: `rules`, `utilities` and `remedies`; `binary` and `simplex` solve for reports, behind `reports`.
- A population: `laws` are distributions, and a `model` says how beliefs become reports. An estimator is a function
  of one report, which `transforms` tabulates and `calibration` fits; `intervals` turns its sums into estimates.
- Plans: `tally` sums real reports, for `population` and the `debias` job, and `simulation` sums simulated ones.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
