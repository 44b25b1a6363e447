"""The GPU path equals the CPU's. Each test runs through the host shim, and those that can also on a GPU."""

import ctypes
import importlib
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pyarrow as pa
import pytest

from puffer_core import Corpus
from puffer_core.errors import UsageError
from puffer_core.execution import budget
from puffer_core.rule import Rule
from puffer_core.signatures import gpu, open_signer
from puffer_core.signatures.gpu.source import Geometry
from puffer_core.sizes import SIZES
from puffer_core.threads import in_order
from tests.signatures import host_cupy
from tests.signatures.support import (
    RULES,
    arbitrary_bytes,
    assert_same,
    awkward_texts,
    buckets,
    mixed_text,
    sign,
    unchecked_strings,
)
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import make_release, text

# Small enough that ordinary texts cross every boundary at every offset.
TINY = Geometry(threads=4, strip_bytes=7, tile_strips=3, tile_words=100, min_holders=5, min_comparisons=0)
BOUND_TO_CUPY = [f"{gpu.__name__}.{name}" for name in ("device", "signer", "probe")]


@pytest.fixture
def fresh_modules():
    def forget():
        gpu._trusted_signer.cache_clear()
        for name in BOUND_TO_CUPY:
            sys.modules.pop(name, None)

    forget()
    yield
    forget()


@pytest.fixture
def machine(fresh_modules, monkeypatch):
    if not shutil.which("c++"):
        pytest.skip("the host shim needs a C++ compiler")
    host_cupy.reset()
    monkeypatch.setitem(sys.modules, "cupy", host_cupy)
    monkeypatch.setitem(sys.modules, "cupyx", host_cupy)
    monkeypatch.setattr(gpu, "count_gpus", lambda: host_cupy.machine.gpus)
    return host_cupy.machine


@pytest.fixture
def hardware():
    try:
        if not gpu.count_gpus():
            pytest.skip("no NVIDIA GPU was found")
    except gpu.UnusableGpuError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["shim", pytest.param("hardware", marks=pytest.mark.gpu)])
def any_gpu(request):
    if request.param == "shim":
        request.getfixturevalue("machine")
    else:
        request.getfixturevalue("hardware")


def gpu_signer(rule, geometry):
    probe = importlib.import_module(f"{gpu.__name__}.probe")
    return probe.checked_signer(rule, rule.tokenizer_json(), geometry)


def assert_signs_alike(signer, texts):
    array = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    assert_same(signer.sign(array), sign(signer.rule, array))


def assert_compares_alike(signer, search):
    assert_same(signer.first_matches(*search), open_signer(signer.rule, "cpu").first_matches(*search))


def launches(machine, kernel):
    return [(device, blocks) for name, device, blocks in machine.launches if name == kernel]


@pytest.mark.usefixtures("any_gpu")
@pytest.mark.parametrize("name", RULES)
def test_every_rule_equals_the_cpu(name):
    signer = gpu_signer(RULES[name], TINY)
    assert_signs_alike(signer, awkward_texts() + [mixed_text(seed, seed % 25) for seed in range(200)])
    assert_signs_alike(signer, unchecked_strings(arbitrary_bytes(3, 300, 60)))
    if signer.rule.verifies:
        assert_compares_alike(
            signer, buckets(signer.rule, 3, [(1, 1), (3, 4), (4, 6), (5, 40), (70, 90), (2, 2)])
        )


@pytest.mark.usefixtures("any_gpu")
@pytest.mark.parametrize("name", ["default", "format 1", "words", "simhash"])
def test_the_real_geometry_equals_the_cpu_at_every_boundary(name):
    signer, geometry = open_signer(RULES[name], "gpu"), Geometry()
    edges = geometry.strip_bytes, geometry.strip_bytes * geometry.tile_strips
    filler = " ".join(map(str, range(2000)))
    texts = [
        filler[: edge + shift] + end for edge in edges for shift in range(-5, 3) for end in ("", "ế𠀀 ß")
    ]
    assert_signs_alike(signer, [*texts, None, mixed_text(0, 150_000), "", "tiny"])
    assert_compares_alike(signer, buckets(signer.rule, 4, [(2, 3), (700, 2500), (65, 97)]))


@pytest.mark.usefixtures("any_gpu")
@pytest.mark.parametrize("name", ["default", "words", "simhash"])
def test_texts_that_would_stall_one_thread_equal_the_cpu(name):
    run = 2 * Geometry().overrun_bytes
    texts = ["a b " * 200 + "x" * run + " c", "ok", " " * run + "a", "abc" * 200 + "\u0301" * run + "b"]
    assert_signs_alike(open_signer(RULES[name], "gpu"), texts)


@pytest.mark.usefixtures("any_gpu")
def test_batches_of_any_size_from_many_threads_equal_the_cpu():
    signer = gpu_signer(Rule(), TINY._replace(batch_bytes=2000))
    texts = pa.array(
        [mixed_text(seed, seed % 60) for seed in range(90)] + ["x" * size for size in (2000, 2001)]
    )
    list(in_order(lambda start: assert_signs_alike(signer, texts[start:]), range(0, 93, 12), workers=8))
    for blank in ([], [None], ["", ""]):
        assert_signs_alike(signer, blank)
    assert_compares_alike(signer, buckets(Rule(), 5, [(40, 100), (1, 1), (20, 14), (20, 7)]))


@pytest.mark.gpu
@pytest.mark.usefixtures("hardware")
@pytest.mark.parametrize("name", ["default", "words", "simhash"])
def test_a_huge_text_beside_a_million_tiny_ones(name):
    huge = "".join(mixed_text(seed, 100_000) for seed in range(80))
    assert_signs_alike(open_signer(RULES[name], "gpu"), [huge, *(f"{n:050}" for n in range(1_000_000))])


def test_a_long_text_is_spread_over_many_blocks(machine):
    signer = open_signer(Rule(), "gpu")
    machine.launches.clear()
    signer.sign(pa.array(["x" * (1 << 20)]))
    assert launches(machine, "hash_shingles") == [(0, 64)]
    assert launches(machine, "sketch_tiles") == [(0, 256)]


def test_batches_follow_free_memory_and_overlap_on_every_gpu(machine):
    host_cupy.reset(gpus=2, free_bytes=4_000_000)
    signer = gpu_signer(Rule(), TINY)
    assert (signer.device, signer.batch_bytes) == ("2 x Host shim", 25_000)
    machine.launches.clear()
    machine.most_busy = 0
    assert_signs_alike(signer, [f"{number} " * 300 for number in range(100, 300)] + ["too large " * 3000])
    assert [device for device, _ in launches(machine, "hash_shingles")] == [0, 1] * 5
    assert machine.most_busy == 8


@pytest.mark.parametrize("fails", [False, True])
def test_threads_that_wait_for_a_stream_share_one_batch(machine, fails, monkeypatch):
    signer = gpu_signer(Rule(), TINY)
    streams = [signer._idle.get() for _ in signer.gpus[0].streams]
    machine.launches.clear()
    if fails:
        monkeypatch.setitem(signer.gpus[0].kernels, "sketch_tiles", None)
    with ThreadPoolExecutor(6) as pool:
        calls = [
            pool.submit(assert_signs_alike, signer, [mixed_text(at, 20), None] * at) for at in range(1, 7)
        ]
        while len(signer._waiting) < len(calls):
            time.sleep(0.01)
        signer._idle.put(streams[0])

    # Only the thread that launched sees a failure. The others sign their texts on the CPU.
    assert [type(call.exception()) for call in calls if call.exception()] == [TypeError] * fails
    assert len(launches(machine, "hash_shingles")) == 1


def test_a_full_device_leaves_the_work_to_the_cpu(machine):
    signer = gpu_signer(Rule(), TINY)
    machine.full = True
    assert_signs_alike(signer, awkward_texts())
    assert_compares_alike(signer, buckets(Rule(), 6, [(30, 50), (30, 50)]))


@pytest.mark.parametrize("granted", range(6))
def test_a_failed_pinned_allocation_leaves_the_work_to_the_cpu(machine, granted):
    signer = gpu_signer(Rule(), TINY)
    machine.pinned_statuses = iter([0] * granted + [2])
    assert_signs_alike(signer, ["one text", "and another"])
    machine.pinned_statuses = iter([0] * granted + [2])
    assert_compares_alike(signer, buckets(Rule(), 6, [(30, 50)]))
    assert not list(machine.pinned_statuses)


def test_other_runtime_errors_are_not_hidden(machine):
    signer = gpu_signer(Rule(), TINY)
    machine.pinned_statuses = iter([700])
    with pytest.raises(host_cupy.CUDARuntimeError):
        signer.sign(pa.array(["text"]))


def test_a_failed_launch_gives_its_stream_back(machine, monkeypatch):
    signer = gpu_signer(Rule(), TINY)
    with monkeypatch.context() as patch:
        patch.setitem(signer.gpus[0].kernels, "sketch_tiles", None)
        for _ in signer.gpus[0].streams:
            with pytest.raises(TypeError):
                signer.sign(pa.array(["text"]))
    caller = threading.Thread(target=assert_signs_alike, args=(signer, ["text"]), daemon=True)
    caller.start()
    caller.join(60)
    assert not caller.is_alive()


def test_only_large_buckets_go_to_the_device(machine):
    signer = open_signer(Rule(), "gpu")
    machine.launches.clear()
    assert_compares_alike(signer, buckets(Rule(), 7, [(3, 3)] * 50 + [(10, 100)]))
    assert not machine.launches
    assert_compares_alike(signer, buckets(Rule(), 7, [(3, 3)] * 50 + [(700, 2500)]))
    assert launches(machine, "find_first") == [(0, 11)]


def test_token_rules_sign_on_the_cpu_and_compare_on_the_device(machine, tokenizer_file):
    assert_signs_alike(gpu_signer(Rule(tokenizer=tokenizer_file), TINY), awkward_texts())
    assert {name for name, _, _ in machine.launches} == {"find_first"}


def test_a_gpu_is_probed_once_in_a_process(machine):
    assert open_signer(Rule(), "auto").device == "Host shim"
    machine.launches.clear()
    open_signer(Rule(), "auto")
    assert not machine.launches


def test_auto_opens_the_device_only_for_a_release_that_repays_it(machine, monkeypatch, tmp_path):
    corpus, release = Corpus(tmp_path / "corpus"), make_release(tmp_path, "a", [text(1), text(1), text(2)])
    size = (release.folder / "part.parquet").stat().st_size
    assert release.ingest(corpus, dry_run=True).device == "cpu"
    assert not machine.launches
    monkeypatch.setattr(SIZES, "gpu_bytes_a_thread", 1)
    assert [budget.Budget(2 << 30, threads, "auto").device_for(size) for threads in (8, 9)] == ["auto", "cpu"]
    assert release.ingest(corpus, dry_run=True, device="cpu", workers=1).device == "cpu"
    monkeypatch.setattr(SIZES, "gpu_bytes_a_thread", size + 1)
    assert release.ingest(corpus, dry_run=True, device="gpu").device == "Host shim"
    monkeypatch.setattr(SIZES, "gpu_bytes_a_thread", size)
    assert release.ingest(corpus, workers=1).device == "Host shim"
    assert_matches_oracle(corpus, [release])


def test_a_gpu_that_differs_from_the_cpu_is_never_used(machine, caplog):
    machine.faulty = {0}
    with pytest.raises(UsageError, match="differ from the CPU"):
        open_signer(Rule(), "gpu")
    assert open_signer(Rule(), "auto").device == "cpu"
    assert "differ from the CPU" in caplog.text
    machine.gpus = 2
    sys.modules.pop(f"{gpu.__name__}.probe")
    assert [device.number for device in open_signer(Rule(), "auto").gpus] == [1]


def test_a_gpu_without_cupy_names_the_extra(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(UsageError, match=r"\[gpu\]"):
        open_signer(Rule(), "gpu")
    assert open_signer(Rule(), "auto").device == "cpu"


def test_asking_for_a_gpu_without_one_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(gpu, "count_gpus", lambda: 0)
    with pytest.raises(UsageError, match="No NVIDIA GPU"):
        open_signer(Rule(), "gpu")
    with pytest.raises(UsageError, match="device must be"):
        open_signer(Rule(), "cuda")
    assert open_signer(Rule(), "auto").device == "cpu"


@pytest.mark.parametrize(
    ("status", "name", "words"),
    [
        (803, b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        (12345, None, "12345"),
        (100, b"CUDA_ERROR_NO_DEVICE", "No NVIDIA GPU"),
    ],
)
def test_a_driver_error_is_reported_by_name(status, name, words, monkeypatch, caplog):
    driver = SimpleNamespace(
        cuInit=lambda flags: status, cuGetErrorName=lambda _, out: setattr(out.contents, "value", name)
    )
    load = ctypes.CDLL
    monkeypatch.setattr(
        ctypes,
        "CDLL",
        lambda path, *args, **more: driver if path == "libcuda.so.1" else load(path, *args, **more),
    )
    with pytest.raises(UsageError, match=words):
        open_signer(Rule(), "gpu")
    assert open_signer(Rule(), "auto").device == "cpu"
    assert (words in caplog.text) == (status != 100)
