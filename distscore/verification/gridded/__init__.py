"""Scores forecasts in stores. `inputs` opens them, `space` aligns them, `placing` says where each case belongs, and
`stages` reads and scores tiles of cases."""
