"""Scores forecasts in stores.

`inputs` opens them, `variable` and `space` align them, `placing` and `weights` say where each case belongs and what
it counts for, and `stages` reads and scores tiles of cases.
"""
