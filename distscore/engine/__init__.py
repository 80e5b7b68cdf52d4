"""Runs plans. It knows no maths.

A plan (`plan`) is stages of numbered units, whose states merge in one fixed order (`fold`). There are three ways to
run one, and all give the same bits: at once (`eager`), as a Dask graph for the caller to compute (`lazy`, whose
keys come from `tokens`), and as a job (`driver`), which keeps its work in a `store` and runs it on `executors`.
"""
