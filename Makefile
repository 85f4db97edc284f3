PYTHON ?= python3
VENV ?= .venv
LOWEST ?= $(VENV)-lowest
BIN := $(VENV)/bin

.PHONY: demo test test-lowest lint install

demo: $(VENV)/.installed
	$(BIN)/bio fit --config demo.yaml

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2

# The suite on the lowest versions that pyproject.toml allows, torch aside.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -n 2

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e '.[dev$(EXTRAS)]'
	touch $@ $(VENV)/.installed

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet pyproject.toml --extra geo --extra images --extra triton \
		--python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--override .ci/constraints.txt > $(LOWEST)/versions.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/versions.txt -e '.[dev]'
	touch $@
