"""One S3 object, uploaded or copied in parts."""

import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from puffer_core.storage.parts import MOST_PARTS
from puffer_core.threads import on_threads

if TYPE_CHECKING:
    from puffer_core.storage.s3.client import S3Client

_COPIES_IN_FLIGHT = 4
_MARK = "puffer-upload"


class Multipart:
    """One multipart upload. A random mark in its metadata tells later whether it is the one that landed."""

    def __init__(self, client: "S3Client", url: str) -> None:
        self._client, self._url = client, url
        self._id = self._mark = ""
        self._parts: list[dict[str, Any]] = []

    def send(self, part: bytes) -> None:
        if not self._id:
            self._start()
        self._parts.append(self._add("upload_part", len(self._parts) + 1, Body=part))

    def copy(self, source: str, size: int, part_bytes: int) -> None:
        part_bytes = max(part_bytes, -(-size // MOST_PARTS))

        def copy_part(start: int) -> dict[str, Any]:
            span = f"bytes={start}-{min(start + part_bytes, size) - 1}"
            number, address = start // part_bytes + 1, self._client.address(source)
            return self._add("upload_part_copy", number, CopySource=address, CopySourceRange=span)

        self._start()
        self._parts = on_threads(copy_part, range(0, size, part_bytes), _COPIES_IN_FLIGHT)

    def finish(self) -> None:
        try:
            self._request("complete_multipart_upload", MultipartUpload={"Parts": self._parts})
        except FileNotFoundError:
            # The upload is gone too if this very request landed, lost its answer and was sent again.
            if not self._has_landed():
                raise

    def abort(self) -> None:
        if self._id:
            with suppress(OSError):
                self._client.abort_upload(self._url, self._id)

    def _start(self) -> None:
        self._mark = secrets.token_hex(8)
        metadata = self._client.system.s3_additional_kwargs.get("Metadata", {}) | {_MARK: self._mark}
        self._id = self._client.request("create_multipart_upload", self._url, Metadata=metadata)["UploadId"]

    def _has_landed(self) -> bool:
        metadata = self._client.request("head_object", self._url)["Metadata"]
        return self._mark in metadata.values()

    def _add(self, operation: str, number: int, **parameters: Any) -> dict[str, Any]:
        answer = self._request(operation, PartNumber=number, **parameters)
        answer = answer.get("CopyPartResult", answer)
        return {"PartNumber": number} | {
            key: answer[key] for key in ("ETag", "ChecksumSHA256") if key in answer
        }

    def _request(self, operation: str, **parameters: Any) -> Any:
        return self._client.request(operation, self._url, UploadId=self._id, **parameters)
