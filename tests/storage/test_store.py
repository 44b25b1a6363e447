"""One behaviour, on every kind of store."""

import gc
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from puffer_core import DamageError, UsageError
from puffer_core.storage import Blob, digest_of
from puffer_core.storage.opening import open_store
from puffer_core.storage.parts import PART_BYTES
from puffer_core.storage.remote import SMALL_OBJECT, RemoteStore


@pytest.fixture(params=["local", "s3", "memory"])
def place(request, tmp_path):
    """Memory stands for the file systems that are reached through fsspec alone."""
    if request.param == "s3":
        return request.getfixturevalue("s3").new_url(), request.getfixturevalue("s3").options
    return f"{'memory:/' if request.param == 'memory' else ''}{tmp_path}/corpus", None


@pytest.fixture
def reopen(place):
    """A store that remembers nothing, as another process has."""
    return lambda: open_store(*place, None, 0)


@pytest.fixture
def store(reopen):
    return reopen()


def paths_in(store, folder):
    return sorted(found.path for found in store.walk(folder))


def noise(size):
    return random.Random(size).randbytes(size)


@pytest.mark.parametrize("data", [b"", b"cat"])
def test_what_is_put_can_be_read_listed_and_deleted(store, reopen, data):
    blob = store.put("a/b/c", data)
    assert blob == Blob("a/b/c", len(data), digest_of([data]))
    other = reopen()
    assert other.read("a/b/c") == bytes(other.read_blob(blob)) == data
    assert other.holds(blob)
    assert [found[:2] for found in other.walk("a")] == [("a/b/c", len(data))]
    store.delete(["a/b/c", "a/never"])
    assert (other.find("a/b/c"), other.walk("a"), other.holds(blob)) == (None, [], False)


def test_a_folder_is_not_a_prefix(store):
    for path in ("data/r1/a", "data/r10/a", "data/r1.txt"):
        store.put(path, b"1")
    assert paths_in(store, "data/r1") == ["data/r1/a"]


@pytest.mark.parametrize(
    "name", ["[ab]", "*", "?", "a b+c%20#é", "a?versionId=1", "<a>&amp;\\", " a ", "a\x01"]
)
def test_a_name_is_never_a_pattern(store, name):
    store.put("data/a/a", b"bystander")
    path = f"data/{name}/{name}"
    store.promote({path: store.put(f"work/{name}/{name}", b"mine").path})
    assert paths_in(store, f"data/{name}") == [path]
    with store.open(path) as file:
        assert file.read() == store.read(path) == b"mine"
    store.delete([path, f"work/{name}/{name}"])
    assert paths_in(store, "data") + paths_in(store, "work") == ["data/a/a"]


def test_probing_finds_an_object_under_a_folder_or_in_its_place(store):
    assert store.first_under("") is None
    for path in ("data/deep/down/a", "work", "index.txt", "index2/a"):
        store.put(path, b"")
    found = [store.first_under(folder) for folder in ("data", "work", "index", "work/a")]
    assert found == ["data/deep/down/a", "work", None, None]
    assert store.unfinished_uploads() == []


def test_promoting_replaces_the_target_unless_the_staged_object_is_gone(store):
    store.put("data/a", b"old")
    assert store.promote({"data/a": "work/gone"}) == ["data/a"]
    assert store.read("data/a") == b"old"
    assert store.promote({"data/a": store.put("work/staged", b"new").path}) == []
    assert store.read("data/a") == b"new"


def test_of_writers_that_race_to_create_one_wins_and_all_know_which(reopen):
    start = threading.Barrier(8)

    def race(writer):
        store, seen = reopen(), []
        for number in range(5):
            start.wait(600)
            seen.append(store.claim(f"race/{number}", b"writer %d" % writer))
        return seen

    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(race, range(8)))
    assert seen == [[reopen().read(path) for path in paths_in(reopen(), "race")]] * 8


def test_a_create_that_lands_but_reports_failure_has_won(store, monkeypatch):
    def lose_the_answer(path, data, create=store.create):
        create(path, data)
        raise ConnectionResetError

    monkeypatch.setattr(store, "create", lose_the_answer)
    assert store.claim("a", b"mine") == b"mine"
    assert store.claim("a", b"rival") == b"mine"


# fsspec's memory shows a file while it is being written.
not_in_memory = pytest.mark.parametrize("place", ["local", "s3"], indirect=True)


@not_in_memory
def test_a_large_object_appears_whole_at_the_end(store, reopen):
    piece = noise(PART_BYTES // 2 + 1)
    with store.writer("big/object") as sink:
        for _ in range(5):
            sink.write(piece)
        assert reopen().find("big/object") is None
    assert sink.blob.size == store.traffic.bytes_written == 5 * len(piece)
    assert reopen().holds(sink.blob)


@not_in_memory
@pytest.mark.parametrize("size", [3, PART_BYTES + 1], ids=["one request", "in parts"])
def test_an_exception_leaves_the_path_as_it_was(store, place, size, request):
    def pieces():
        yield bytes(size)
        raise KeyboardInterrupt

    store.put("data/old", b"old")
    for path in ("data/old", "data/new"):
        with pytest.raises(KeyboardInterrupt):
            store.put_all(path, pieces())
    gc.collect()  # a file object that is collected closes itself, and closing commits
    assert (paths_in(store, "data"), store.read("data/old")) == (["data/old"], b"old")
    if place[1]:
        bucket, _, prefix = store.url.removeprefix("s3://").partition("/")
        system = request.getfixturevalue("s3").fs
        for path in ("data/old", "data/new"):
            uploads = system.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=f"{prefix}/{path}")
            assert not uploads.get("Uploads")


@pytest.mark.parametrize("size", [200_000, SMALL_OBJECT + 1])
def test_ranges_come_back_in_the_order_asked(store, reopen, size):
    data = noise(size)
    blob = store.put("a", data)
    ranges = [(size - 1, size), (0, 1), (4097, 150_001), (5, 70_000), (0, size)]
    assert list(map(bytes, reopen().read_ranges(blob, ranges, size))) == [data[a:b] for a, b in ranges]
    assert list(reopen().read_ranges(blob, [], 0)) == []


@pytest.mark.parametrize("size", [1000, SMALL_OBJECT + 1])
@pytest.mark.parametrize("left", [None, 0, 500], ids=["missing", "emptied", "cut"])
def test_a_range_of_a_damaged_object_is_an_error_that_names_it(store, reopen, size, left):
    blob = store.put("index/a", noise(size))
    if left is None:
        store.delete([blob.path])
    else:
        store.put(blob.path, bytes(left))
    with pytest.raises(DamageError, match="index/a"):
        list(reopen().read_ranges(blob, [(size - 10, size)], 10))


def test_a_file_system_of_fsspec_takes_an_object_in_parts(tmp_path):
    store = RemoteStore(f"memory:/{tmp_path}", None)
    assert store.holds(store.put("a", noise(PART_BYTES + 1)))
    store.delete(["a"])


def test_a_store_that_ignores_the_condition_is_refused(s3, monkeypatch):
    store = RemoteStore(s3.new_url(), s3.options | {"skip_instance_cache": True})
    system, _ = store.arrow_files([])
    pipe_file = system._pipe_file
    monkeypatch.setattr(system, "_pipe_file", lambda path, data, mode=None: pipe_file(path, data))
    with pytest.raises(UsageError, match="If-None-Match"):
        store.claim("manifests/1", b"commit")
    assert store.find("manifests/1") is None


@pytest.mark.parametrize("protocol", ["abfs", "abfss", "adl", "az"])
def test_a_corpus_on_azure_is_refused(protocol):
    with pytest.raises(UsageError, match="Azure, which cannot hold a corpus"):
        open_store(f"{protocol}://container/web", None, None, 0)
