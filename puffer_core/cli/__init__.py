"""The `puffer` command."""

import atexit
import errno
import gc
import sys

from puffer_core.cli import airflow, commands, reports, training  # noqa: F401  (registers them)
from puffer_core.cli.app import app
from puffer_core.cli.terminal import printable
from puffer_core.errors import PufferError
from puffer_core.execution.heap import share_heaps


def main() -> None:
    # Imports make many objects and no garbage, so collecting would only slow the start and the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    share_heaps()
    try:
        app(prog_name="puffer")
    except (PufferError, OSError, MemoryError) as error:
        print(*map(printable, _message(error)), sep="\n", file=sys.stderr)
        sys.exit(1)


def _message(error: Exception) -> list[str]:
    if isinstance(error, PufferError):
        return f"Error: {error}".split("\n")
    detail = " ".join(str(error).splitlines())
    if isinstance(error, OSError) and error.errno != errno.ENOMEM:
        return [f"Storage error: {detail}"]
    cause = f" ({detail})" if detail else ""
    return [f"Out of memory{cause}. Run it again with a lower --memory or fewer --workers, or with more RAM."]
