"""Kernel sums on an NVIDIA GPU. It needs the `gpu` extra: PyTorch holds the arrays, and Triton compiles the loop.

`formulas` compiles the kernels' own formulas for the GPU, `tiles` is the loop, `layouts` arranges rows for it, and
`pairwise` feeds it.
"""
