#!/usr/bin/env bash
# Installs the oldest version of each library that pyproject.toml allows, and runs a test of each one's use.
set -euo pipefail
cd "$(dirname "$0")/.."
uv="${UV:-uv}"
venv="$(mktemp -d)"
trap 'rm -rf "$venv"' EXIT

"$uv" venv --quiet "$venv"
"$uv" pip install --quiet --python "$venv" --resolution lowest-direct --editable '.[tokens]'
"$uv" pip install --quiet --python "$venv" hypothesis pytest zstandard
"$venv/bin/puffer" --version
"$venv/bin/python" -m pytest --quiet \
  tests/cli/test_commands.py \
  tests/documents/test_ingest.py \
  tests/reports/test_commands.py \
  tests/signatures/test_method.py::test_golden_vectors \
  tests/signatures/test_tokens.py \
  tests/storage/test_outages.py::test_listing_inputs_rides_out_a_fault \
  tests/storage/test_store.py \
  tests/test_jit.py \
  "$@"
