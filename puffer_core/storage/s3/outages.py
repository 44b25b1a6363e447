"""Which failures of a request may pass, and how long to keep trying."""

import asyncio
import logging
import math
import random
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, TypeVar

from botocore import exceptions as boto
from s3fs.core import S3_RETRYABLE_ERRORS

Result = TypeVar("Result")

log = logging.getLogger("puffer_core")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_SECONDS_BETWEEN_NOTICES = 10.0
_BRIEF_SECONDS = 1.0
_GIVEN_UP_SECONDS = 30.0
_NETWORK_FAULTS = (
    *S3_RETRYABLE_ERRORS,
    ConnectionError,
    boto.ConnectionError,
    boto.FlexibleChecksumError,
    boto.IncompleteReadError,
)
# 409 is the answer to a conditional write that met another in flight.
_PASSING_STATUSES = {408, 409, 429, 500, 502, 503, 504}
_PASSING_CODES = {
    "IncompleteBody",
    "InternalError",
    "RequestTimeout",
    "SlowDown",
    "XAmzContentSHA256Mismatch",
}


class Patience:
    """Retries requests through an outage. A server's requests share one, so they warn and give up as one."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._given_up_until = self._quiet_until = -math.inf
        self._is_announced = False

    def give_up(self) -> None:
        """Until one succeeds, requests get one brief try: cleaning up must not sit out the outage again."""
        self._given_up_until = monotonic() + _GIVEN_UP_SECONDS

    async def ride_out(self, attempt: Callable[[], Awaitable[Result]], url: str) -> Result:
        deadline, pause = math.inf, _FIRST_PAUSE
        while True:
            try:
                async with asyncio.timeout(_BRIEF_SECONDS if self._has_given_up else None):
                    result = await attempt()
            except Exception as error:
                if not _may_pass(error):
                    self._note_answer()
                    raise
                reason = " ".join(str(error).split()) or "No answer came"
                deadline = min(deadline, monotonic() + self._seconds)
                if not self._has_given_up and monotonic() < deadline:
                    self._announce(url, reason, deadline - monotonic())
                    await asyncio.sleep(min(pause * random.uniform(0.5, 1), deadline - monotonic()))
                    pause = min(2 * pause, _LONGEST_PAUSE)
                    continue
                if not self._has_given_up:
                    self.give_up()
                raise OSError(
                    f"Gave up waiting for the server (outage_seconds is {self._seconds:g}). {reason}"
                ) from error
            self._note_answer()
            if self._is_announced and deadline < math.inf:
                self._is_announced = False
                log.warning("The server of %r answers again.", url)
            return result

    @property
    def _has_given_up(self) -> bool:
        return monotonic() < self._given_up_until

    def _note_answer(self) -> None:
        self._given_up_until = -math.inf

    def _announce(self, url: str, reason: str, seconds_left: float) -> None:
        if monotonic() >= self._quiet_until:
            self._quiet_until, self._is_announced = monotonic() + _SECONDS_BETWEEN_NOTICES, True
            log.warning("Waiting up to %.0f s more for the server of %r: %r", seconds_left, url, reason)


def answer_in(error: BaseException) -> tuple[int | None, str | None]:
    """The HTTP status and S3's code, if the server's refusal is the error or led to it."""
    response: Any = getattr(error, "response", None)
    if isinstance(error, boto.ClientError):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response["Error"].get("Code")
    return answer_in(error.__cause__) if error.__cause__ else (None, None)


def _may_pass(error: Exception) -> bool:
    status, code = answer_in(error)
    if status or code:
        return status in _PASSING_STATUSES or code in _PASSING_CODES
    return isinstance(error, _NETWORK_FAULTS) and not isinstance(error, boto.SSLError)
