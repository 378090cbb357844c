PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMPILED := $(shell find lazytensor -name '*.px[di]' -o -name '*.pyx' -o -name '*.h')

.PHONY: example test lint

example: $(VENV)/.plot
	$(BIN)/python examples/beach.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 8

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict lazytensor platforms

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs one extra of pyproject.toml, and compiles the modules for hot work.
$(VENV)/.%: pyproject.toml lazytensor/tensor/core.py $(COMPILED) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
