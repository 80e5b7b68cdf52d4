"""What labels mean, and how they are matched and selected. It reads no files.

`roles` says which coordinate is the start, the lead and so on, by the `usual_names`. `matching`, `times` and
`alignment` match labelled arrays, which `views` then read on shared axes.
"""
