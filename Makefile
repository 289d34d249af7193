PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test lint install

run: install data/raw/campaign.csv
	.venv/bin/liftgate run

test: install
	OMP_WAIT_POLICY=passive .venv/bin/pytest --numprocesses 2 --dist worksteal

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	.venv/bin/python -m compileall -q src flows
	touch $@

data/raw/campaign.csv: | install
	.venv/bin/liftgate simulate campaign --output $@
