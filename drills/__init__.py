"""Fault drills on real processes. docs/drills.md describes them, and `python -m drills` runs them."""
