"""Compares two sample sets: `mmd` holds the maths, `api` the Python functions and `job` the kind of job."""
