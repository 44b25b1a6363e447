"""Hands Airflow the DAGs that come with this package."""

from pathlib import Path
from typing import Any

from airflow.dag_processing.bundles.local import LocalDagBundle


class PufferBundle(LocalDagBundle):
    """The bundle to name in `dag_bundle_config_list`."""

    def __init__(self, **arguments: Any) -> None:
        here = Path(__file__).parent
        # A wheel carries the DAGs inside the package; a checkout keeps them at its top.
        folder = here / "dags" if (here / "dags").is_dir() else here.parents[1] / "dags"
        super().__init__(path=str(folder), **arguments)
