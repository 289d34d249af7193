PYTHON ?= python3
# Found before .venv, which has no pip, comes first on PATH.
BASE := $(shell command -v $(PYTHON))
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Or every process of a run would compile the same libraries again.
unexport PYTHONDONTWRITEBYTECODE

# uv installs several times as fast as pip, but knows nothing of a mirror in pip's settings.
UV := $(or $(shell command -v uv),.venv/bin/uv)
PIP = (.venv/bin/python -m ensurepip >/dev/null && .venv/bin/python -m pip install --quiet $(1))
PINNED = $(UV) pip install --quiet --python .venv/bin/python --constraint constraints.txt $(1) \
	|| $(call PIP,--constraint constraints.txt $(1))
EXTRAS := dev,docs
# One thread each, since the two processes fill both cores.
PYTEST := OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist worksteal

.PHONY: run quick test lint docs install

run: .venv/runs data/raw/campaign.csv
	.venv/bin/liftgate run

quick: install
	$(PYTEST) -m "not slow"

test: install
	$(PYTEST)

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

docs: install
	@rm -rf build/manual && mkdir -p build/manual
	@cp -r README.md CHANGELOG.md docs examples build/manual
	.venv/bin/mkdocs build

install: .venv/develops

.venv/pyvenv.cfg:
	$(PYTHON) -m venv --without-pip .venv

.venv/bin/uv: | .venv/pyvenv.cfg
	@"$(BASE)" -m pip --python .venv/bin/python install --quiet uv 2>/dev/null || $(call PIP,uv)

# A run imports a fraction of what is installed, and compiles that part as it goes.
.venv/runs: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	@echo Installing liftgate into .venv
	@$(call PINNED,--editable .)
	@touch $@

.venv/develops: .venv/runs
	@echo Installing the tools for tests
	@$(call PINNED,--compile --editable '.[$(EXTRAS)]')
	@.venv/bin/python -m compileall -q src flows
	@touch $@

data/raw/campaign.csv: | .venv/runs
	.venv/bin/liftgate simulate campaign --output $@
