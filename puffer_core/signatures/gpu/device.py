"""One GPU with one rule's kernels on it: the only code that calls CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cupy
import cupyx
import numpy as np
from numpy.typing import NDArray

from puffer_core.signatures import SigningRule
from puffer_core.signatures.buffers import Ragged
from puffer_core.signatures.gpu.source import KERNELS, OPTIONS, Geometry, kernel_source, signature_words
from puffer_core.signatures.table import load_table

STREAMS_PER_GPU = 4  # one can fill its pinned buffer, one upload, one compute and one download
_DEVICE_BYTES_PER_TEXT_BYTE = 20  # 9 for the text and its shingles; the rest for sketches and results
_MAX_TEXT_BYTES = 1 << 30  # kernels hold places in 32-bit integers
_ALLOCATION_FAILED = 2  # cudaErrorMemoryAllocation


class Resident(NamedTuple):
    """A batch of texts in device memory."""

    data: Any
    offsets: Any
    first_strips: Any
    first_tiles: Any
    strips: int
    tiles: int


class Gpu:
    """One device, with the kernels of one rule compiled for it, and its streams."""

    def __init__(self, number: int, rule: SigningRule, geometry: Geometry) -> None:
        self.number, self.rule, self.geometry = number, rule, geometry
        with cupy.cuda.Device(number):
            self.name: str = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
            module = cupy.RawModule(code=kernel_source(rule, geometry), options=OPTIONS)
            self.kernels = {name: module.get_function(name) for name in KERNELS}
            self.table = [cupy.asarray(array) for array in load_table()]
            cupy.cuda.Device(number).synchronize()  # our streams do not wait for the default one
            free, _ = cupy.cuda.runtime.memGetInfo()
        share = free // 2 // STREAMS_PER_GPU  # half is left to whoever else uses the device
        self.largest_text: int = max(1, min(_MAX_TEXT_BYTES, share // _DEVICE_BYTES_PER_TEXT_BYTE))
        self.streams = [Stream(self) for _ in range(STREAMS_PER_GPU)]


class Stream:
    """A queue of copies and kernels, used by one thread at a time. Nothing is ready before `wait`."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        with cupy.cuda.Device(gpu.number):
            self._stream = cupy.cuda.Stream(non_blocking=True)
        # CuPy's pools would hand a dropped buffer to someone else while the device still reads it.
        self._in_use: list[Any] = []

    def wait(self) -> None:
        with self._current():
            self._stream.synchronize()
        self._in_use.clear()

    def upload_texts(self, *pieces: Ragged) -> Resident:
        """As one batch."""
        geometry, sizes = self.gpu.geometry, np.concatenate([np.diff(piece.offsets) for piece in pieces])
        strips = -(-sizes // geometry.strip_bytes)
        layout = np.zeros((3, len(sizes) + 1), np.int32)
        layout[0, 1:] = np.cumsum(sizes)
        layout[1, 1:] = np.cumsum(strips)
        layout[2, 1:] = np.cumsum(-(-strips // geometry.tile_strips))
        with self._current():
            data = self._upload(*(piece.data[piece.offsets[0] : piece.offsets[-1]] for piece in pieces))
            rows = self._upload(layout)
            return Resident(data, rows[0], rows[1], rows[2], int(layout[1, -1]), int(layout[2, -1]))

    def sign(self, texts: Resident) -> list[Any]:
        """On the device: keys, signatures, and a flag for each text that is left to the CPU."""
        rule, count = self.gpu.rule, len(texts.offsets) - 1
        documents = np.int64(count)
        with self._current():
            shingles, spans = (
                self._empty((len(texts.data), 2), np.uint32),
                self._empty((texts.strips, 2), np.int32),
            )
            sketches, declined = (
                self._empty((count, rule.hashes + 1), np.uint64),
                self._empty((count,), np.uint8),
            )
            keys = self._empty((count, rule.bands), np.uint64)
            signatures = self._empty((count, rule.signature_bytes), np.uint8)
            sketches.fill(0)
            declined.fill(0)
            located = texts.data, texts.offsets, texts.first_strips, documents
            self._launch(
                "hash_shingles",
                self._blocks(texts.strips),
                *located,
                *self.gpu.table,
                shingles,
                spans,
                declined,
            )
            tiled = shingles, spans, texts.first_strips, texts.first_tiles, documents
            self._launch("sketch_tiles", texts.tiles, *tiled, sketches)
            outputs = count * (rule.bands + rule.signature_bytes)
            self._launch("finish_documents", self._blocks(outputs), sketches, documents, keys, signatures)
        return [keys, signatures, declined]

    def find_first(
        self,
        probes: NDArray[np.uint8],
        holders: NDArray[np.uint8],
        starts: NDArray[np.int64],
        stops: NDArray[np.int64],
    ) -> Any:
        """On the device: (holder or -1, distance) for each probe."""
        numbers = np.arange(len(probes))
        bucket_first = np.maximum.accumulate(np.where(np.diff(starts, prepend=-1), numbers, 0))
        first_probes = np.append(
            numbers[(numbers - bucket_first) % self.gpu.geometry.threads == 0], len(probes)
        )
        padding = ((0, 0), (0, 4 * signature_words(self.gpu.rule) - probes.shape[1]))
        with self._current():
            signatures = [self._upload(np.pad(side, padding)) for side in (probes, holders)]
            places = [self._upload(array.astype(np.int32)) for array in (starts, stops, first_probes)]
            results = self._empty((len(probes), 2), np.int32)
            self._launch("find_first", len(first_probes) - 1, *signatures, *places, results)
        return results

    def download(self, array: Any) -> NDArray[Any]:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        with self._current():
            pinned = self._pinned_like(array)
            array.get(stream=self._stream, out=pinned, blocking=False)
        return pinned

    @contextmanager
    def _current(self) -> Iterator[None]:
        with cupy.cuda.Device(self.gpu.number), self._stream:
            yield

    def _empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        self._in_use.append(cupy.empty(shape, dtype))
        return self._in_use[-1]

    def _pinned_like(self, array: Any) -> NDArray[Any]:
        """Raises MemoryError, as a full device does."""
        try:
            pinned: NDArray[Any] = cupyx.empty_pinned(array.shape, array.dtype)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            if error.status == _ALLOCATION_FAILED:
                raise MemoryError(str(error)) from error
            raise
        self._in_use.append(pinned)
        return pinned

    def _upload(self, *arrays: NDArray[Any]) -> Any:
        """Set end to end."""
        on_device = self._empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
        if on_device.size:
            pinned = np.concatenate(arrays, out=self._pinned_like(on_device))
            on_device.set(pinned, stream=self._stream)
        return on_device

    def _blocks(self, threads: int) -> int:
        return -(-threads // self.gpu.geometry.threads)

    def _launch(self, name: str, blocks: int, *arguments: Any) -> None:
        if blocks:
            self.gpu.kernels[name]((blocks,), (self.gpu.geometry.threads,), arguments)
