PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
SUITES := interop frameworks deploy monitoring replicas hub browser reliability packaging

# Tests start hundreds of processes. Without saved bytecode, each would compile all that it imports.
TEST_PYTHON := PYTHONDONTWRITEBYTECODE= $(abspath $(BIN))/python

.PHONY: demo test test-compiled lint bench dashboards bytecode compiled image $(SUITES:%=test-%) $(SUITES:%=setup-%)

demo: $(READY)
	$(BIN)/mcp-sidecar demo $(ARGS)

test: bytecode
	$(TEST_PYTHON) -m pytest -q -n 3 $(ARGS)

test-compiled: compiled setup-reliability
	PYTHON=$(abspath $(BIN))/python bash tests/compiled.sh $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(SUITES:%=test-%): test-%: setup-% bytecode
	$(TEST_PYTHON) -m pytest -q -n 2 --dist loadgroup tests/$* $(ARGS)

test-deploy: image

# A suite that needs more than Python installs it into .tools with its own setup.sh.
$(SUITES:%=setup-%): setup-%: $(READY)
	if [ -f tests/$*/setup.sh ]; then PYTHON=$(abspath $(BIN))/python bash tests/$*/setup.sh; fi

# In advance, since a process under a test's limit on file size would save a truncated file.
bytecode: $(READY)
	$(BIN)/python -m compileall -q mcp_sidecar

compiled: $(READY)
	rm -rf .build/compiled
	HATCH_BUILD_HOOKS_ENABLE=1 $(BIN)/python -m pip install -q --no-deps --target .build/compiled .

image: setup-deploy
	bash tests/deploy/build_image.sh

dashboards: $(READY)
	$(BIN)/python -m grafana.generate

bench: $(READY)
	PYTHON=$(abspath $(BIN))/python bash benchmarks/setup.sh
	$(BIN)/python -m benchmarks $(ARGS)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r requirements-dev.txt -e ".[demo]"
	touch $@
