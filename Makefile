PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-newest lint stress bench reference lock clean

run: .venv/.runtime ## Serve ./data at http://127.0.0.1:8080/mcp. Pass flags in ARGS.
	$(BIN)/fsmcp serve $(ARGS)

test: .venv/.dev ## Run the tests.
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

test-newest: ## Run the tests of the tools and the wrapper on the newest release of every dependency.
	$(PYTHON) -m venv .tools/newest
	.tools/newest/bin/pip install -q --upgrade --upgrade-strategy eager -e '.[dev]'
	.tools/newest/bin/pytest -n 3 --dist loadfile tests/wrapper tests/adapters/filesystem/tools \
		tests/adapters/filesystem/documents $(ARGS)

lint: .venv/.dev ## Check style, types and import directions.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stress: .venv/.dev ## Run the long form of the crash, confinement, limit and soak tests.
	STRESS=1 $(BIN)/pytest tests/stress $(ARGS)

bench: .venv/.dev ## Time the server beside its peers.
	$(BIN)/python -m benchmarks $(ARGS)

reference: .venv/.dev ## Write the tool and settings references from the code.
	$(BIN)/python -m scripts.reference

lock: ## Pin dependencies again. Needs uv.
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --extra redis pyproject.toml -o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --extra dev -c requirements.txt pyproject.toml -o requirements-dev.txt

clean:
	rm -rf .venv .tools dist

.venv/.runtime: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.txt -e .
	touch $@

.venv/.dev: .venv/.runtime requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

include deploy.mk
