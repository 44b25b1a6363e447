"""Runs one contender in a process of its own."""

import os
import pkgutil
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import NO_TELEMETRY, Timing, scratch
from benchmarks.memory import in_own_process, with_peak_megabytes


class Measured(NamedTuple):
    seconds: float
    processor: float
    peak_megabytes: int  # of the process and all below it
    kept: int
    output_bytes: int  # of the kept rows
    other_bytes: int  # of all else that it left, such as an index
    stages: dict[str, float]

    @classmethod
    def of(cls, took: Timing, peak: int, output: Path) -> "Measured":
        rows, everything = _bytes_in(output / "data"), _bytes_in(output)
        return cls(*took[:2], peak, took.result.kept, rows, everything - rows, took.result.seconds)


def _bytes_in(folder: Path) -> int:
    """A file with several names counts once."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values())


def _contend(function: str, folder: Path, arguments: tuple, keywords: dict) -> Timing:
    """Imports only the contender's own libraries, and sends their many log lines to a file."""
    os.environ |= NO_TELEMETRY | {"HF_HUB_OFFLINE": "1"}
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 2)
        return pkgutil.resolve_name(f"benchmarks.peers.{function}")(folder / "output", *arguments, **keywords)


def measure(function: str, *arguments: object, **keywords: object) -> Measured:
    """`function` is `module:name`, in this package."""
    with scratch() as folder:
        took, peak = in_own_process(with_peak_megabytes, _contend, function, folder, arguments, keywords)
        return Measured.of(took, peak, folder / "output")
