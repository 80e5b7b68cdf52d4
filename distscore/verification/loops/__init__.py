"""Compiled loops over many small ensembles. They give sums, and know nothing of estimators.

An ensemble is too small to fill the pairwise loop's vectors, so here the lanes are mostly different *cases*.
"""
