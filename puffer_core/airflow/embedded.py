"""A whole Airflow on this machine: SQLite, local workers and the UI on loopback, all under one folder."""

import fcntl
import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Self

import httpx

from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.client import Client, wait_until
from puffer_core.airflow.config import CONFIG_NAME, CONFIG_VARIABLE, load_config
from puffer_core.airflow.processes import Process, end_processes
from puffer_core.errors import UsageError
from puffer_core.threads import usable_cores

USER = "admin"
DAG_IDS = (
    "puffer_exclude",
    INGEST_DAG,
    "puffer_maintain",
    "puffer_reorder",
    "puffer_watch",
    "puffer_withdraw",
)

BUNDLES = [
    {"name": "puffer", "classpath": "puffer_core.airflow.bundle.PufferBundle", "kwargs": {}},
    {"name": "dags-folder", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {}},
]
_SETTINGS = {
    "API__HOST": "127.0.0.1",
    "API__INSTANCE_NAME": "PUFFER",
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
    "DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(BUNDLES),
    "DAG_PROCESSOR__REFRESH_INTERVAL": "30",
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.1",
    # A worker can sleep this long before it sees that its task has ended.
    "WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
    # Take up within a minute the tasks that were running when it was last stopped.
    "SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "10",
    "SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "60",
}


class EmbeddedAirflow:
    """Starts and stops Airflow's services as child processes. Use it in a `with` block.

    `config` is by default the puffer.toml in `home`, and `port` a free one. `environment` is added to that of
    every service. DAG files in `home`/dags are loaded too.
    """

    client: Client

    def __init__(
        self,
        home: Path,
        config: Path | None = None,
        port: int | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.home = home.absolute()
        self.config = (config or home / CONFIG_NAME).absolute()
        self.port = port or _bind(0)
        self.url = f"http://127.0.0.1:{self.port}"
        self._own_environment = environment or {}
        self._passwords = self.home / "passwords.json"
        self._services: dict[Process, Path] = {}
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def password(self) -> str:
        return str(json.loads(self._passwords.read_text())[USER])

    def start(self) -> None:
        """Returns once the DAGs can be triggered."""
        pools = set(load_config(self.config).pools.values())
        try:
            self._prepare_home()
            _bind(self.port)
            self._migrate()
            api = self.serve(["api-server"])
            # The API server stops last, so that tasks which are about to finish can still report.
            self._running.callback(end_processes, [api])
            self._running.callback(lambda: end_processes(self._services.keys() - {api}))
            self.serve(["dag-processor"])
            self.client = wait_until("Airflow to answer", self._log_in)
            self._running.callback(self.client.close)
            # Started after the API, which tasks need. Their log servers ignore the host setting.
            self.serve(["scheduler", "--skip-serve-logs"])
            self.serve(["triggerer", "--skip-serve-logs"])
            wait_until("the DAGs to be parsed", self._has_dags)
            # A task would wait for ever for a pool that does not exist.
            for name in pools - {pool["name"] for pool in self.client.listing("pools", "pools")}:
                self.client.call("POST", "pools", {"name": name, "slots": 1})
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._running.close()
        self._services.clear()

    def serve(self, arguments: Sequence[str]) -> Process:
        """Start one more `airflow` command, which ends when the others do."""
        process, log = self._spawn(arguments)
        self._services[process] = log
        return process

    def kill(self, process: Process) -> None:
        """End one service without warning, and carry on without it."""
        del self._services[process]
        end_processes([process], grace=0)

    def require_alive(self) -> None:
        for process, log in self._services.items():
            if process.poll() is not None:
                raise _exited(log)

    def _prepare_home(self) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in ("logs", "dags"):
            (self.home / folder).mkdir(exist_ok=True)
        try:
            fcntl.flock(
                self._running.enter_context((self.home / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
        except BlockingIOError:
            raise UsageError(f"An Airflow is already running in {self.home}. Stop it first.") from None
        _write_once(self._passwords, json.dumps({USER: secrets.token_hex(8)}))
        _write_once(self.home / "jwt-secret", secrets.token_hex(32))

    def _environment(self) -> dict[str, str]:
        settings = _SETTINGS | {
            "API__PORT": str(self.port),
            "API__BASE_URL": self.url,
            "API_AUTH__JWT_SECRET": (self.home / "jwt-secret").read_text(),
            "CORE__PARALLELISM": str(min(8, usable_cores() + 1)),
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self._passwords),
        }
        # Settings meant for another Airflow, such as its database, must not reach this one.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))}
        return {
            **inherited,
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            "AIRFLOW_HOME": str(self.home),
            CONFIG_VARIABLE: str(self.config),
            "no_proxy": ",".join(
                filter(None, ["127.0.0.1", inherited.get("no_proxy", inherited.get("NO_PROXY"))])
            ),
            **self._own_environment,
        }

    def _spawn(self, arguments: Sequence[str]) -> tuple[Process, Path]:
        log = self.home / "logs" / f"{arguments[0]}.log"
        module = "puffer_core.airflow.preloaded" if arguments[0] in ("scheduler", "celery") else "airflow"
        with log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments],
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return process, log

    def _migrate(self) -> None:
        stamp, installed = self.home / "airflow-version", version("apache-airflow-core")
        if (self.home / "airflow.db").exists() and stamp.exists() and stamp.read_text() == installed:
            return
        process, log = self._spawn(["db", "migrate"])
        self._running.callback(end_processes, [process])
        if process.wait():
            raise _exited(log)
        stamp.write_text(installed)

    def _log_in(self) -> Client | None:
        self.require_alive()
        with suppress(httpx.TransportError):
            return Client(self.url, USER, self.password, self.require_alive)
        return None

    def _has_dags(self) -> bool:
        parsed = {
            dag["dag_id"]
            for dag in self.client.listing("dags", "dags")
            if self._is_fresh(dag["last_parsed_time"])
        }
        for error in self.client.listing("importErrors", "import_errors"):
            if error["bundle_name"] == "puffer" and self._is_fresh(error["timestamp"]):
                raise UsageError(f"Airflow cannot load {error['filename']}:\n{error['stack_trace']}")
        return parsed.issuperset(DAG_IDS)

    def _is_fresh(self, moment: str | None) -> bool:
        """Whether it is from this start. An earlier one may have had another config file."""
        started = (self.home / "lock").stat().st_mtime
        return moment is not None and datetime.fromisoformat(moment).timestamp() >= started


def _write_once(path: Path, secret: str) -> None:
    if not path.exists():
        path.touch(0o600)
        path.write_text(secret)


def _bind(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as listener:
            return int(listener.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on port {port} ({error}). Choose another with --port.") from None


def _exited(log: Path) -> UsageError:
    ending = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
    return UsageError(f"Airflow's {log.stem} stopped. The end of {log}:\n{ending}")
