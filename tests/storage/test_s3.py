"""What is sent to an S3 server, as a proxy in front of it sees it."""

import threading
import time

import pytest

from puffer_core.storage.client import connect
from puffer_core.storage.opening import open_store
from puffer_core.storage.parts import MOST_PARTS, PART_BYTES, part_bytes
from tests.support.proxy import refusal
from tests.support.s3 import BUCKET


@pytest.fixture
def store(s3, proxy):
    return open_store(s3.new_url(), proxy.options, None, 0)


def begin_upload(s3, url, *parts):
    bucket, _, key = url.removeprefix("s3://").partition("/")
    upload = s3.fs.call_s3("create_multipart_upload", Bucket=bucket, Key=key)["UploadId"]
    for number, part in enumerate(parts, 1):
        s3.fs.call_s3("upload_part", Bucket=bucket, Key=key, UploadId=upload, PartNumber=number, Body=part)
    return upload


def test_unfinished_uploads_are_this_corpus_s_alone(s3, store):
    s3.fs.mkdirs("another", exist_ok=True)
    others = [f"{store.url}-sibling", store.url.replace(BUCKET, "another", 1)]
    for url in others:
        begin_upload(s3, f"{url}/data/theirs", b"1")
    before, name = time.time(), "data/a b+é%20?versionId=1/c"
    ids = [begin_upload(s3, f"{store.url}/{name}", b"123", b"45"), begin_upload(s3, f"{store.url}/work/d")]

    uploads = sorted(store.unfinished_uploads())
    assert [(one.path, one.size) for one in uploads] == [(name, 5), ("work/d", 0)]
    assert len({one.id for one in uploads}) == len(ids)
    if s3.is_minio:  # moto gives every upload the same start
        assert all(before - 1 <= one.started <= one.last_active <= time.time() + 1 for one in uploads)
        assert uploads[0].started < uploads[0].last_active

    for _ in range(2):
        store.abort_uploads(uploads)
    assert store.unfinished_uploads() == []
    for url in others:
        assert [one.path for one in open_store(url, s3.options, None, 0).unfinished_uploads()] == [
            "data/theirs"
        ]


def test_unfinished_uploads_are_listed_page_by_page(s3, store, proxy):
    """MinIO answers with one page, so the proxy answers as Amazon does."""
    root = store.url.rpartition("/")[2]
    first, second = (begin_upload(s3, f"{store.url}/{name}") for name in ("a b", "c"))

    def list_one(exchange):
        is_first = f"key-marker={root}%2Fa%20b&" not in f"{exchange.path}&"
        key, upload = ("a+b", first) if is_first else ("c", second)
        page = f"""<ListMultipartUploadsResult><EncodingType>url</EncodingType>
            <IsTruncated>{str(is_first).lower()}</IsTruncated>
            <NextKeyMarker>{root}/{key}</NextKeyMarker><NextUploadIdMarker>{upload}</NextUploadIdMarker>
            <Upload><Key>{root}/{key}</Key><UploadId>{upload}</UploadId>
            <Initiated>2020-01-01T00:00:00Z</Initiated></Upload></ListMultipartUploadsResult>"""
        exchange.answer(200, {"Server": "AmazonS3"}, page.encode())

    proxy.fail(list_one, "?uploads", f"prefix={root}/", times=2)
    assert [one[:2] for one in store.unfinished_uploads()] == [("a b", first), ("c", second)]


def test_a_thousand_objects_are_deleted_with_one_request(store, proxy):
    paths = [f"work/{number}" for number in range(2000)]
    for path in ("work/kept", *paths[::333], paths[-1]):
        store.put(path, b"1")
    proxy.requests.clear()
    store.delete(iter(paths))
    assert len(proxy.requests) == 2
    assert [found.path for found in store.walk("work")] == ["work/kept"]


def answer_with_an_error_for_one_key(exchange):
    exchange.body()
    exchange.answer(200, {}, b"<DeleteResult><Error><Key>a</Key><Code>Any</Code></Error></DeleteResult>")


@pytest.mark.parametrize("fault", [refusal(501, "NotImplemented"), answer_with_an_error_for_one_key])
def test_what_a_bulk_delete_leaves_is_deleted_singly(store, proxy, fault):
    paths = [store.put(f"work/{name}", b"1").path for name in "ab"]
    proxy.fail(fault, "?delete")
    store.delete(paths)
    assert store.walk("work") == []


def test_probing_a_folder_asks_for_one_short_page(store, proxy):
    store.each(lambda number: store.put(f"data/{number:02}", b""), range(40))
    proxy.requests.clear()
    assert store.first_under("data") == "data/00"
    assert proxy.requests == proxy.seen("max-keys=16")[:1]


def test_a_listing_goes_on_past_its_first_page(s3, store):
    paths = [store.put(f"data/{name}", b"").path for name in "abc"]
    client = connect(store.url, s3.options | {"s3_additional_kwargs": {"MaxKeys": 2}})
    names = [f"{store.url[5:]}/{path}" for path in paths]
    assert [info["name"] for info in client.objects(f"{store.url}/data", page=2)] == names
    assert client.call("glob", f"{store.url}/data/*") == names


def test_every_request_is_counted(store, proxy):
    proxy.fail(refusal(503, "SlowDown"), times=1)
    blob = store.put("work/a", bytes(PART_BYTES + 1))
    store.claim("manifests/1", b"")
    store.promote({"data/a": blob.path, "data/b": "work/gone"})
    assert store.holds(blob)
    assert (store.read("manifests/1"), store.walk("index"), store.first_under("index")) == (b"", [], None)
    store.delete(["work/a", "data/a"])
    assert store.traffic.requests == len(proxy.requests)


def test_more_than_ten_requests_are_in_flight(store, proxy):
    all_arrived = threading.Barrier(store.concurrency, timeout=30)

    def wait_for_the_others(exchange):
        all_arrived.wait()
        exchange.forward()

    proxy.fail(wait_for_the_others)
    assert store.each(store.find, map(str, range(store.concurrency))) == [None] * store.concurrency


def test_all_parts_but_the_last_are_equal(store, proxy):
    blob = store.put_all("a", [b"1" * (PART_BYTES + 5), b"2" * 7, b"3" * PART_BYTES])
    sizes = [int(request.headers["Content-Length"]) for request in proxy.seen("partnumber")]
    assert sizes == [PART_BYTES, PART_BYTES, 12]
    assert store.holds(blob)


def test_parts_are_equal_up_to_100_gib_and_hold_over_a_tib():
    sizes = list(map(part_bytes, range(MOST_PARTS)))
    assert sizes.count(sizes[0]) * sizes[0] == 100 << 30
    assert sum(sizes) > 1 << 40
    assert max(sizes) <= 5 << 30


def test_a_copy_in_parts_is_whole_or_leaves_nothing(s3, proxy):
    store = open_store(f"{s3.new_url()}?versionId=1", proxy.options, None, 0)
    data, client = bytes(range(255)) * 63_000, connect(store.url, proxy.options)
    store.put("a", data)
    client.copy(f"{store.url}/a", f"{store.url}/b", largest_plain=15 << 20)
    assert (len(proxy.seen("partnumber")), store.read("b") == data) == (4, True)
    proxy.fail(refusal(403, "AccessDenied"), "partnumber=2")
    with pytest.raises(PermissionError):
        client.copy(f"{store.url}/a", f"{store.url}/c", largest_plain=15 << 20)
    assert (store.find("c"), store.unfinished_uploads()) == (None, [])
