PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev,ui
BIN := $(VENV)/bin
PYTEST := -m pytest -q -n auto --dist worksteal

# What can differ with the versions that the Snowflake CLI pins: the deployment and the connector, the emulator, which
# uses Snowpark's private names, the SQL that Snowpark writes for each stage, local testing mode, and the command.
PINNED_TESTS := tests/deploy tests/embedded tests/released tests/runs/test_ingestion.py \
	tests/runs/test_known_columns.py tests/runs/test_statement_counts.py \
	tests/comparison/test_gate.py tests/comparison/test_commands.py

.PHONY: demo test test-slow test-pinned lint docs bench

demo: $(VENV)/.demo
	$(BIN)/evalhouse demo

test: $(VENV)/.dev
	$(BIN)/python $(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev
	$(BIN)/python $(PYTEST) -m slow

test-pinned:
	$(MAKE) .venv-pinned/.dev VENV=.venv-pinned EXTRAS=dev,ui,deploy
	.venv-pinned/bin/python $(PYTEST) $(PINNED_TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generate
	$(BIN)/python -m sql.write_roles
	$(BIN)/python -m sql.write_columns

bench: $(VENV)/.dev .venv-trulens/.installed .venv-pydantic-evals/.installed
	$(BIN)/python -m benchmarks.start_up
	$(BIN)/python -m benchmarks.whole_job --trulens-python .venv-trulens/bin/python \
		--pydantic-evals-python .venv-pydantic-evals/bin/python $(BENCH_OPTIONS)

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

.venv-pydantic-evals/.installed:
	$(PYTHON) -m venv .venv-pydantic-evals
	.venv-pydantic-evals/bin/pip install -q 'pydantic-evals==2.85.*' pandas
	touch $@
