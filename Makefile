PYTHON ?= python3
BIN := .venv/bin

.PHONY: install install-dev demo test lint constraints

install: .venv/installed

install-dev: .venv/installed-dev

demo: .venv/installed
	$(BIN)/formrelay demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the newest versions that work together.
constraints:
	folder=$$(mktemp -d) && $(PYTHON) -m venv $$folder && $$folder/bin/pip install --quiet '.[dev]' \
		&& $$folder/bin/pip list --format freeze --exclude formrelay --exclude pip --exclude setuptools > constraints.txt \
		&& rm -r $$folder

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("formrelay needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
