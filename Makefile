PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test format

demo: .venv/bin/partwise
	$(BIN)/partwise demo

test: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

format: .venv/installed
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

# The demo needs only the plain install.
.venv/bin/partwise: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
