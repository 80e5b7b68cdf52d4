"""Compares sample sets.

`mmd`, `permutation`, `uncertainty`, `witness`, `matrix` and `approximate` each hold one piece of maths. `examination`
joins those that share a pass over the kernel. `api` has the Python functions, and `job` the kind of job.
"""
