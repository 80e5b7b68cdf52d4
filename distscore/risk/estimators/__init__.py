"""Estimators of a population's mean belief.

`laws` are distributions, and a `model` says how a population turns beliefs into reports. Every estimator is the mean
of a function of one report, which `transforms` tabulates along an `axis` and `calibration` fits. `tally` sums those
functions over real reports, and `intervals` turns the sums into estimates.
"""
