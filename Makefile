PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test test-services lint bench setup

demo: $(READY)
	$(BIN)/brandlift demo

test: $(READY)
	$(BIN)/pytest -n auto --dist loadfile

# Needs the programs that scripts/install-services installs.
test-services: $(READY)
	$(BIN)/pytest -m services

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks

setup: $(READY)

# Bytecode is compiled now, or every task would pay for it when it imports Great Expectations.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable '.[dev]'
	touch $@
