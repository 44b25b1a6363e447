"""The `--runner` option."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from puffer_core.execution.processes import ProcessRunner, processes_for
from puffer_core.execution.spark import own_session
from puffer_core.options import Option, parse_size
from puffer_core.threads import usable_cores

RUNNER = Option(
    "runner",
    Literal["auto", "threads", "processes", "spark"],
    "auto",
    "Where the stages run. auto takes processes where one interpreter would leave cores idle.",
)


@contextmanager
def choosing_runner(
    options: dict[str, Any], input_sizes: Callable[[], list[int]] | None = None, is_local: bool = False
) -> Iterator[dict[str, Any]]:
    """Starts the runner that `options` name, and yields them with it. Processes divide the memory."""
    name, memory, cores = options["runner"], parse_size(options["memory"]), usable_cores()
    processes = processes_for(memory, cores)
    if name == "auto" and (processes > 1 or is_local):
        processes = processes_for(memory, cores, input_sizes(), is_local) if input_sizes else 1
    if name == "spark":
        with own_session() as spark:
            yield options | {"runner": spark}
    elif name == "processes" or (name == "auto" and processes > 1):
        with ProcessRunner(processes) as runner:
            yield options | {"runner": runner, "memory": memory // processes}
    else:
        yield options | {"runner": None}
