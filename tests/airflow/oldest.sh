#!/usr/bin/env bash
# Installs the oldest series of Airflow that pyproject.toml allows, and runs the DAGs' tests on it.
set -euo pipefail
cd "$(dirname "$0")/../.."
uv="${UV:-uv}"
venv="$(mktemp -d)"
trap 'rm -rf "$venv"' EXIT

"$uv" venv --quiet "$venv"
"$uv" pip install --quiet --python "$venv" --compile-bytecode --editable '.[airflow]' 'apache-airflow==3.3.*' \
  hypothesis 'moto[server]' pytest pytest-xdist
"$venv/bin/python" -c 'from importlib.metadata import version; print("Airflow", version("apache-airflow"))'
"$venv/bin/python" -m pytest --quiet tests/airflow/test_*.py tests/airflow/check_outcomes.py "$@"
