"""Kernels, and the compiled loops that sum them over pairs.

`kernels` holds the values that users pass. Each names a formula in `formulas`, written once on the vector type of
`simd`. `tiles` is the one loop that applies any formula to any way of measuring pairs, and `pairwise` feeds it.
"""
