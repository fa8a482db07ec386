# Every target sets up what it needs in .venv.
PYTHON ?= python3
WERROR ?= OFF

export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
PIP := @$(BIN)/python -m pip install --quiet
NATIVE := $(shell find csrc bindings -type f)
FORMATTED := $(NATIVE) $(shell find tests examples -name "*.?pp")
CORE := .venv/core-$(WERROR).stamp

.PHONY: demo test lint format sanitize install-check portability bench accuracy gpu-check clean

demo: $(CORE)
	$(BIN)/pedra score examples/pets.mp4

test: $(CORE) .venv/test.stamp
	$(BIN)/pytest

lint: $(CORE) .venv/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(FORMATTED)
	sh tests/native/check_variant_symbols.sh build/dev

format: .venv/lint.stamp
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(FORMATTED)

sanitize: $(CORE) .venv/test.stamp
	sh tests/native/sanitize.sh

install-check: .venv/build.stamp .venv/test.stamp
	sh tests/native/install_check.sh
	sh tests/native/consumer_check.sh

portability: .venv/build.stamp
	sh tests/native/portability.sh

# OPENBLAS_CORETYPE, where a machine sets it, would slow the NumPy peers.
bench: $(CORE) .venv/test.stamp .venv/peers.stamp
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest -q benchmarks $(ARGS)

accuracy: $(CORE) .venv/peers.stamp
	$(BIN)/python benchmarks/accuracy.py $(ARGS)

# With no index and no set-up, on the packages that $(PYTHON) has.
gpu-check:
	$(PYTHON) benchmarks/gpu/check.py

clean:
	rm -rf .venv build dist

.venv/pip.stamp:
	@echo "Setting up .venv"
	@$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"
	@touch $@

.venv/peers.stamp: .venv/bench.stamp
	$(PIP) --no-deps trackers trackeval
	@touch $@

.PRECIOUS: .venv/%.stamp
.venv/%.stamp: pyproject.toml .venv/pip.stamp
	$(PIP) --group $*
	@touch $@

$(CORE): $(NATIVE) CMakeLists.txt .venv/build.stamp
	@echo "Building the core. The first time, this also installs PyTorch, which takes some minutes."
	$(PIP) --no-build-isolation -Cbuild-dir=build/dev -Ccmake.define.PEDRA_WERROR=$(WERROR) \
		--editable ".[video]"
	@touch $@
