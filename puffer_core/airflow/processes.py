"""Child processes that end, with all their descendants, when their owner says so."""

import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

Process = subprocess.Popen[bytes]

GRACE_SECONDS = 15


def end_processes(processes: Iterable[Process], grace: float = GRACE_SECONDS) -> None:
    """Ask them all to end, and kill whatever is left after `grace` seconds."""
    running = [process for process in processes if process.poll() is None]
    descendants = [one for process in running for one in psutil.Process(process.pid).children(recursive=True)]
    deadline = time.monotonic() + grace
    try:
        for process in running if grace else ():
            process.terminate()
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
    finally:
        for process in running:
            process.kill()
            process.wait()
        for descendant in descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
