"""Compares sample sets.

`mmd`, `permutation`, `uncertainty`, `witness`, `matrix`, `approximate` and `features` each hold one piece of maths.
`analysis` joins those that share a pass over the kernel. `api` has the Python functions, and `job` the kind of job.
"""
