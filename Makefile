PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: setup system emulate simulate test p4 bench paper

setup: system $(INSTALLED)

system:
	@PYTHON="$(PYTHON)" sh scripts/system-packages.sh

$(INSTALLED): pyproject.toml constraints.txt | system
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Pass options with ARGS, as in: make emulate ARGS="incast --seed 2"
emulate simulate: setup
	@$(BIN)/spraylab $@ $(ARGS)

test: setup
	@PYTHON="$(PYTHON)" sh scripts/system-packages.sh test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 -m "not alone"
	$(BIN)/pytest -m alone

p4: setup
	$(BIN)/python -m spraylab.switch.compiler

# As in: make bench ARGS="simulate --htsim path/to/htsim_uec"
bench: setup
	@$(BIN)/python -m benchmarks $(ARGS)

paper: setup
	@$(BIN)/python -m benchmarks.paper $(ARGS)
