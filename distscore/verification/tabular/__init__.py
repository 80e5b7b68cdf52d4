"""Scores forecasts in tables.

`layouts` and `hub` say what each column is. `loading` gathers all the tables in one of DuckDB's, which spills to disk,
and `observations` joins theirs to it. `chunks` streams it sorted by case, and `plan` scores what arrives.
"""
