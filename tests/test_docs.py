"""Runs the examples in the README and the docs."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import jsonschema
import pytest
import typer

import distscore as ds
from distscore.cli.app import app
from distscore.jobfile import json_schema, load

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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/*.toml")), ids=lambda path: path.name)
def test_example_jobs_are_valid(path):
    assert load(path).output.startswith(str(ROOT / "jobs/results"))


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/reference.md").read_text()
    modules = {"elicitation": ds.elicitation, "risk": ds.risk, "verification": ds.verification}
    names = {name for module in (ds, *modules.values()) for name in module.__all__} - set(modules)
    names |= set(typer.main.get_command(app).commands)
    assert [name for name in names if f"`{name}`" not in reference] == []


def test_the_shipped_schema_is_current_and_accepts_the_examples():
    shipped = json.loads((ROOT / "distscore/job.schema.json").read_text())

    def keys(schema):
        return {name: list(table.get("properties", ())) for name, table in schema["$defs"].items()}

    assert keys(shipped) == keys(json.loads(json_schema()))
    validator = jsonschema.Draft202012Validator(shipped)
    for path in [*ROOT.glob("jobs/*.toml"), *ROOT.glob("tests/samples/*.toml")]:
        job = tomllib.loads(path.read_text())
        assert validator.is_valid(job), path.name
        assert not validator.is_valid({**job, "kernal": 1})
