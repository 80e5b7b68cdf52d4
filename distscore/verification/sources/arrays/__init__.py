"""Cases that lie on the axes of arrays, in stores or in memory.

`inputs` opens the arrays, `forecasts` and `space` align them, and `cases` reads and scores them a tile at a time.
"""
