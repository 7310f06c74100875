# PYTHON makes .venv. `gpu-check` uses a PYTHON that you name as it is, and otherwise that of a full .venv.
PYTHON ?= python3
OUT ?= figures
# `quickstart` installs no torch, so it needs DEVICE=gpu and `make setup` to use a GPU.
DEVICE ?= cpu
BIN := .venv/bin
CHECKER = $(if $(and $(filter file,$(origin PYTHON)),$(wildcard .venv/.everything)),$(BIN)/python,$(PYTHON))
PIP := $(BIN)/python -m pip install --quiet
# A torch that is already in .venv (a ROCm build, say) is kept.
PIN = $(shell $(BIN)/python -m pip show --quiet torch 2>/dev/null || echo --constraint constraints.txt)

.PHONY: quickstart setup test test-long lint benchmarks gpu-check

quickstart: .venv/.core
	$(BIN)/autotune run studies/quickstart.toml --device $(DEVICE)

setup: .venv/.everything

test: setup
	$(BIN)/python -m pytest -q -n 3 --dist loadfile

test-long: setup
	$(BIN)/python -m pytest -q -m 'long and not gpu' --timeout 3600 -n 3 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: setup
	for name in relay scaling search sweeps overhead store report memory_strength tensor_network distribution sci sci_network sci_states sci_casscf gpu_static; do \
		$(BIN)/python benchmarks/$$name.py --out $(OUT) || exit; done

# STEPS names some of its steps, and may hold its options: STEPS=--list, STEPS=--rehearse.
gpu-check:
	$(CHECKER) benchmarks/gpu_check.py --out $(OUT) $(STEPS)

.venv/.core: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.everything: .venv/.core constraints.txt
	$(PIP) $(PIN) --editable '.[all,test,lint]'
	$(BIN)/python -c 'import triton' 2>/dev/null || $(PIP) triton
	command -v mpiexec >/dev/null || $(PIP) mpich
	$(PIP) --only-binary :all: relay-bp==0.2.1 cotengrust==0.2.1
	touch $@
