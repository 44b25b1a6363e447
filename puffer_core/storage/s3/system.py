"""s3fs, made to take names literally and to send each request through `Patience`."""

import asyncio
import io
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from time import monotonic
from typing import Any

from s3fs import S3FileSystem

from puffer_core.storage.s3.outages import Patience

CONNECTIONS = 128

# Stores share a file system and its connections, but each counts its own requests.
count_request: ContextVar[Callable[[], None]] = ContextVar("count_request", default=lambda: None)


class PatientS3(S3FileSystem):  # type: ignore[misc]
    # The retries of s3fs and botocore are silent, and multiply each other.
    retries = 1

    def __init__(
        self, outage_seconds: float | str = 60, config_kwargs: dict[str, Any] | None = None, **options: Any
    ) -> None:
        config = {"max_pool_connections": CONNECTIONS, "read_timeout": self.read_timeout}
        config |= {**(config_kwargs or {}), "retries": {"total_max_attempts": 1}}
        super().__init__(config_kwargs=config, **options)
        self.patience = Patience(_seconds(outage_seconds))

    def split_path(self, path: str) -> tuple[str, str, None]:
        """s3fs would cut a key at `?versionId=`."""
        bucket, key = self._find_bucket_key(self._strip_protocol(path).lstrip("/"))
        return bucket, key and key + path[len(path.rstrip("/")) :], None

    async def _iterdir(
        self, bucket: str, delimiter: str = "/", prefix: str = "", **_: Any
    ) -> AsyncIterator[dict[str, Any]]:
        """Older releases of s3fs list without `_call_s3`, and so without patience."""
        query = {"Bucket": bucket, "Prefix": prefix, "Delimiter": delimiter, **self.req_kw}
        while True:
            page = await self._call_s3("list_objects_v2", **query)
            for folder in page.get("CommonPrefixes", ()):
                yield {"name": f"{bucket}/{folder['Prefix'][:-1]}", "size": 0, "type": "directory"}
            for found in page.get("Contents", ()):
                yield info_of(bucket, found)
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    async def _call_s3(self, method: str, *defaults: Any, **parameters: Any) -> Any:
        await self.set_session()
        url = f"s3://{parameters.get('Bucket', '')}/{parameters.get('Key', parameters.get('Prefix', ''))}"
        return await self.patience.ride_out(partial(self._try_once, method, defaults, parameters), url)

    async def _try_once(self, method: str, defaults: Any, parameters: dict[str, Any]) -> Any:
        count_request.get()()
        send = partial(super()._call_s3, method, *defaults, **parameters)
        if "Body" in parameters:
            body = _Outgoing(parameters["Body"])
            return await body.unless_stalled(send(Body=body), self.config_kwargs["read_timeout"] or math.inf)
        answer = await send()
        if stream := answer.get("Body"):
            # Read here, so that a connection lost halfway is tried again too.
            try:
                answer["Body"] = _Received(await stream.read())
            finally:
                stream.close()
        return answer


def info_of(bucket: str, listed: dict[str, Any]) -> dict[str, Any]:
    return listed | {"name": f"{bucket}/{listed['Key']}", "size": listed["Size"], "type": "file"}


def _seconds(setting: float | str) -> float:
    with suppress(TypeError, ValueError):
        if float(setting) >= 0:
            return float(setting)
    raise ValueError(f"outage_seconds is {setting!r}. Give a number of seconds, 0 or more.")


class _Outgoing(io.BytesIO):
    """A request's body. The client's own timeout starts only once all of it has been taken."""

    _last_read = 0.0

    def read(self, size: int | None = -1) -> bytes:
        self._last_read = monotonic()
        return super().read(size)

    async def unless_stalled(self, request: Awaitable[Any], seconds: float) -> Any:
        task, self._last_read = asyncio.ensure_future(request), monotonic()
        try:
            while not task.done():
                if (left := self._last_read + seconds - monotonic()) <= 0:
                    raise TimeoutError
                await asyncio.wait([task], timeout=min(left, 60))
            return task.result()
        finally:
            task.cancel()


class _Received:
    """A whole answer, in the shape of the stream that s3fs expects."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    async def read(self) -> bytes:
        return self.data

    def close(self) -> None: ...
