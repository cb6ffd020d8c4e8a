PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-deep lint bench

demo: .venv/.camera
	$(BIN)/edgewarden demo

test: .venv/.dev
	$(BIN)/pytest -n auto --dist loadfile -m "not deep"

# The tests that need PyTorch, which takes 5 GB to install.
test-deep: .venv/.dev .venv/.deep
	$(BIN)/pytest -n auto --dist loadfile -m deep

lint: .venv/.dev .venv/.deep
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A stamp for each extra, so that it is installed again only when the dependencies change.
.PRECIOUS: .venv/.%
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
