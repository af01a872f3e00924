PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# Named by the content of the pins, since a checkout or a copy does not keep the files' dates.
INSTALLED := .venv/.installed-$(firstword $(shell cat pyproject.toml constraints.txt | cksum))

# An index that the user names replaces the installed torch once, and later runs keep that torch.
ifneq ($(origin TORCH_INDEX),undefined)
TORCH_CHOSEN := .venv/.torch-$(firstword $(shell echo '$(TORCH_INDEX)' | cksum))
endif

# On Linux, PyPI's torch brings 2.7 GB of CUDA. `make run TORCH_INDEX=` takes that one all the same.
ifeq ($(shell uname)$(shell command -v nvidia-smi),Linux)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
endif

# The smallest model that solves something. On an x86 processor with no GPU, int8 keeps it quick.
FIRST_RUN := --quick --model HuggingFaceTB/SmolLM2-360M-Instruct --max-new-tokens 320
ifeq ($(shell uname -sm)$(shell command -v nvidia-smi),Linux x86_64)
FIRST_RUN += --dtype int8
endif

.PHONY: run install-dev test test-fast lint pytest lab book

run: $(INSTALLED)
	@$(BIN)/mathsim run $(or $(ARGS),$(FIRST_RUN))

install-dev: $(INSTALLED)-dev

test: lint pytest

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pytest: install-dev
	$(PYTEST) $(ARGS)

# Without the tests that start a kernel, a browser or a server, or that load a real model.
test-fast: install-dev
	$(PYTEST) -m "not slow" $(ARGS)

lab: $(INSTALLED)
	$(BIN)/jupyter lab notebooks/explore.ipynb --ServerApp.root_dir=. $(ARGS)

# The published book alone, as GitHub Pages shows it.
book: $(INSTALLED)
	$(BIN)/jupyter-book build -W -n --keep-going .

$(BIN)/python:
	@$(PYTHON) -m venv --clear .venv

.venv/.torch-%: | $(BIN)/python
	@rm -f .venv/.torch-* .venv/.installed*
	@$(BIN)/python -m pip uninstall -qq --yes torch >&2
	@touch $@

$(INSTALLED): $(TORCH_CHOSEN) | $(BIN)/python
	@echo "Installing into .venv; the first time, this takes some minutes." >&2
	@rm -f .venv/.installed*
ifneq ($(TORCH_INDEX),)
	@$(PIP) --no-deps --retries 1 --timeout 10 --index-url $(TORCH_INDEX) torch >&2 \
		|| echo "torch could not be fetched from $(TORCH_INDEX), so it comes from PyPI, with CUDA." >&2
endif
	@$(PIP) --editable . >&2
	@touch $@

$(INSTALLED)-dev: $(INSTALLED)
	$(PIP) --editable '.[dev]'
	@touch $@
