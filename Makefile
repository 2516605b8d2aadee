PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
SUITES := interop frameworks deploy monitoring replicas hub browser reliability packaging

.PHONY: demo test test-compiled lint bench dashboards $(SUITES:%=test-%)

demo: $(READY)
	$(BIN)/mcp-sidecar demo $(ARGS)

test: $(READY)
	$(BIN)/pytest -q -n 3 $(ARGS)

test-compiled: $(READY)
	PYTHON=$(abspath $(BIN))/python bash tests/compiled.sh $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A suite that needs more than Python installs it into .tools with its own setup.sh.
$(SUITES:%=test-%): test-%: $(READY)
	if [ -f tests/$*/setup.sh ]; then PYTHON=$(abspath $(BIN))/python bash tests/$*/setup.sh; fi
	$(BIN)/pytest -q -n 2 --dist loadgroup tests/$* $(ARGS)

dashboards: $(READY)
	$(BIN)/python -m grafana.generate

bench: $(READY)
	PYTHON=$(abspath $(BIN))/python bash benchmarks/setup.sh
	$(BIN)/python -m benchmarks $(ARGS)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r requirements-dev.txt -e ".[demo]"
	touch $@
