# Every target sets up what it needs in .venv. Only Python 3.10+ must be there, and a C compiler for lint.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest
MISSING := build/missing-tools.txt

FOLDERS := core masking firmware capture analysis dudect notebooks workflows cli
HOST_C := $(wildcard capture/engine/src/*.[ch] analysis/kernels/*.[ch] masking/*/src/*.[ch] core/native/*.h)
PACKAGE := pyproject.toml setup.py setup_zig.py $(HOST_C)
OTHER_C := $(wildcard firmware/src/*/*.[ch] dudect/src/*.[ch] notebooks/samples/*.c tests/support/*/*.c)

.PHONY: demo test test-tools test-install test-cross test-catalogue test-exhaustive test-notebooks test-hardware campaign campaign-nano campaign-rv32 campaign-timing campaign-programs campaign-repairs campaign-hardened proofs bench reference lint format clean

demo: $(VENV)/.installed
	$(BIN)/masklab demo

test: $(VENV)/.test
	$(PYTEST) -n auto --list-missing=$(MISSING)

# The tests that the last `make test` skipped for want of a tool. Now a missing one fails.
test-tools: $(VENV)/.test
	@test -s $(MISSING) || { echo "the last make test skipped nothing for want of a tool"; exit 2; }
	MASKLAB_REQUIRE_TOOLS=1 $(PYTEST) -n auto @$(MISSING)

test-install: $(VENV)/.test
	$(PYTEST) -m install -k "$(ONLY)"

test-cross: $(VENV)/.test
	$(PYTEST) -m cross -k "$(ONLY)"

test-catalogue: $(VENV)/.test
	$(PYTEST) -m "catalogue and not exhaustive" -n auto

test-exhaustive: $(VENV)/.test
	$(PYTEST) -m exhaustive -n auto

test-notebooks: $(VENV)/.test
	$(PYTEST) -m notebooks -n auto

campaign-rv32: $(VENV)/.test
	$(PYTEST) -m rv32 -s

test-hardware: $(VENV)/.test
	$(PYTEST) -m hardware -s

campaign-nano: $(VENV)/.test
	$(PYTEST) -m nano -s

campaign-timing: $(VENV)/.test
	$(PYTEST) -m timing -s

campaign-programs: $(VENV)/.test
	$(PYTEST) -m programs -s

campaign-repairs: $(VENV)/.test
	$(PYTEST) -m repairs -s

campaign: $(VENV)/.test
	$(PYTEST) -m campaign -s

# TRACES is for each of four runs. ONLY is a pytest -k expression, such as "aes128 and maps".
TRACES ?= 10M
ONLY ?= test
campaign-hardened: $(VENV)/.test
	MASKLAB_TRACES=$(TRACES) $(PYTEST) -m hardened -s -k "tvla and ($(ONLY))"

proofs: $(VENV)/.test
	$(PYTEST) -m hardened -n auto -k "verify and ($(ONLY))"

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/simulator.py
	$(BIN)/python benchmarks/editing.py
	$(BIN)/python benchmarks/rejection.py
	$(BIN)/python benchmarks/board.py
	$(BIN)/python benchmarks/analysis.py
	$(BIN)/python benchmarks/large_set.py
	$(BIN)/python benchmarks/folders.py
	$(BIN)/python benchmarks/constant_time.py
	$(BIN)/python benchmarks/repair.py

# The pages on options, JSON and the Python API. A test fails when one is stale.
reference: $(VENV)/.installed
	$(BIN)/python docs/reference/generate.py

# mypy and import-linter need the folders inside a package called masklab, so they run on links there.
lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/mypy && mkdir -p build/mypy/masklab
	$(foreach folder,$(FOLDERS),ln -s ../../../$(folder) build/mypy/masklab/ &&) true
	cd build/mypy && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --strict $(FOLDERS:%=-p masklab.%)
	cd build/mypy && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --strict ../../docs/reference/*.py
	cd build/mypy && $(abspath $(BIN))/lint-imports --no-cache ../../pyproject.toml
	$(BIN)/clang-format --dry-run --Werror $(HOST_C) $(OTHER_C)
	for file in $(filter %.c,$(HOST_C)); do \
	    $(CC) -std=c11 -O2 -Wall -Wextra -Werror -Icore/native -c $$file -o /dev/null \
	        -isystem "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" || exit 1; \
	done

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(HOST_C) $(OTHER_C)

clean:
	rm -rf $(VENV) build dist *.egg-info capture/*.so analysis/*.so masking/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(PACKAGE) | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(PACKAGE) | $(BIN)/python
	$(PIP) --editable ".[$*]"
	touch $@ $(VENV)/.installed
