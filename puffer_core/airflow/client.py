"""The few calls to Airflow's REST API that the demo, the tests and the benchmarks make."""

import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from puffer_core.errors import UsageError

Result = TypeVar("Result")

PAGE = 100


def wait_until(what: str, look: Callable[[], Result | None], seconds: float = 600) -> Result:
    """Calls `look` until it returns a true value, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.25)
    return found


class Client:
    """A session with one Airflow. `before_call` may raise, to end a wait on an Airflow that has died."""

    def __init__(
        self, url: str, user: str, password: str, before_call: Callable[[], None] = lambda: None
    ) -> None:
        self._before_call = before_call
        self._http = httpx.Client(base_url=url, timeout=60, trust_env=False)
        login = self._http.post("/auth/token", json={"username": user, "password": password})
        self.token: str = login.raise_for_status().json()["access_token"]
        self._http.headers["Authorization"] = f"Bearer {self.token}"

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        self._before_call()
        response = self._http.request(method, f"/api/v2/{path}", json=body, params=query)
        if response.is_error:
            raise UsageError(f"Airflow answered {method} {path} with {response.status_code}: {response.text}")
        return response.json() if response.content else None

    def listing(self, path: str, name: str, **query: Any) -> list[Any]:
        items: list[Any] = []
        while True:
            page = self.call("GET", path, limit=PAGE, offset=len(items), **query)[name]
            items += page
            if len(page) < PAGE:
                return items

    def trigger(self, dag_id: str, run_id: str | None = None, /, **conf: Any) -> "DagRun":
        body = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        return DagRun(self, dag_id, self.call("POST", f"dags/{dag_id}/dagRuns", body)["dag_run_id"])

    def runs(self, dag_id: str) -> list["DagRun"]:
        """Oldest first."""
        found = self.listing(f"dags/{dag_id}/dagRuns", "dag_runs", order_by="id")
        return [DagRun(self, dag_id, run["dag_run_id"]) for run in found]


class DagRun:
    """One run of a DAG, as the REST API shows it."""

    def __init__(self, client: Client, dag_id: str, run_id: str) -> None:
        self.client, self.dag_id, self.id = client, dag_id, run_id
        self.path = f"dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"

    def details(self) -> Any:
        return self.client.call("GET", self.path)

    def wait(self, seconds: float = 600) -> str:
        """Its final state: success or failed."""

        def final_state() -> str | None:
            state: str = self.details()["state"]
            return state if state in ("success", "failed") else None

        return wait_until(f"run {self.id} of {self.dag_id}", final_state, seconds)

    def tasks(self) -> list[Any]:
        return self.client.listing(f"{self.path}/taskInstances", "task_instances")

    def result(self, task_id: str, map_index: int = -1) -> Any:
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/return_value"
        return self.client.call("GET", path, map_index=map_index)["value"]
