"""S3 as a `Client`. Its requests are counted one by one, and a thread that waits for one can be stopped."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus

from fsspec.spec import AbstractBufferedFile

from puffer_core.storage.client import READ_AHEAD, Client, Info
from puffer_core.storage.locations import StorageOptions, as_os_error
from puffer_core.storage.parts import Parts
from puffer_core.storage.s3.multipart import Multipart
from puffer_core.storage.s3.outages import answer_in
from puffer_core.storage.s3.system import PatientS3, count_request, info_of
from puffer_core.storage.store import Upload
from puffer_core.storage.waiting import wait_for

LARGEST_PLAIN_COPY = 150 << 20
# For each kind of listing, the parameters that ask for the next page.
_MARKERS = {
    "list_objects_v2": ["ContinuationToken"],
    "list_multipart_uploads": ["KeyMarker", "UploadIdMarker"],
    "list_parts": ["PartNumberMarker"],
}


class S3Client(Client):
    """Uses S3's own operations where s3fs would be slow, or would misread a name."""

    deletes_per_request = 1000

    def __init__(self, options: StorageOptions, count: Callable[[], None]) -> None:
        super().__init__(PatientS3(**options), count)

    def address(self, url: str) -> dict[str, str]:
        bucket, key, _ = self.system.split_path(url)
        return {"Bucket": bucket, "Key": key}

    def call(self, method: str, url: str, *args: Any, **options: Any) -> Any:
        return self._run(url, getattr(self.system, f"_{method}")(self.path_of(url), *args, **options))

    def request(self, operation: str, url: str, **parameters: Any) -> Any:
        """One of S3's own operations. Those on a bucket ignore the key in `url`."""
        parameters = self.address(url) | self.system.req_kw | parameters
        return self._run(url, self.system._call_s3(operation, **parameters))

    def read(self, url: str, span: tuple[int, int] | None = None, **conditions: str) -> bytes:
        part = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        data: bytes = self.request("get_object", url, **part, **conditions)["Body"].data
        return data

    def open(self, url: str) -> Any:
        return _Reader(self, url)

    def objects(self, url: str, page: int = 1000) -> Iterator[Info]:
        bucket = self.address(url)["Bucket"]
        for listing in self._pages("list_objects_v2", url, Prefix=self._prefix(url), MaxKeys=page):
            for found in listing.get("Contents", ()):
                if not found["Key"].endswith("/"):
                    yield info_of(bucket, found)

    def is_object(self, url: str) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.address(url)["Key"] and self.request("head_object", url))
        return False

    def copy(self, source: str, target: str, largest_plain: int = LARGEST_PLAIN_COPY) -> None:
        if (size := self.request("head_object", source)["ContentLength"]) <= largest_plain:
            self.request("copy_object", target, CopySource=self.address(source))
            return
        parts = Multipart(self, target)
        try:
            parts.copy(source, size, largest_plain // 3)
            parts.finish()
        except BaseException:
            parts.abort()
            raise

    def delete(self, urls: Sequence[str]) -> None:
        # A bulk delete is XML, which cannot spell every name, and whose parsers may trim one.
        plain = [url for url in urls if url.isprintable() and url == url.rstrip()]
        deleted = set(plain) if len(plain) > 1 and self._delete_together(plain) else set()
        super().delete([url for url in urls if url not in deleted])

    def parts(self, url: str) -> Parts:
        return Multipart(self, url)

    def unfinished_uploads(self, url: str) -> list[Upload]:
        prefix = self._prefix(url)
        pages = list(self._pages("list_multipart_uploads", url, Prefix=prefix, EncodingType="url"))
        is_amazon = pages[0]["ResponseMetadata"]["HTTPHeaders"].get("server") == "AmazonS3"
        if not is_amazon and not pages[0].get("Uploads"):
            # MinIO takes a prefix for a whole key. Without one it lists the uploads of all its buckets.
            pages = list(self._pages("list_multipart_uploads", url, EncodingType="url"))
        uploads = []
        for page in pages:
            for found in page.get("Uploads", ()):
                if (key := _decoded(page, found["Key"])).startswith(prefix):
                    # It has just ended, or is another bucket's.
                    with suppress(FileNotFoundError):
                        uploads.append(self._describe_upload(url, key.removeprefix(prefix), found))
        return uploads

    def abort_upload(self, url: str, upload_id: str) -> None:
        with suppress(FileNotFoundError):
            self.request("abort_multipart_upload", url, UploadId=upload_id)

    def _delete_together(self, urls: Sequence[str]) -> bool:
        keys = [{"Key": self.address(url)["Key"]} for url in urls]
        try:
            answer = self.request("delete_objects", urls[0], Delete={"Objects": keys, "Quiet": True})
        except OSError as error:
            # Some servers have no bulk delete, or want a checksum that botocore no longer sends.
            if answer_in(error)[0] in (400, 405, 501):
                return False
            raise
        return not answer.get("Errors")

    def _describe_upload(self, folder: str, path: str, found: Info) -> Upload:
        pages = self._pages("list_parts", f"{folder}/{path}", UploadId=found["UploadId"])
        parts = [part for page in pages for part in page.get("Parts", ())]
        started = found["Initiated"].timestamp()
        last_active = max([started, *(part["LastModified"].timestamp() for part in parts)])
        return Upload(path, found["UploadId"], started, last_active, sum(part["Size"] for part in parts))

    def _prefix(self, folder: str) -> str:
        key = self.address(folder.rstrip("/"))["Key"]
        return key and f"{key}/"

    def _pages(self, operation: str, url: str, **parameters: Any) -> Iterator[Any]:
        while True:
            yield (page := self.request(operation, url, **parameters))
            if not page.get("IsTruncated"):
                return
            parameters |= {name: page[f"Next{name}"] for name in _MARKERS[operation]}
            if "KeyMarker" in parameters:
                parameters["KeyMarker"] = _decoded(page, parameters["KeyMarker"])

    def _run(self, url: str, work: Coroutine[Any, Any, Any]) -> Any:
        async def counted() -> Any:
            count_request.set(self.count)
            with as_os_error(url):
                return await work

        future = asyncio.run_coroutine_threadsafe(counted(), self.system.loop)
        try:
            return wait_for(future)
        finally:
            if future.cancelled():
                self.system.patience.give_up()


class _Reader(AbstractBufferedFile):  # type: ignore[misc]
    """Every range comes from the version of the object that was opened."""

    def __init__(self, client: S3Client, url: str) -> None:
        self._client, self._head = client, client.request("head_object", url)
        super().__init__(client.system, url, block_size=READ_AHEAD, size=self._head["ContentLength"])

    def _fetch_range(self, start: int, end: int) -> bytes:
        same = {"IfMatch": self._head["ETag"]} if "ETag" in self._head else {}
        try:
            return self._client.read(self.path, (start, end), **same) if start < end else b""
        except OSError as error:
            if answer_in(error)[0] == 412:
                raise OSError(f"{self.path} changed while it was being read.") from error
            raise


def _decoded(page: Info, key: str) -> str:
    return unquote_plus(key) if page.get("EncodingType") == "url" else key
