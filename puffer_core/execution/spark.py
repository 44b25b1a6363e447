"""Runs the stages as Spark tasks. Only task numbers go out, and only counts come back."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from puffer_core.errors import UsageError

Result = TypeVar("Result")

_NO_CONNECT = (
    "Spark Connect cannot run PUFFER's tasks, which need a SparkContext. Use a classic session: unset "
    "SPARK_REMOTE and spark.remote, and set spark.api.mode to classic."
)


class SparkRunner:
    """Runs the stages on a Spark session. Every executor needs `puffer_core`, the corpus and the inputs."""

    def __init__(self, spark: Any) -> None:
        if type(spark).__module__.startswith("pyspark.sql.connect"):
            raise UsageError(_NO_CONNECT)
        self._context = spark.sparkContext
        self.slots: int = self._context.defaultParallelism
        self.threads: int = int(self._context.getConf().get("spark.task.cpus", "1"))

    def map(self, task: Callable[[int], Result], count: int) -> list[Result]:
        results: list[Result] = self._context.parallelize(range(count), count).map(task).collect()
        return results


@contextmanager
def own_session() -> Iterator[SparkRunner]:
    """A session as spark-defaults.conf and PYSPARK_SUBMIT_ARGS configure it."""
    # Before the session is made, since that would connect, or fail on a library that only Connect needs.
    asks_for_connect = os.environ.keys() & {"SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED"}
    if asks_for_connect or os.environ.get("SPARK_API_MODE", "").lower() == "connect":
        raise UsageError(_NO_CONNECT)
    try:
        from pyspark.sql import SparkSession
    except ImportError as error:
        raise UsageError(
            "The Spark runner needs pyspark: install this package with its spark extra."
        ) from error
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with SparkSession.builder.appName("puffer").getOrCreate() as spark:
        yield SparkRunner(spark)
