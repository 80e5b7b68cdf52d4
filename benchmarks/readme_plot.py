"""Draws the README's plot from the result of its example: python -m benchmarks.readme_plot test.zarr"""

import sys
from pathlib import Path

import distscore as ds

if __name__ == "__main__":
    figure = ds.plots(sys.argv[1])["null"]
    figure.set_size_inches(6.4, 2.3)
    figure.savefig(Path(__file__).parent.parent / "docs/images/demo.png", dpi=90)
