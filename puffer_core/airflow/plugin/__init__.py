"""The Airflow plugin: a Corpus page in the UI. Every Airflow process imports this, so it stays light."""

from typing import Any

from airflow.sdk.plugins_manager import AirflowPlugin

PREFIX = "puffer"


class _LazyApp:
    """Imports the pages at their first request."""

    async def __call__(self, *request: Any) -> None:
        from puffer_core.airflow.plugin.app import app

        await app(*request)


class PufferPlugin(AirflowPlugin):
    """Serves the pages from the API server, and adds Corpus to the sidebar."""

    name = "puffer"
    fastapi_apps = [{"name": "PUFFER", "app": _LazyApp(), "url_prefix": f"/{PREFIX}"}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Corpus",
            "href": f"{PREFIX}/",
            "url_route": PREFIX,
            "destination": "nav",
            "nav_top_level": True,
        }
    ]
