"""After `puffer warm`, no operation compiles anything."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import puffer_core

ROOT = Path(__file__).parents[1]
# Between them, these use every format, and every operation with every kind of exclusion.
USES = [
    "tests/documents/test_ingest.py",
    "tests/reports/test_commands.py",
    "tests/operations/test_stateful.py",
]
CHOSEN = "not test_every_step or (default-11 and process)"


@pytest.fixture(scope="module")
def warmed():
    said = subprocess.check_output([sys.executable, "-m", "puffer_core", "warm"], cwd=ROOT, text=True)
    return Path(said.strip().partition(": ")[2])


def test_every_kernel_is_in_the_cache(warmed):
    package = Path(puffer_core.__file__).parent
    kernels = {
        ".".join([*path.relative_to(package.parent).with_suffix("").parts, name])
        for path in package.rglob("*.py")
        for name in re.findall(r"^@kernel\w*\ndef (\w+)", path.read_text(), re.MULTILINE)
    }
    assert len(kernels) > 40
    assert kernels <= {file.name.rpartition("-")[0] for file in warmed.iterdir()}


def test_no_operation_compiles_on_another_processor_with_a_read_only_cache(warmed, tmp_path):
    shared = shutil.copytree(warmed, tmp_path / warmed.name)
    shared.chmod(0o555)
    before = sorted(shared.iterdir())
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}/runs",
        "-k",
        CHOSEN,
        *USES,
    ]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert sorted(shared.iterdir()) == before
    assert list((tmp_path / f"{warmed.name}-{os.geteuid()}").iterdir()) == []
