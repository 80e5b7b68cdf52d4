"""Simulated populations, and how well each estimator recovers their mean belief."""
