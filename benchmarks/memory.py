"""Peak memory, as Linux reports it."""

import multiprocessing
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import Timing, timed

SAMPLE_SECONDS = 0.2
_COMMAND = """
import atexit, pathlib, sys
from puffer_core.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr))
main()
"""


def _peak_in(status: str) -> int:
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 // 10**6


def own_peak_megabytes() -> int:
    """The peak that `getrusage` gives for a child includes its parent's, so each process reads its own."""
    return _peak_in(Path("/proc/self/status").read_text())


def command_with_peak(*arguments: object) -> tuple[Timing, int]:
    """Runs `puffer`. The result is what it printed, and the peak leaves out any worker processes."""
    command = [sys.executable, "-c", _COMMAND, *map(str, arguments)]
    took = timed(subprocess.run, command, capture_output=True, text=True)
    if took.result.returncode:
        raise SystemExit(took.result.stderr.split("Name:\t")[0])
    return took._replace(result=took.result.stdout), _peak_in(took.result.stderr)


def in_own_process(work: Callable, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def with_peak_megabytes(work: Callable, *arguments: object) -> tuple[Any, int]:
    """The result, and the peak of this process with all below it. Pages that they share count once."""
    done, samples, own = threading.Event(), [], psutil.Process()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            if children := own.children(recursive=True):
                with suppress(psutil.Error):  # one has just ended
                    samples.append(sum(one.memory_full_info().pss for one in [own, *children]) // 10**6)

    (sampler := threading.Thread(target=sample, daemon=True)).start()
    result = work(*arguments)
    done.set()
    sampler.join()
    return result, max([own_peak_megabytes(), *samples])
