"""pyproject.toml declares what the code needs. `make test-lowest` tries the oldest versions."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
DECLARED = {
    canonicalize_name(requirement.name): requirement
    for lines in (PROJECT["dependencies"], *EXTRAS.values())
    for requirement in map(Requirement, lines)
}
# Modules that the tests' environment lacks, or that several distributions share.
PROVIDERS = {
    "airflow": "apache-airflow",
    "backports": "backports-zstd",
    "cupy": "cupy-cuda12x",
    "cupyx": "cupy-cuda12x",
}
STANDARD = {*sys.stdlib_module_names, "compression"}  # which is new in Python 3.14


def imported_modules():
    for path in (*ROOT.glob("puffer_core/**/*.py"), *ROOT.glob("dags/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_every_imported_package_is_declared():
    providers = metadata.packages_distributions() | {module: [name] for module, name in PROVIDERS.items()}
    modules = {name.partition(".")[0] for name in imported_modules()} - STANDARD - {"puffer_core"}
    assert "numba" in modules
    assert [
        module
        for module in sorted(modules)
        if DECLARED.keys().isdisjoint(map(canonicalize_name, providers.get(module, [module])))
    ] == []


def test_every_dependency_has_a_floor():
    assert [name for name, wanted in DECLARED.items() if ">=" not in str(wanted.specifier)] == []


@pytest.mark.parametrize("name", ["apache-airflow", "llvmlite", "numba", "s3fs"])
def test_a_library_whose_private_names_are_used_is_capped_at_the_tested_series(name):
    major, minor, *_ = metadata.version(name).split(".")
    assert f"{major}.{int(minor) + 1}" not in DECLARED[name].specifier


@pytest.mark.parametrize(
    ("extra", "cupy", "suffix"), [("gpu", "cupy-cuda12x", "-cu12"), ("gpu-cuda13", "cupy-cuda13x", "")]
)
def test_a_gpu_extra_brings_the_compiler_and_its_headers(extra, cupy, suffix):
    names = {Requirement(line).name for line in EXTRAS[extra]}
    assert names == {cupy, f"nvidia-cuda-nvrtc{suffix}", f"nvidia-cuda-runtime{suffix}"}
