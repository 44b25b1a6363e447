# Needs only Python 3.11+ and make. Everything is installed into .venv, at the versions in requirements.lock.
PYTHON ?= python3
# gpu for CUDA 12, or gpu-cuda13
GPU_EXTRA ?= gpu
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements.lock --editable

.PHONY: run ui test test-airflow test-lowest test-thorough lint bench gpu lock

run: .venv/with-airflow  ## Sample ingests, a priority and an exclusion, on an embedded Airflow
	$(BIN)/puffer airflow demo --home .demo

ui: .venv/with-airflow  ## Start the Airflow UI on loopback, and print its login
	$(BIN)/puffer airflow start --home .demo

test: .venv/with-tests
	$(BIN)/puffer warm
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

test-thorough:  ## The fault and race tests at every write and delete, where `make test` takes a share
	PUFFER_TEST_THOROUGH=1 $(MAKE) test ARGS="tests/operations/test_faults.py tests/operations/test_races.py"

lint: .venv/with-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: .venv/with-gpu  ## The GPU tests and benchmark. Needs no Airflow and, once installed, no network
	$(BIN)/pytest tests/signatures -m gpu -rs
	$(BIN)/python -m benchmarks.gpu

bench: .venv/with-bench  ## Install what the benchmarks need; docs/performance.md has their commands

.env:  ## New secrets for docker-compose.yaml
	umask 077 && $(PYTHON) include/make_env.py > $@

test-airflow: .venv/with-tests  ## Slower checks: the forms in a browser, rare outcomes, Airflow 3.3, and two ways to install
	$(BIN)/pytest tests/airflow/check_forms.py tests/airflow/check_outcomes.py
	UV=$(CURDIR)/$(BIN)/uv tests/airflow/oldest.sh
	UV=$(CURDIR)/$(BIN)/uv tests/airflow/install.sh

test-lowest: $(BIN)/uv  ## The command, every file format and S3, on the oldest libraries that pyproject.toml allows
	UV=$(CURDIR)/$(BIN)/uv tests/lowest.sh

# The two GPU extras need different versions of cuda-bindings, so the lock leaves that one free.
lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra airflow --extra gpu --extra spark --extra tokens --no-emit-package cuda-bindings \
		--group test --group lint pyproject.toml --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

WITH_airflow := '.[airflow]'
WITH_tests := '.[airflow,gpu,spark,tokens]' --group test --group lint
WITH_gpu := '.[$(GPU_EXTRA)]' pytest hypothesis
# A peer's cap on a library must not change what PUFFER is measured with.
WITH_bench := '.[airflow,tokens]' --group bench --overrides requirements.lock

.venv/with-%: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) $(WITH_$*)
	@touch $@
