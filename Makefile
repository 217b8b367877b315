# Every target sets up what it needs, inside this folder and without root.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup demo test lint generated
setup: .venv/ready

.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable . --group dev
	$(BIN)/python -m compileall -q bus_middleware
	scripts/get-program nats-server
	touch $@

demo: setup
	@$(BIN)/python examples/demo/run.py

test: setup
	$(BIN)/pytest -q -n 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Files that are written from the models and the catalog. A test fails when one is stale.
generated: setup
	$(BIN)/python workers/generate.py
	$(BIN)/python scripts/hooks_doc.py > docs/hooks.md
	$(BIN)/python scripts/openclaw_catalog.py > bus_middleware/hosts/openclaw/plugin/catalog.js
	$(BIN)/python -m bus_middleware.policy.json_schema > docs/policy.schema.json

# The slower suites, one file each.
include $(wildcard make/*.mk)
