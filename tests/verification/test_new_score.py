"""The score that the architecture page shows is one file, and works everywhere."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import distscore as ds

PAGE = Path(__file__).parents[2] / "docs/architecture.md"
PROGRAM = """
import json
import pandas as pd
import distscore.verification.scores

distscore.verification.scores.__path__.append("added")
from distscore.cli.app import exit_status

print(json.dumps(float(distscore.verify(pd.read_csv("table.csv"), scores="median-error").median_error)))
distscore.run({"kind": "score", "forecast": {"path": "table.csv"}, "scores": ["median-error"], "output": "table.zarr"})
for command in [
    "score store.zarr truth.zarr -o store-result.zarr --score median-error --weights none --by lead",
    "query store-result.zarr --var median_error --format csv",
    "report store-result.zarr -o page.html",
]:
    assert exit_status(command.split()) == 0
"""


def test_a_score_in_one_file_works_from_python_jobs_and_commands(here, stored, forecast, observed, verifying):
    [source] = re.findall(r"```py\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (here / "added").mkdir()
    (here / "added/median_error.py").write_text(source)
    rows = forecast.astype(float).to_dataset(name="value").assign(observed=verifying).to_dataframe().reset_index()
    for name, data in {"table.csv": rows, "store.zarr": forecast, "truth.zarr": observed}.items():
        stored(data, name)

    printed = subprocess.run([sys.executable, "-c", PROGRAM], check=True, capture_output=True, text=True).stdout

    errors = abs(forecast.astype(float).median("member") - verifying)
    by_lead = errors.mean(["init", "lat", "lon"])
    assert_allclose([json.loads(printed.splitlines()[0]), ds.open_results("table.zarr").median_error], errors.mean())
    assert_allclose(ds.open_results("store-result.zarr").median_error, by_lead)
    queried = re.findall(r"^\d+,(\d\.\d+)", printed, re.MULTILINE)
    assert_allclose(np.array(queried, float), by_lead)
    assert "absolute error of the median" in (here / "page.html").read_text()
