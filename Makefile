# Every target sets up what it needs. `demo`, `quick` and `lint` need Python and a C compiler;
# the others need Debian and root.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := gridengine-master gridengine-client gridengine-exec gridengine-drmaa-dev prometheus musl-tools \
	gcc libc6-dev perl tcl bc systemd chromium clang libclang-rt-dev python3 python3-venv git \
	libbpf1 procps strace tzdata

.PHONY: demo quick test lint reference bench soak fuzz packages clean

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

quick: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto -m "not system and not slow" $(ARGS)

test: packages $(VENV)/.dev
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	mkdir -p build
	$(CC) -O2 -Wall -Wextra -Werror -o build/jsvshim jsvshim/*.c

reference: $(VENV)/.installed
	$(BIN)/python -m docs.reference

bench: packages $(VENV)/.dev
	$(BIN)/python -m bench $(ARGS)

soak: packages $(VENV)/.dev
	$(BIN)/python -m bench.soak $(ARGS)

fuzz: $(VENV)/.dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[fuzz]'
	$(BIN)/python -m tests.fuzz $(ARGS)

packages:
	@tests/rig/packages.sh $(PACKAGES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml hatch_build.py qwhy $(wildcard jsvshim/*) | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml hatch_build.py qwhy $(wildcard jsvshim/*) | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.installed

clean:
	rm -rf $(VENV) build dist
