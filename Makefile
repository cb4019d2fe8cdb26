# Every target sets itself up, given Python 3.10 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test conformance fuzz safety docs

demo: .venv/.core  ## Recover the calls from a real reply that llama-server left as text
	$(BIN)/toolcall-parse extract --json tests/recordings/leak.json --tools tests/recordings/tools.json --explain
	@echo
	$(BIN)/toolcall-parse extract --json tests/recordings/leak.json --tools tests/recordings/tools.json

test: .venv/.dev  ## Lint, check types, and run the tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto

conformance: .venv/.conformance  ## Run the public canitoolcall suite
	$(BIN)/python scripts/conformance.py

fuzz: .venv/.fuzz  ## Run the properties at length, then the coverage-guided fuzzer
	HYPOTHESIS_PROFILE=long $(BIN)/pytest -q -n auto tests/parser/test_properties.py
	$(BIN)/python scripts/fuzz.py -max_total_time=$(or $(FUZZ_SECONDS),600)

safety: .venv/.dev  ## Measure repair fidelity, false calls and the cost of hostile input
	$(BIN)/python bench/fidelity.py
	$(BIN)/python bench/false_calls.py
	$(BIN)/python bench/hostile.py

docs: .venv/.dev  ## Write the format table from the records
	$(BIN)/python scripts/format_table.py

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.%: .venv/.core
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@
