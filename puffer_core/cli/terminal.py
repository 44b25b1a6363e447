"""What reaches a terminal: progress bars, tables, and text made safe."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from puffer_core.execution.monitor import Progress

# Control characters, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With escapes in place of the characters that could control a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def table(header: Sequence[str], rows: Sequence[Sequence[str | int]]) -> list[str]:
    """Lines of aligned columns, with numbers to the right."""
    cells = [header, *([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [">" if isinstance(cell, int) else "<" for cell in (rows[0] if rows else header)]
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in cells]


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    """One bar for each stage, on stderr if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description:<15}"), rich.BarColumn(), rich.MofNCompleteColumn()
    with rich.Progress(
        *columns, rich.TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as bars:
        tasks: dict[str, rich.TaskID] = {}

        def show(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                for earlier in bars.tasks:
                    if earlier.total is None:
                        bars.update(earlier.id, total=earlier.completed)
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done, total=total)

        yield show
