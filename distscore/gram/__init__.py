"""Gram sums of sample sets, and the stages that compute them a block at a time.

`arguments` turns what users pass into `samples`. A `survey` checks and weighs each side, `median` settles the
bandwidth, `pairs` sums the kernel, and `sums` assembles these stages into a plan.
"""
