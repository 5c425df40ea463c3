# Each target sets up .venv by itself. It needs Python 3.11 or later, and brings Rust if it must.

SHELL := bash
.SHELLFLAGS := -o pipefail -c
# Python would compile every module again in each process.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
# A test waits much of its time, so four processes suit even two cores. Each starts its own servers.
PARALLEL ?= -n 4 --dist loadfile --no-loadscope-reorder
PYTEST_ARGS ?=

BIN := .venv/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --reinstall-package ct-ingest $(COMPILE) \
	--constraint constraints.txt --build-constraint constraints.txt --editable
# Reads a quiet command's output, and speaks up until that ends.
PROGRESS := while read -t 5; [ $$? -gt 128 ]; do echo "Still building, after $$SECONDS s."; done
CARGO := $(BIN)/python native/toolchain.py
# Folders too, since only they show that a file was deleted.
BUILT_FROM := pyproject.toml constraints.txt native/Cargo.toml $(shell find native/src)
PYTEST := $(BIN)/python -m pytest $(PYTEST_ARGS)

.PHONY: help install dev demo test test-slow test-storage lint reference

help:
	@echo "make demo          ingest a synthetic log and show the result"
	@echo "make install       install the ingest command as $(BIN)/ingest"
	@echo "make test          the tests, against a real MySQL and Prefect server"
	@echo "make test-slow     the tests that need a browser, rsync, fio, a cluster or many runs"
	@echo "make test-storage  the storage tests, in a QEMU guest"
	@echo "make lint          ruff, mypy, the import rules, rustfmt and clippy"
	@echo "make reference     write docs/reference.md from the commands and settings"

# The demo does not wait for this: Python compiles the modules that it needs.
install dev: COMPILE := --compile-bytecode
install: .venv/installed
dev: .venv/installed-dev

demo: .venv/installed
	$(BIN)/ingest demo

test: dev
	$(CARGO) test --quiet --no-default-features
	$(PYTEST) $(PARALLEL)

test-slow: dev
	$(PYTEST) $(PARALLEL) -m 'slow or needs'

test-storage: dev
	$(PYTEST) -m guest tests/guest

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(CARGO) fmt --check
	$(CARGO) clippy --quiet --all-targets -- --deny warnings

reference: dev
	$(BIN)/python -m tests.docs.reference

.venv/installed: $(BUILT_FROM) | $(BIN)/uv
	@echo "Building ct-ingest into .venv. The first time takes a minute or two."
	@$(INSTALL) . | $(PROGRESS)
	@touch $@

.venv/installed-dev: $(BUILT_FROM) | $(BIN)/uv
	@echo "Building ct-ingest into .venv, with its test tools. The first time takes a minute or two."
	@$(INSTALL) '.[dev]' | $(PROGRESS)
	@touch $@ .venv/installed

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "This needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -m venv .venv || \
		{ echo "This needs Python's venv module. On Debian and Ubuntu, install python3-venv."; exit 1; }
