"""The Corpus page, for an Airflow that only has puffer_core on its path. An installed package brings it."""

from importlib.metadata import entry_points

# Airflow reports a plugin that it finds twice as an import error.
if not entry_points(group="airflow.plugins", name="puffer"):
    from puffer_core.airflow.plugin import PufferPlugin  # noqa: F401
