PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --editable ".[cluster,s3]"

.PHONY: demo test lint benchmark schema

demo: .venv/installed
	$(BIN)/distscore demo --overwrite

test: .venv/group-test
	$(BIN)/python -m compileall -q distscore
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadscope

lint: .venv/group-lint .venv/group-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/group-peers
	$(BIN)/python -m benchmarks

# The command reads the schema as it starts, so it cannot write over it.
schema: .venv/installed
	$(BIN)/distscore schema > .venv/job.schema.json
	mv .venv/job.schema.json distscore/job.schema.json

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(INSTALL)
	touch $@

.venv/group-%: .venv/installed
	$(INSTALL) --group $*
	touch $@
