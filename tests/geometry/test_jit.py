import os
import runpy

import numba
import pytest

from partwise.geometry import jit

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and home folders")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Compiles a function in an install where not even root can make a cache: a file stands where each would be."""
    (package := tmp_path / "package").mkdir()
    (package / "__pycache__").touch()
    (package / "loops.py").write_text("def twice(x):\n    return 2 * x\n")
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    numba.config.reload_config()
    monkeypatch.setattr(jit, "_uncached", [])

    def twice(cache=""):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(cache))
        function = jit.jit_cached(runpy.run_path(str(package / "loops.py"))["twice"])
        assert function(21) == 42
        return function

    return twice


def test_with_nowhere_to_write_it_still_compiles(run):
    run()
    assert not jit.has_jit_cache()


def test_with_no_home_no_folder_named_tilde_is_made(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    run()
    assert not jit.has_jit_cache() and not (tmp_path / "~").exists()


def test_code_is_loaded_from_a_private_folder_and_not_from_a_world_writable_one(run, tmp_path):
    (cache := tmp_path / "cache").mkdir(0o700)
    run(cache)
    assert run(cache).stats.cache_hits and jit.has_jit_cache()
    cache.chmod(0o777)
    assert not run(cache).stats.cache_hits and not jit.has_jit_cache()


def test_another_versions_cache_is_never_opened(run, tmp_path, monkeypatch):
    (cache := tmp_path / "cache").mkdir(0o700)
    run(cache)
    (index,) = cache.rglob("*.nbi")
    index.write_bytes(b"what this version could not unpickle")
    monkeypatch.setattr(jit, "__version__", "99.0")
    assert not run(cache).stats.cache_hits and run(cache).stats.cache_hits
