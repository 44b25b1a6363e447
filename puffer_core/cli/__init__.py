"""The `puffer` command."""

import atexit
import gc
import sys

from puffer_core.cli import airflow, commands, reports  # noqa: F401  (registers them)
from puffer_core.cli.app import app
from puffer_core.cli.terminal import printable
from puffer_core.errors import PufferError


def main() -> None:
    # Imports make objects by the hundred thousand, and none of them is garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="puffer")
    except (PufferError, OSError) as error:
        kind = "Error" if isinstance(error, PufferError) else "Storage error"
        lines = f"{kind}: {error}".split("\n")
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        sys.exit(1)
