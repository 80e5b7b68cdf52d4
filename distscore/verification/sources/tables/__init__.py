"""Cases in the rows of tables.

`forecasts` opens the tables, and `layouts` and `hub` say what each column is. The `scan` reads each unit's `rows`, and
groups them into `ensembles`. Those that seem whole are made `records` of their scores at once; the rows of the others
are shuffled. `cases` then brings each case's records and rows together. The `observations` are read first, and so is a
`survey` of the forecasts where one is needed.
"""
