"""Risk-averse forecasters: how they shade their reports, and how to undo it.

After Peysakhovich and Plagborg-Møller (2012), *Proper Scoring Rules and Risk Aversion*. `forecaster` is about one
person and `estimators` about a population; `debiasing` applies those to real reports, and `simulation` to drawn ones.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
