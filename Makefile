PYTHON ?= python3
BIN := .venv/bin
# Three workers keep two cores busy, as many tests wait for a server.
PYTEST := $(BIN)/pytest -q -n 3 --dist loadfile

# uv installs many times faster than pip. `make UV=` uses pip anyway.
UV ?= $(shell command -v uv)
ifeq ($(UV),)
CREATE := $(PYTHON) -m venv .venv
INSTALL := $(BIN)/python -m pip install
SLOW := With pip this can take several minutes; with uv on the PATH it is much quicker.
else
CREATE := "$(UV)" venv --seed --python $(PYTHON) .venv
INSTALL := "$(UV)" pip install --python $(BIN)/python
endif

.PHONY: demo cluster example test test-all test-deploy integrations lint docs

demo: .venv/installed
	$(BIN)/tailgate demo

cluster: .venv/installed-cluster $(if $(shell command -v weed || true),,.venv/seaweedfs/bin/weed)
	PATH="$$PATH:$(CURDIR)/.venv/seaweedfs/bin" $(BIN)/python -m tailgate_demo.cluster

example: .venv/installed-example
	@cd examples/rag_service || exit; \
	../../$(BIN)/tailgate serve & collector=$$!; \
	trap 'kill $$collector 2>/dev/null; wait' EXIT; trap exit INT TERM; \
	../../$(BIN)/python -m rag

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-all: .venv/installed-dev
	$(PYTEST)

test-deploy: .venv/installed-dev
	npm install --prefix tests/deploy --no-package-lock --no-audit --no-fund
	$(PYTEST) tests/deploy

integrations: .venv/installed
	$(BIN)/python -m integrations.run $(ONLY)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tailgate needs Python 3.11 or later; name one with: make PYTHON=python3.11")'
	$(CREATE)

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing Tailgate into .venv, once. $(SLOW)"
	$(INSTALL) --editable .
	@touch $@

# Without the pins, pip searches for many minutes for versions that fit together.
.venv/installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing Tailgate and its test tools into .venv, once. $(SLOW)"
	$(INSTALL) --editable '.[dev]' --constraint constraints.txt
	@touch $@ .venv/installed .venv/installed-cluster

.venv/installed-cluster: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[cluster]'
	@touch $@ .venv/installed

CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda || true)
.venv/seaweedfs/bin/weed: | $(BIN)/python
	$(if $(CONDA),,$(error This needs SeaweedFS: put `weed` or `micromamba` on the PATH))
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.venv/seaweedfs" --override-channels --channel conda-forge seaweedfs

.venv/installed-example: examples/rag_service/requirements.txt .venv/installed
	$(INSTALL) --requirement $<
	@touch $@
