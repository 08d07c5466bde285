# Needs only Python 3.11+ and make. The first target you run sets up .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: run test lint format chaos bench real-model constraints setup

run: .venv/.installed
	exec $(BIN)/turnlane up $(ARGS)

test: setup
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

chaos: setup
	$(BIN)/python -m tests.chaos --turns 50000 --faults 100 $(ARGS)

bench: setup
	$(BIN)/python -m bench $(ARGS)

# Downloads PyTorch and a small chat model, so it is not part of `make test`.
real-model: setup
	$(BIN)/python -m tests.real_model

# Pins the newest releases that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv/newest
	.venv/newest/bin/python $(INSTALL) '.[dev]'
	.venv/newest/bin/python -m pip freeze --exclude turnlane > constraints.txt

setup: .venv/.installed-dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Turnlane needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Turnlane into .venv" >&2
	$(BIN)/python $(INSTALL) -c constraints.txt -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(INSTALL) -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.installed
