PYTHON ?= python3
BIN := .venv/bin
PROTOC := $(BIN)/python -m grpc_tools.protoc -Impctensor/transport=protos $(subst protos/,mpctensor/transport/,$(wildcard protos/*.proto))

.PHONY: demo test lint protos bench sweep chaos soak

demo: .venv/installed
	$(BIN)/mpctensor demo

test: .venv/installed-test
	$(BIN)/pytest -q

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	out=$$(mktemp -d) && $(PROTOC) --python_out=$$out --pyi_out=$$out && \
	  for file in $$out/mpctensor/transport/*; do diff $$file $${file#$$out/} || exit 1; done

protos: .venv/installed-dev
	$(PROTOC) --python_out=. --pyi_out=.

bench: .venv/installed
	$(BIN)/python -m benchmarks.compare

sweep: .venv/installed
	$(BIN)/python -m benchmarks.sweep

chaos: .venv/installed-test
	CHAOS_ROUNDS=100 FUZZ_TRIALS=5000 HOSTILE_STEPS=10000 $(BIN)/pytest -q -s \
	  tests/test_chaos.py tests/test_fuzz.py tests/test_hostile_client.py

soak: .venv/installed-test
	SOAK_CONNECTIONS=5000 $(BIN)/pytest -q -s tests/test_soak.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[$*]'
	touch $@
