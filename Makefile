PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lab test lint test-postgres test-spark bench chaos dist install install-core

demo: install-core
	$(BIN)/nbflow run notebooks/sales.ipynb -p region EU

lab: install-core
	$(BIN)/nbflow lab $(FLAGS)

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile
	$(BIN)/pytest -q -n 2 --dist loadfile --postgres tests/engine

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check -q .
	$(BIN)/lint-imports
	$(BIN)/mypy
	npm --prefix labextension run --silent lint

test-postgres: install
	$(BIN)/pytest -q -n 2 --dist loadfile --postgres

test-spark: install
	$(BIN)/python -m pip install -q -e '.[spark]'
	$(BIN)/pytest -q -m spark

bench: install
	$(BIN)/python -m benchmarks.compare

chaos: install
	$(BIN)/python -m benchmarks.chaos

dist: install
	$(BIN)/python -m build

# The test tools and every system's client are most of the download, so a first look skips them.
install: .venv/installed-dev install-core

install-core: .venv/installed
	@$(BIN)/python labextension/hooks.py
	@$(BIN)/python -m compileall -q nbflow

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo "nbflow needs Python 3.11 or newer. Name one with: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "Python's venv module is missing. On Debian: apt install python3-venv"; exit 1; }
	@command -v npm >/dev/null || \
		{ echo "Building the JupyterLab extension needs Node.js 20.19 or newer, with npm."; exit 1; }
	@echo "Installing into .venv and building the JupyterLab extension. This takes a minute or two."
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -e '.[dev]'
	@touch $@
