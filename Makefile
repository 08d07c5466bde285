# Needs only Python 3.11+ and make. The first target you run sets up .venv.
PYTHON ?= python3
BIN := .venv/bin
# Options for both uv and pip. CI gives `--only-binary :all:`.
INSTALL_ARGS ?=
WANTED = --quiet --constraint constraints.txt $(INSTALL_ARGS)
PIP_INSTALL = $(BIN)/python -m pip install --disable-pip-version-check $(WANTED)
UV_INSTALL = $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode $(WANTED)
# The slow tests spend much of their time waiting, so two cores carry more than two pytest processes.
SLOW_PROCESSES ?= 4
PYTEST = $(BIN)/pytest --dist loadgroup --no-loadscope-reorder
# pytest exits with 5 when it selects no test, which is no failure when ARGS name only the other tier's.
OR_NONE = $(if $(ARGS),|| [ $$? = 5 ])

# Container images often set this, and every pytest process would then compile the tests again.
unexport PYTHONDONTWRITEBYTECODE

# uv is much faster, but does not read pip's settings, such as a mirror or a certificate.
define install
@echo "Installing Turnlane into .venv" >&2
@$(UV_INSTALL) --editable $(1) || { echo "Trying again with pip" >&2; $(PIP_INSTALL) --editable $(1); }
@$(BIN)/python -m compileall -q shared web worker
endef

.PHONY: run test test-all lint format chaos bench real-model chat-templates reference constraints setup

run: .venv/.installed
	exec $(BIN)/turnlane up $(ARGS)

test: setup
	$(PYTEST) -n 2 -m "not slow" $(ARGS) $(if $(filter test-all,$(MAKECMDGOALS)),$(OR_NONE))

test-all: test
	$(PYTEST) -n $(SLOW_PROCESSES) -m slow $(ARGS) $(OR_NONE)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

chaos: setup
	$(BIN)/python -m tests.chaos $(ARGS)

bench: setup
	$(BIN)/python -m bench $(ARGS)

# Downloads PyTorch and a small chat model, so it is not part of `make test`.
real-model: setup
	$(BIN)/python -m tests.real_model

chat-templates: setup
	$(BIN)/python -m tests.chat_templates $(ARGS)

reference: setup
	$(BIN)/python -m tests.manual.reference

# Pins the newest releases that pyproject.toml allows.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --upgrade --universal --python-version 3.11 \
		--only-binary :all: --quiet --no-header --no-annotate --output-file constraints.txt

setup: .venv/.installed-dev

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Turnlane needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(PIP_INSTALL) uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,.)
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,'.[dev]')
	@touch $@ .venv/.installed
