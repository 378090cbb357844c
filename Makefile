PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LEGS := oldest newest free-threaded clang opencl arm packages
CYTHON := $(shell find lazytensor -name '*.px[di]' -o -name '*.pyx' -o -name '*.h')
COMPILED := $(CYTHON) $(wildcard $(CYTHON:.pxd=.py))
# Bytecode is made on import, since few of the modules are used, and kept, since many processes are.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example test lint matrix $(LEGS)

example: $(VENV)/plot.extra $(VENV)/compiled
	$(BIN)/python examples/beach.py

test: $(VENV)/test.extra $(VENV)/compiled
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/lint.extra
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict lazytensor platforms

matrix: $(LEGS)

$(LEGS):
	.ci/matrix $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs one extra of pyproject.toml.
$(VENV)/%.extra: pyproject.toml | $(BIN)/python
	LAZYTENSOR_PURE=1 $(INSTALL) --editable ".[$*]"
	touch $@

# Compiles the modules for hot work and replays, beside their sources.
$(VENV)/compiled: setup.py $(COMPILED) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@
