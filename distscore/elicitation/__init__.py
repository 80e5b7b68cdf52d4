"""Eliciting forecasts as samples, after Zawadzki and Lahaie, *Nonparametric Scoring Rules* (2015).

`forms` turns any report into samples, and `entries` gathers several forecasters' reports. `score` and `baselines`
score them, and the mechanisms in `wagering` and `market` turn the sample score into payments.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
