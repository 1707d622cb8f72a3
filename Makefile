PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/polars-gini rank examples/customers.csv --target churn

test: .venv/.test
	$(BIN)/pytest -q --numprocesses auto --dist loadfile

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.lint .venv/.bench: .venv/.%: .venv/.base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
