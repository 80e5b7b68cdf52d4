"""The one reader of tables.

`listing` finds a table's files. Each format (`text`, `parquet`, `workbook`) shows a file's first rows, and cuts it into
`parts` that can be read apart. A `table` says from those first rows what the columns hold. Its `reader` then gives any
run of parts as chunks of filtered rows, whose `cells` convert to numbers, times or labels.
"""
