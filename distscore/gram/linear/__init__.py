"""Exact kernel sums that do not visit every pair.

Each of three modules has a `fast_method.FastMethod`. `counting` adds up the weight in each category. `sorting` sweeps
along one feature, with the arithmetic of `line`. `sketching` adds up an `expansion` of the kernel, either `fourier` or
`moments`, over the box that `choice` finds.
"""
