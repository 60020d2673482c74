PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup

.PHONY: run test test-fast test-long test-sweeps equivalence mutants bench releases lint format docs lock

run: $(INSTALLED)
	$(BIN)/plandiff run cases/

test: $(INSTALLED)
	$(BIN)/plandiff envs sync
	$(BIN)/python tests/browser.py
	$(PYTEST) -m "not long and not sweep"

test-fast: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-long: $(INSTALLED)
	$(BIN)/python tests/browser.py
	$(PYTEST) -m "long and not sweep"

test-sweeps: $(INSTALLED)
	$(PYTEST) -m sweep

equivalence: $(INSTALLED)
	PLANDIFF_PLANS=2000 $(BIN)/pytest --quiet --capture=no tests/plans/flows/test_equivalence.py

mutants: $(INSTALLED)
	$(BIN)/python bench/mutants.py

bench: $(INSTALLED)
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/run.py

releases: $(INSTALLED)
	$(BIN)/python bench/releases.py $(RELEASES)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py

lock: $(INSTALLED)
	sh envs/lock.sh "$(CURDIR)/$(BIN)/uv"

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@
