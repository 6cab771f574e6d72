# Every target sets up what it needs. `demo`, `quick` and `lint` need Python and a C compiler;
# the others need Debian and root.
PYTHON ?= python3
VENV ?= .venv
DEBIAN ?= bookworm
BIN := $(VENV)/bin
DIST_PACKAGES := musl-tools gcc binutils rpm
PACKAGES := gridengine-master gridengine-client gridengine-exec gridengine-drmaa-dev prometheus \
	libc6-dev perl tcl bc systemd chromium clang libclang-rt-dev python3 python3-venv git \
	libbpf1 procps strace tzdata $(DIST_PACKAGES) man-db groff-base bash-completion zsh

.PHONY: demo quick test lint reference bench soak fuzz dist test-dist packages clean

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

dist: $(VENV)/.dev
	@tests/rig/packages.sh $(DIST_PACKAGES)
	$(BIN)/python -m packager dist

test-dist: packages dist
	@tests/rig/packages.sh debootstrap
	tests/rig/debian.sh build/$(DEBIAN) $(DEBIAN)
	JSVD_TEST_ROOT=$(CURDIR)/build/$(DEBIAN) $(BIN)/python -m pytest tests/deploy/fresh_host.py $(ARGS)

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
