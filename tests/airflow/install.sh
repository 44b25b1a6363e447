#!/usr/bin/env bash
# Installs the package outside the checkout, from a wheel and then from the last commit, and runs the demo.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/../.." && pwd)"
uv="${UV:-uv}"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$uv" build --quiet --out-dir dist "$checkout"
for source in "file://$(ls "$scratch"/dist/*.whl)" "git+file://$checkout"; do
  echo "== $source"
  rm -rf venv home
  "$uv" venv --quiet venv
  "$uv" pip install --quiet --python venv --compile-bytecode "puffer-airflow[airflow] @ $source"
  venv/bin/puffer airflow demo --home home
done
