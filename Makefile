# `make demo` and `make test` set up their own environment in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
export PATH := $(BIN):$(PATH)
# The tests start thousands of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test lint format docs

demo: .venv/.core
	@echo "== A build that costs nothing: a real model's recorded replies go through today's code =="
	goldgate run examples/replay
	@echo
	@echo "== A copy of that agent, after four commits that look harmless =="
	@rm -rf build/demo && mkdir -p build && examples/replay/demo.sh build/demo
	@git -C build/demo --no-pager log -4 --oneline
	goldgate run build/demo -o build/report.html; test $$? -eq 1
	@echo
	@echo "== The gate caught it, also on the page build/report.html. Which line was it? =="
	goldgate blame build/demo

# The quick tests of the way from a case to its verdict. None of them needs a model.
CORE := tests/stats tests/suite tests/traces tests/checks \
	$(addprefix --ignore=tests/checks/,judged test_grounding.py test_groups.py test_meaning.py) \
	$(addprefix tests/gate/,test_statistics.py test_verdicts.py) \
	$(addprefix tests/engine/,test_false_verdicts.py test_scheduling.py) \
	$(addprefix tests/cases/,test_cases.py test_folders.py test_tables.py) \
	$(addprefix tests/providers/,test_faults.py test_protocols.py) \
	$(addprefix tests/release/,test_stored.py test_surface.py)

check: lint
	pytest -q -n auto --maxprocesses 4 $(CORE) $(ARGS)

# Many tests wait for a server or a timeout, so four at a time is quicker even on two cores. With
# the cores full, the numerical libraries' own threads would only spin.
test: lint .venv/.dev
	OMP_NUM_THREADS=1 pytest -n 4 --dist worksteal $(ARGS)

lint: .venv/.check
	ruff check .
	ruff format --check .
	mypy
	lint-imports

format: .venv/.check
	ruff check --fix .
	ruff format .

# Rewrite the files that are generated from the code.
docs: .venv/.check
	python tests/support/surface.py

.venv/.core: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "goldgate needs Python 3.11 or later; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	@touch $@

.venv/.check: .venv/.core
	$(INSTALL) -e '.[dev,bench,cluster]'
	@touch $@

.venv/.dev: .venv/.check
	$(INSTALL) -e '.[semantic]'
	@touch $@
