"""Where compiled code is kept, and when it is used again."""

import importlib.util
import os
import runpy
import shutil
import tempfile

import numba
import pytest

from puffer_core.jit import cache

KERNEL = """
import numba
from puffer_core.errors import PufferError

@use_cache
@numba.njit
def double(number):
    return 2 * number
"""


@pytest.fixture
def places(tmp_path, monkeypatch):
    """A package with its own copy of the cache's code, a home and a temporary folder."""
    package, home, temporary = (tmp_path / name for name in ("package", "home", "temporary"))
    for folder in (package, package / "jit", home, temporary):
        folder.mkdir(0o755)
    shutil.copy(cache.__file__, package / "jit")
    (package / "errors.py").write_text("from puffer_core.deeper import LIMIT")
    (package / "deeper.py").write_text("LIMIT = 1")
    (package / "kernels.py").write_text(KERNEL)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return package, home, temporary


def cache_of(package):
    """The module, as a new process would import it."""
    spec = importlib.util.spec_from_file_location(cache.__name__, package / "jit/cache.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def loads_from_cache(package):
    double = runpy.run_path(str(package / "kernels.py"), {"use_cache": cache_of(package).use_cache})["double"]
    assert double(21) == 42
    return bool(double.stats.cache_hits)


def make_unwritable(package):
    (package / "__pycache__").touch()  # permissions would not stop root


def test_the_first_signing_says_what_the_wait_is(places, caplog):
    (places[0] / "kernels.py").write_text(
        KERNEL.replace("def double", "def sign_texts") + "double = sign_texts"
    )
    for is_said in (True, False):
        caplog.clear()
        loads_from_cache(places[0])
        assert ("puffer warm" in caplog.text) == is_said


def test_a_kernel_compiles_once(places):
    assert [loads_from_cache(places[0]) for _ in range(2)] == [False, True]
    assert cache_of(places[0]).cache_folder().is_relative_to(places[0])


def test_an_edit_to_an_imported_module_compiles_again(places):
    loads_from_cache(places[0])
    (places[0] / "deeper.py").write_text("LIMIT = 2")
    assert not loads_from_cache(places[0])


def test_a_truncated_cache_file_is_replaced(places):
    loads_from_cache(places[0])
    for file in cache_of(places[0]).cache_folder().iterdir():
        file.write_bytes(file.read_bytes()[:100])
    assert [loads_from_cache(places[0]) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("hook", ["_rebuild", "_reduce"])
def test_a_numba_without_a_private_hook_compiles_every_time(places, hook, monkeypatch):
    loads_from_cache(places[0])
    monkeypatch.delattr(numba.core.compiler.CompileResult, hook)
    assert not loads_from_cache(places[0])


def test_a_read_only_package_caches_at_home_or_else_in_the_temporary_folder(places):
    package, home, temporary = places
    make_unwritable(package)
    assert [loads_from_cache(package) for _ in range(2)] == [False, True]
    assert cache_of(places[0]).cache_folder().parent == home
    home.rename(home.with_name("gone"))
    home.touch()
    temporary.chmod(0o1777)
    assert [loads_from_cache(package) for _ in range(2)] == [False, True]
    assert cache_of(places[0]).cache_folder().parent == temporary


@pytest.mark.parametrize("fault", ["open folder", "open parent", "link", "another owner"])
def test_a_folder_that_others_control_is_never_used(places, fault):
    package, home, temporary = places
    make_unwritable(package)
    loads_from_cache(package)
    folder = cache_of(places[0]).cache_folder()
    if fault == "open folder":
        folder.chmod(0o777)
    elif fault == "open parent":
        home.chmod(0o777)
    elif fault == "link":
        folder.symlink_to(folder.rename(home / "elsewhere"))
    elif os.geteuid() == 0:
        os.chown(folder, 12345, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert not loads_from_cache(package)
    assert (
        cache_of(places[0]).cache_folder() is None or cache_of(places[0]).cache_folder().parent == temporary
    )
