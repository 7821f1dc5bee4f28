PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo example test lint docs

demo: .venv/installed
	$(BIN)/tailgate demo

example: .venv/installed-example
	@cd examples/rag_service || exit; \
	../../$(BIN)/tailgate serve & collector=$$!; \
	trap 'kill $$collector 2>/dev/null; wait' EXIT; trap exit INT TERM; \
	../../$(BIN)/python -m rag

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tailgate needs Python 3.11 or later; name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing Tailgate into .venv; this takes a minute or two, once."
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing Tailgate and its test tools into .venv; this takes a minute or two, once."
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

.venv/installed-example: examples/rag_service/requirements.txt .venv/installed
	$(BIN)/python -m pip install --quiet --requirement $<
	@touch $@
