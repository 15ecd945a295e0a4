PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev,ui
BIN := $(VENV)/bin

.PHONY: demo test lint docs bench

demo: $(VENV)/.demo
	$(BIN)/evalhouse demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto -q

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generate

bench: $(VENV)/.dev .venv-trulens/.installed
	$(BIN)/python -m benchmarks.whole_job --trulens-python .venv-trulens/bin/python

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$(EXTRAS)]'
	touch $@

.venv-trulens/.installed:
	$(PYTHON) -m venv .venv-trulens
	.venv-trulens/bin/pip install -q 'trulens-core==2.16.*' 'trulens-feedback==2.16.*'
	touch $@
