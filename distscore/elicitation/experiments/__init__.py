"""The two experiments of Zawadzki and Lahaie (2015), as `sweep` jobs.

Both draw reports and outcomes from `mixtures`, and give each report three `scores`. The Gaussian kernel's sums take
linear time on a `lattice`. Points are (feature, sample) here, so that NumPy's loops run along the long axis.
"""
