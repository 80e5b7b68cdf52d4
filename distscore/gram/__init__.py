"""Gram sums of sample sets, and the stages that compute them a block at a time.

| Module | Holds |
|---|---|
| `arguments`, `samples` | From the arrays that users pass to rows of features that can be read by span |
| `spec`, `spooled` | The same for the files that a job names |
| `survey` | The first pass, which checks a side and adds up its weights |
| `draws`, `median` | Seeded draws of rows, and the median bandwidth |
| `groups`, `splits`, `bins` | Groups of rows: by set, by label, or in the bins of a permutation test |
| `pairs`, `tables`, `devices` | The direct method, which visits every pair of rows |
| `panel_totals` | Partial results with a value for each of many sets |
| `linear` | The exact methods that are faster |
| `plan`, `long_runs` | The choice of method, the plan of its stages, and a warning if they will take hours |
| `sums`, `sampled` | The Gram sums of two sides: exact, or estimated from random pairs |
"""
