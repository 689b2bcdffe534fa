PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PACKAGE := .venv/.package-installed
EXTRAS := .venv/.installed
.PHONY: setup demo test lint gpu-check

setup: $(EXTRAS)

$(PACKAGE): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

$(EXTRAS): $(PACKAGE)
	$(INSTALL) ".[export,minari,play,tensorboard,dev]"
	touch $@

# With --resume a first call trains, an interrupted one carries on, and a later one only prints the table.
demo: $(PACKAGE)
	$(BIN)/python scripts/bc.py --dagger --resume
	$(BIN)/python scripts/ppo_finetune.py --resume
	$(BIN)/python scripts/evaluate.py

# Half of the time goes on compiling kernels, which takes one core. So files run side by side, on a thread each.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses logical --maxprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A GPU machine may have no network, so this installs nothing. With -m, the packages are those of this checkout.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(shell command -v python) $(PYTHON)) -m benchmarks.gpu_check $(if $(OUT),--out "$(OUT)") $(FLAGS)
