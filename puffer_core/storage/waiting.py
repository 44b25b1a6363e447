"""The one place where a thread waits for a remote store."""

from concurrent.futures import Future, wait
from typing import TypeVar

from puffer_core.threads import checkpoint

Result = TypeVar("Result")

_WAKE_SECONDS = 0.2


def wait_for(future: Future[Result]) -> Result:
    """An interruption cancels the work, with any retries that it had yet to make."""
    try:
        while not wait([future], _WAKE_SECONDS).done:
            checkpoint()
    except BaseException:
        future.cancel()
        raise
    return future.result()
