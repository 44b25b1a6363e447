"""Runs one contender in a process of its own."""

import os
import pkgutil

from benchmarks.common import scratch
from benchmarks.memory import in_own_process, with_peak_megabytes


def _contend(function: str, *arguments: object) -> tuple[float, int]:
    """Imports only the contender's own libraries, and sends their many log lines to a file."""
    with scratch() as folder, (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 2)
        return pkgutil.resolve_name(function)(*arguments)


def measure(function: str, *arguments: object) -> tuple[float, int, int]:
    """Seconds, documents kept and peak megabytes."""
    result, peak = in_own_process(with_peak_megabytes, _contend, f"benchmarks.peers.{function}", *arguments)
    return *result, peak
