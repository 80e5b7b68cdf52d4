"""What every layer uses: errors, checks of arguments, arrays and their blocks, coded labels, grouped totals, paths and
threads."""
