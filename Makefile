PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo taste test lint install

demo: install  ## The main job: generate, train PSD, print the table.
	$(BIN)/psdbench generate shapes --n 100000
	$(BIN)/psdbench run psd
	$(BIN)/psdbench score --table

taste: install  ## Under a minute of training.
	$(BIN)/psdbench run comotion --budget quick

test: install  ## A process for each core: a second thread speeds a test up far less.
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
