"""Estimators of a population's mean belief.

A `model` says how a population, whose traits follow `distributions`, turns beliefs into reports. Every estimator is
the mean of a function of one report, which `transforms` tabulates along an `axis` and `calibration` fits. `stages` sum
those functions over the real reports from `sources`, and `intervals` turns the sums into estimates.
"""
