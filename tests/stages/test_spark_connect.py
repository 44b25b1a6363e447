"""Spark Connect has no SparkContext, so it is refused by name."""

import pytest

from puffer_core import SparkRunner, UsageError
from puffer_core.execution.spark import own_session


def test_a_connect_session_is_refused():
    # The real class cannot be imported without gRPC's libraries.
    session = type("SparkSession", (), {"__module__": "pyspark.sql.connect.session"})()
    with pytest.raises(UsageError, match="Spark Connect"):
        SparkRunner(session)


@pytest.mark.parametrize(("name", "value"), [("SPARK_REMOTE", "local"), ("SPARK_API_MODE", "connect")])
def test_the_command_starts_no_connect_session(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match="Spark Connect"), own_session():
        pass
