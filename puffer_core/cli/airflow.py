"""`puffer airflow`: the embedded Airflow. It is imported only when one of these commands runs."""

import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from puffer_core.cli.app import App, app
from puffer_core.cli.terminal import printable, table
from puffer_core.errors import UsageError
from puffer_core.results import Status

Home = Annotated[Path, typer.Option(help="The folder for Airflow's database and logs.")]
DEFAULT_HOME = Path("puffer-home")

airflow = App(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(airflow, name="airflow")


@airflow.callback()
def _embedded() -> None:
    """Run the DAGs on an embedded Airflow. It has SQLite and local workers, and listens on loopback."""
    if find_spec("airflow") is None:
        raise UsageError(
            "Airflow is not installed. Install this package with its extra: pip install '.[airflow]'"
        )
    # Ended from outside, it must still stop the services that it started.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)


@airflow.command()
def demo(home: Home = DEFAULT_HOME) -> None:
    """Run the DAGs on sample releases. It shows ingests, a priority and a benchmark that is held out."""
    from puffer_core.airflow.demo import run_demo

    _say(*_demo_lines(run_demo(home, _say).status(), home))


@airflow.command()
def start(
    home: Home = DEFAULT_HOME,
    config: Annotated[
        Path | None,
        typer.Option(
            envvar="PUFFER_CONFIG", help="The config file. By default HOME/puffer.toml, or a sample."
        ),
    ] = None,
    port: Annotated[int, typer.Option(help="The UI's port on 127.0.0.1.")] = 8080,
) -> None:
    """Start Airflow with its UI. It prints the login, and runs until interrupted."""
    from puffer_core.airflow.demo import prepare_samples
    from puffer_core.airflow.embedded import USER, EmbeddedAirflow

    if config is None:
        prepare_samples(home)
    _say("Starting Airflow.")
    with suppress(KeyboardInterrupt), EmbeddedAirflow(home, config, port) as running:
        facts = {"UI": running.url, "user": USER, "password": running.password, "config": running.config}
        _say(*(f"  {name:<10}{value}" for name, value in facts.items()), "Ctrl-C stops it.")
        while True:
            running.require_alive()
            time.sleep(1)


def _demo_lines(status: Status, home: Path) -> Iterator[str]:
    header = [
        "release",
        "priority",
        "documents",
        "kept",
        "removed within it",
        "removed by others",
        "excluded",
    ]
    rows: list[list[str | int]] = [
        [r.name, r.priority, r.documents, r.kept, r.removed_internal, r.removed_historical, r.excluded]
        for r in status.releases
    ]
    yield from ["", *table(header, rows), ""]
    yield f"Kept {status.kept:,} of {status.documents:,} documents, in {status.corpus}/data."
    yield f"To see the runs in Airflow's UI: puffer airflow start --home {home}"


def _say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)
