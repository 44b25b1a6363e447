"""NVIDIA's compiler accepts every kernel. It needs no GPU and no driver."""

import ctypes
import json
import subprocess
import sys
from importlib import metadata, util

import pytest

from puffer_core.rule import Rule
from puffer_core.signatures.gpu.source import KERNELS, OPTIONS, Geometry, kernel_source
from tests.signatures.support import RULES


@pytest.fixture(scope="module")
def nvrtc():
    try:
        files = metadata.files("nvidia-cuda-nvrtc-cu12")
    except metadata.PackageNotFoundError:
        pytest.skip("needs nvidia-cuda-nvrtc-cu12, from the test dependency group")
    paths = {file.name.split(".")[0]: str(file.locate()) for file in files if ".alt." not in file.name}
    ctypes.CDLL(paths["libnvrtc-builtins"])  # NVRTC opens it by name, which works once it is loaded
    return ctypes.CDLL(paths["libnvrtc"])


@pytest.fixture(scope="module")
def cupy_options():
    """What the real CuPy adds for a `RawModule`. It runs apart, since other tests stand in for it."""
    if not util.find_spec("cupy"):
        pytest.skip("needs the gpu extra")
    code = "import json; from cupy._core import core as c; "
    code += "print(json.dumps(c.add_cupy_include_dirs(c.add_runtime_include_dirs(()))))"
    includes = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    return [*includes, "-ftz=true", "--device-as-default-execution-space"]


def oldest_architecture(nvrtc):
    count = ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    architectures = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(architectures)
    return min(architectures)


def output(nvrtc, program, name):
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{name}")(program, buffer)
    return buffer.raw


@pytest.mark.parametrize("architecture", ["oldest", 80, 90])
@pytest.mark.parametrize("rule", [Rule(), Rule.preset("fineweb"), Rule.preset("simhash"), RULES["largest"]])
def test_kernels_compile_to_machine_code_without_a_warning(nvrtc, rule, architecture):
    number = oldest_architecture(nvrtc) if architecture == "oldest" else architecture
    assert_compiles(nvrtc, kernel_source(rule, Geometry()), [*OPTIONS, f"--gpu-architecture=sm_{number}"])


def test_kernels_compile_among_the_headers_of_cupy_and_the_runtime(nvrtc, cupy_options):
    source = "#include <cupy/carray.cuh>\n#include <cuda_fp16.h>\n" + kernel_source(Rule(), Geometry())
    assert_compiles(nvrtc, source, [*OPTIONS, *cupy_options, "--gpu-architecture=sm_90"])


def assert_compiles(nvrtc, source, options):
    program = ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"puffer.cu", 0, None, None) == 0
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), encoded)
    log, code = output(nvrtc, program, "ProgramLog"), output(nvrtc, program, "CUBIN")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.decode()
    assert b"puffer.cu" not in log, log.decode()
    assert all(f".text.{name}".encode() in code for name in KERNELS)
