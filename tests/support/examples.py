"""Runs a block of the manual in the current folder, or checks one that cannot be run."""

import ast
import doctest
import inspect
import io
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import typer

from puffer_core import Corpus
from puffer_core.airflow.config import load_config
from puffer_core.cli import app, main

ROOT = Path(__file__).parents[2]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

FORM_ACCEPTS = """
import json, runpy

conf = json.loads({body!r})["conf"]
params = runpy.run_path({dag!r})["dag"].params
assert conf.keys() <= params.keys()
params.update(conf)
params.validate()
"""


def bash(script):
    settings = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_HOME": os.path.abspath("airflow"),
        "PUFFER_CONFIG": str(ROOT / "include/puffer.toml"),
    }
    done = subprocess.run(["bash", "-euc", script], capture_output=True, text=True, env=os.environ | settings)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def python(code):
    Path("example.py").write_text(code)
    bash("python example.py")


def console(transcript):
    for exchange in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = exchange.partition("\n")
        printed = puffer(command, shown) if command.startswith("puffer ") else bash(command)
        assert doctest.OutputChecker().check_output(shown, printed, LOOSELY), f"$ {command}\n{printed}"


def puffer(command, shown):
    """In this process, which spares importing the engine for every line."""
    printed, arguments, status = io.StringIO(), patch.object(sys, "argv", shlex.split(command)), 0
    with arguments, redirect_stdout(printed), redirect_stderr(printed):
        try:
            main()
        except SystemExit as ending:
            status = ending.code
    # Otherwise a `...` would pass for a failure.
    assert not status or re.search("Error:|problem", shown), f"$ {command}\n{printed.getvalue()}"
    return printed.getvalue()


def pycon(transcript):
    example, complaints = doctest.DocTestParser().get_doctest(transcript, {}, "example", None, 0), []
    doctest.DocTestRunner(verbose=False, optionflags=LOOSELY).run(example, out=complaints.append)
    assert not complaints, "".join(complaints)


def check_config(text):
    Path("puffer.toml").write_text(text)
    load_config(Path("puffer.toml"))


def check_request(text):
    dag_id, body = re.fullmatch(r"POST /api/v2/dags/(\w+)/dagRuns\n(.*)", text, re.DOTALL).groups()
    python(FORM_ACCEPTS.format(body=body, dag=str(ROOT / f"dags/{dag_id}.py")))


def check_commands(script):
    """The options of `puffer` and of the benchmarks, the targets of make, and the extras."""
    for line in script.replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["puffer", *arguments]:
                command = typer.main.get_command(app)
                while hasattr(command, "commands"):
                    command = command.commands[arguments.pop(0)]
                command.make_context("puffer", arguments)
            case [_, "-m", module, *arguments] if module.startswith("benchmarks."):
                path = ROOT / module.replace(".", "/")
                files = path.glob("*.py") if path.is_dir() else [path.with_suffix(".py")]
                source = "".join(file.read_text() for file in [*files, ROOT / "benchmarks/common.py"])
                assert [one for one in arguments if one.startswith("--") and f'"{one}"' not in source] == []
            case ["make", target, *_]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["pip", "install", package]:
                extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
                    "optional-dependencies"
                ]
                assert set(re.search(r"\[(.*)\]", package)[1].split(",")) <= extras.keys()


def check_python(code):
    """What it imports from this package, and the keywords that it gives to methods of `Corpus`."""
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.ImportFrom(module) if module.startswith("puffer_core"):
                exec(ast.unparse(node), {})
            case ast.Call(ast.Attribute(attr=method), _, keywords) if hasattr(Corpus, method):
                inspect.signature(getattr(Corpus, method)).bind_partial(**{k.arg: None for k in keywords})


RUNNERS = {"sh": bash, "python": python, "console": console, "pycon": pycon}
CHECKS = {
    "toml": check_config,
    "http": check_request,
    "sh not-run": check_commands,
    "python not-run": check_python,
}
