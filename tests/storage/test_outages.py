"""A server that refuses, resets, stalls or errs, for a while or for good."""

import gzip
import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from puffer_core import Corpus, UsageError
from puffer_core.sizes import SIZES
from puffer_core.storage import Sources
from puffer_core.storage.opening import open_store
from puffer_core.storage.parts import PART_BYTES
from tests.support.oracle import assert_matches_oracle
from tests.support.proxy import Exchange, faulty_proxy, refusal
from tests.support.releases import make_release, text

QUICK_TIMEOUT = {"config_kwargs": {"read_timeout": 0.3}}
IMPATIENT = {"outage_seconds": 0.3}
GAVE_UP = "Gave up waiting for the server"
FAULTS = {
    "reset": Exchange.reset,
    "paused": Exchange.hang,
    "starting": refusal(503, "XMinioServerNotInitialized"),
    "gateway": lambda exchange: (exchange.body(), exchange.answer(502, {}, b"<html>Bad Gateway")),
    "cut": Exchange.cut_the_answer,
    "stalled": Exchange.stall_the_answer,
}


def store_behind(proxy, url, **options):
    return open_store(url, proxy.options | options, None, 0)


def options_for(fault):
    return QUICK_TIMEOUT if fault in ("paused", "stalled") else {}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_ridden_out_aloud(s3, proxy, fault, caplog):
    store = store_behind(proxy, s3.new_url(), **options_for(fault))
    s3.fs.pipe_file(f"{store.url}/a", b"cat" * 1000)
    proxy.fail(FAULTS[fault], times=2)
    assert store.read("a") == b"cat" * 1000
    notices = [record.message for record in caplog.records if record.name == "puffer_core"]
    assert notices[0].startswith(f"Waiting up to 60 s more for the server of '{store.url}/a'")
    assert notices[-1].endswith("answers again.")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_ends_in_one_line(s3, proxy, fault):
    store = store_behind(proxy, s3.new_url(), **IMPATIENT, **options_for(fault))
    s3.fs.pipe_file(f"{store.url}/a", b"cat" * 1000)
    proxy.fail(FAULTS[fault])
    with pytest.raises(OSError, match=f"^{store.url}/a: {GAVE_UP}.*$"):
        store.read("a")


def test_a_restarting_server_is_waited_for(s3, tmp_path):
    release = make_release(tmp_path, "a", [text(0), text(0), text(1)])
    with faulty_proxy(s3, started=False) as proxy:
        # Longer than the retries of the libraries last.
        restart = threading.Timer(2, proxy.start)
        restart.start()
        corpus = Corpus(s3.new_url(), proxy.options)
        release.ingest(corpus)
        restart.join()
    assert_matches_oracle(Corpus(corpus.url, s3.options), [release], s3.options)


def test_the_pauses_between_tries_grow(s3, proxy):
    proxy.fail(refusal(503, "SlowDown"))
    with pytest.raises(OSError, match=GAVE_UP):
        store_behind(proxy, s3.new_url(), outage_seconds=1.5).read("a")
    assert 2 <= len(proxy.requests) <= 7


@pytest.mark.parametrize(("status", "code"), [(403, "AccessDenied"), (507, "XMinioStorageFull")])
def test_a_refusal_is_not_waited_out(s3, proxy, status, code):
    proxy.fail(refusal(status, code))
    with pytest.raises(OSError, match=code):
        store_behind(proxy, s3.new_url()).put("a", b"1")
    assert len(proxy.requests) == 1


def test_a_conditional_write_that_meets_another_is_sent_again(s3, proxy):
    store = store_behind(proxy, s3.new_url())
    proxy.fail(refusal(409, "ConditionalRequestConflict"), "manifests/1", "if-none-match", times=2)
    assert store.claim("manifests/1", b"mine") == b"mine"
    assert (len(proxy.failed), store.read("manifests/1")) == (2, b"mine")


def test_an_ingest_survives_the_loss_of_the_answer_to_each_change(s3, proxy, tmp_path):
    release = make_release(tmp_path, "a", [text(0), text(0), text(1)])
    corpus = Corpus(s3.new_url(), proxy.options)
    lost = set()

    def lose_each_once(exchange):
        change = exchange.command, exchange.path
        is_new = exchange.command != "GET" and change not in lost
        lost.add(change)
        (exchange.lose_the_answer if is_new else exchange.forward)()

    proxy.fail(lose_each_once)
    assert release.ingest(corpus).outcome == "ingested"
    assert_matches_oracle(Corpus(corpus.url, s3.options), [release], s3.options)
    assert corpus.check().problems == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Exchange.hang, ["partnumber=1"]),
        (Exchange.reset, ["partnumber=2"]),
        (Exchange.lose_the_answer, ["post", "uploadid"]),
    ],
    ids=["part is not read", "part is reset", "completion is not answered"],
)
def test_an_upload_in_parts_rides_out_a_fault(s3, proxy, fault, words):
    store = store_behind(
        proxy, s3.new_url(), config_kwargs={"read_timeout": 1 if fault is Exchange.hang else 60}
    )
    proxy.fail(fault, *words, times=1)
    blob = store.put("a", os.urandom(PART_BYTES + 5))
    assert len(proxy.failed) == 1
    assert open_store(store.url, s3.options, None, 0).holds(blob)


def test_an_upload_that_was_aborted_is_not_taken_to_have_landed(s3, proxy):
    store = store_behind(proxy, s3.new_url())
    store.put("a", b"1" * PART_BYTES)
    proxy.fail(refusal(404, "NoSuchUpload"), "post", "uploadid")
    with pytest.raises(FileNotFoundError):
        store.put("a", b"2" * PART_BYTES)


def test_a_slow_upload_is_no_outage(s3, proxy):
    def trickle(exchange):
        pieces = []
        for _ in range(size >> 18):
            pieces.append(exchange.rfile.read(1 << 18))
            time.sleep(0.01)
        exchange.answer(*exchange.ask_upstream(b"".join(pieces)))

    size = 60 << 20
    proxy.fail(trickle, "put", "/slow")
    store = store_behind(proxy, s3.new_url(), config_kwargs={"read_timeout": 1.5})
    store.create("work/slow", bytes(size))
    assert size in [found.size for found in store.walk("work")]
    store.delete(["work/slow"])


def test_cleaning_up_does_not_wait_out_the_outage_again(s3, proxy):
    store = store_behind(proxy, s3.new_url(), **IMPATIENT)
    proxy.fail(Exchange.reset)
    with pytest.raises(OSError, match=GAVE_UP):
        store.put("a", b"1")
    before = store.traffic.requests
    with pytest.raises(OSError, match=GAVE_UP):
        store.delete(["a"])
    assert store.traffic.requests == before + 1


def test_ctrl_c_ends_the_waiting_and_the_retries(s3, proxy, request):
    def press_ctrl_c(exchange):
        proxy.fail(Exchange.hang)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        exchange.hang()

    # A shell's background job ignores the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    store = store_behind(proxy, s3.new_url(), config_kwargs={"read_timeout": 600})
    proxy.fail(press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        store.put("a", b"1")
    with pytest.raises(OSError, match=GAVE_UP):
        store.delete(["a"])
    assert store.traffic.requests == 2


@pytest.mark.parametrize("seconds", ["soon", -1, "nan"])
def test_patience_is_a_number_of_seconds(s3, seconds):
    with pytest.raises(UsageError, match="outage_seconds"):
        Corpus(s3.new_url(), s3.options | {"outage_seconds": seconds})


@pytest.fixture(params=["a.parquet", "a.jsonl.gz"])
def remote_input(request, s3, tmp_path, monkeypatch):
    """It is read as a stream, as a large one is."""
    monkeypatch.setattr(SIZES, "small_input_bytes", 100)
    release = make_release(tmp_path, "r", [text(0), text(0), text(1)])
    lines = "".join(json.dumps({"text": row["text"]}) + "\n" for row in release.files["part.parquet"])
    data = (release.folder / "part.parquet").read_bytes()
    url = f"{s3.new_url()}/{request.param}"
    s3.fs.pipe_file(url, data if url.endswith("parquet") else gzip.compress(lines.encode()))
    return url


def test_a_reset_while_an_input_is_read_is_retried(proxy, remote_input, tmp_path):
    proxy.fail(Exchange.cut_the_answer, "get", "range", times=3, after=1)
    report = Corpus(tmp_path / "web", input_storage_options=proxy.options).ingest(remote_input, release="r")
    assert (report.kept, len(proxy.failed)) == (2, 3)


@pytest.mark.parametrize("after", [0, 1, 2])
def test_an_input_that_cannot_be_read_is_not_called_damaged(proxy, remote_input, tmp_path, after):
    proxy.fail(Exchange.cut_the_answer, "get", "range", after=after)
    corpus = Corpus(tmp_path / "web", input_storage_options=proxy.options | IMPATIENT)
    with pytest.raises(OSError, match=f"^{remote_input}: {GAVE_UP}.*$"):
        corpus.ingest(remote_input, release="r")


@pytest.mark.parametrize("listing", ["walk", "folders", "glob"])
def test_listing_inputs_rides_out_a_fault(s3, proxy, listing):
    url = s3.new_url()
    s3.fs.pipe_file(f"{url}/jan/a", b"cat")
    proxy.fail(FAULTS["starting"], "list-type", times=2)
    found = getattr(Sources(proxy.options), listing)(f"{url}/*/a" if listing == "glob" else url)
    assert (len(found), len(proxy.failed)) == (1, 2)


def test_the_command_says_that_it_waits_and_then_fails_in_one_line(s3, proxy):
    proxy.fail(Exchange.reset)
    options = [f"--storage-option={key}={value}" for key, value in (proxy.options | IMPATIENT).items()]
    command = [sys.executable, "-m", "puffer_core", "status", s3.new_url(), *options]
    ended = subprocess.run(command, capture_output=True, text=True)
    waiting, failure = ended.stderr.splitlines()
    assert (ended.returncode, waiting.startswith("Waiting up to")) == (1, True)
    assert failure.startswith("Storage error: s3://")
    assert GAVE_UP in failure


def test_a_stream_never_mixes_two_versions_of_an_input(s3):
    url = f"{s3.new_url()}/a"
    s3.fs.pipe_file(url, b"cat")
    with Sources(s3.options).open(url) as file:
        s3.fs.pipe_file(url, b"dog")
        with pytest.raises(OSError, match="changed while it was being read"):
            file.read(3)
