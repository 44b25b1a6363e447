"""Stands in for the part of CuPy that the GPU path calls, and runs the kernels through host_shim.h.

It is as unforgiving as it can be. A stream does nothing until it is synchronised, fresh memory holds junk,
copies insist on pinned memory, and an array belongs to one device and ends at a page that cannot be touched.
"""

import ctypes
import mmap
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SHIM = Path(__file__).with_name("host_shim.h")

machine = SimpleNamespace()
_current = threading.local()
_launching = threading.Lock()  # shared memory is static storage, so one kernel runs at a time


def reset(gpus=1, free_bytes=1 << 34):
    vars(machine).update(gpus=gpus, free_bytes=free_bytes, full=False, faulty=set(), launches=[], most_busy=0)
    machine.busy, machine.pinned_statuses = set(), iter(())


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        self.status = status


class Pinned(np.ndarray):
    pass


class Device:
    def __init__(self, number):
        assert number < machine.gpus
        self.number = number

    def __enter__(self):
        self._before, _current.device = getattr(_current, "device", None), self.number

    def __exit__(self, *_):
        _current.device = self._before

    def synchronize(self):
        pass


class Stream:
    def __init__(self, non_blocking):
        self.device, self._queued = _current.device, []

    def __enter__(self):
        assert self.device == _current.device
        _current.stream = self

    def __exit__(self, *_):
        _current.stream = None

    def queue(self, action):
        self._queued.append(action)
        machine.busy.add(self)
        machine.most_busy = max(machine.most_busy, len(machine.busy))

    def synchronize(self):
        while self._queued:
            self._queued.pop(0)()
        machine.busy.discard(self)


class DeviceArray:
    def __init__(self, memory, device):
        self.memory, self.device = memory, device
        self.shape, self.dtype, self.size = memory.shape, memory.dtype, memory.size

    def __len__(self):
        return len(self.memory)

    def __getitem__(self, row):
        return DeviceArray(self.memory[row], self.device)

    def fill(self, value):
        _current.stream.queue(lambda: self.memory.fill(value))

    def set(self, source, stream):
        self._copy(self.memory, source, source, stream)

    def get(self, stream, out, blocking):
        self._copy(out, self.memory, out, stream)

    def _copy(self, target, source, host, stream):
        assert isinstance(host, Pinned)
        assert (host.shape, host.dtype, stream.device) == (self.shape, self.dtype, self.device)
        stream.queue(lambda: np.copyto(target, source))


def _junk(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    memory[:usable] = 0xA5
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + usable), mmap.PAGESIZE, 0) == 0
    return memory[usable - size : usable].view(dtype).reshape(shape)


def empty(shape, dtype):
    if machine.full:
        raise OutOfMemoryError
    return DeviceArray(_junk(shape, dtype), _current.device)


def empty_pinned(shape, dtype):
    if status := next(machine.pinned_statuses, 0):
        raise CUDARuntimeError(status)
    return _junk(shape, dtype).view(Pinned)


def asarray(array):
    # A faulty device stores a slightly different normalisation table.
    return DeviceArray(np.roll(array, _current.device in machine.faulty), _current.device)


@cache
def _compile(code, options):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = ["c++", *options, "-O1", "-shared", "-fPIC", "-pthread", "-include", SHIM, "-xc++", "-"]
        subprocess.run([*command, "-o", library], input=code, text=True, check=True)
        return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, code, options):
        self._library, self._device = _compile(code, options), _current.device

    def get_function(self, name):
        def word(argument):
            if isinstance(argument, np.int64):
                return int(argument)
            assert argument.device == self._device
            return argument.memory.ctypes.data

        def run(blocks, threads, arguments):
            words = (ctypes.c_uint64 * 10)(*map(word, arguments))
            with _launching:
                self._library.launch(getattr(self._library, name), blocks, threads, words)

        def launch(grid, block, arguments):
            assert grid[0] > 0
            assert _current.stream.device == self._device
            machine.launches.append((name, self._device, grid[0]))
            _current.stream.queue(lambda: run(*grid, *block, arguments))

        return launch


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDeviceProperties=lambda number: {"name": b"Host shim"},
        memGetInfo=lambda: (machine.free_bytes, 2 * machine.free_bytes),
    ),
)
