"""Runs the examples in the README and the docs."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from distscore.jobfile import load

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_work(page, command, here):
    """Blocks run in order, in one folder: `python` as code, `console` as commands, and `toml` jobs are validated.

    A `toml` or `csv` block whose first line is "# NAME" is also saved as NAME. `sh` blocks need more than a folder.
    """
    (here / "jobs").mkdir()
    for job in ROOT.glob("jobs/*.*"):
        (here / "jobs" / job.name).write_bytes(job.read_bytes())
    names = {"__name__": "__main__"}
    for language, text in blocks(page):
        if language in ("toml", "csv") and (named := re.match(r"# (\S+\.\w+)\n", text)):
            (here / named[1]).write_text(text[named.end() :])
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        elif language == "toml" and "kind" in (keys := tomllib.loads(text)):
            load(keys)
        elif language == "console":
            for line in re.findall(r"^\$ distscore (.*)", text.replace("\\\n", ""), re.MULTILINE):
                finished = command(*shlex.split(line, comments=True))
                assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/*.toml")), ids=lambda path: path.name)
def test_example_jobs_are_valid(path):
    assert load(path).output.startswith(str(ROOT / "jobs/results"))
