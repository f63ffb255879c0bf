"""Each test runs kernels in new processes, on a copy of the runtime that it may edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastmanifold

CALLEE = "from fastmanifold.runtime.jit import inline\n@inline\ndef inner(x):\n    return x + {}\n"
CALLER = (
    "from fastmanifold.runtime.callee import inner\nfrom fastmanifold.runtime.jit import kernel\n"
    "@kernel\ndef outer(x):\n    return inner(x)\n"
)
PROGRAM = "from fastmanifold.runtime.caller import outer as f; print(f(1), len(f.stats.cache_hits))"


@pytest.fixture
def runtime(tmp_path):
    folder = tmp_path / "fastmanifold" / "runtime"
    source = Path(fastmanifold.__file__).parent / "runtime"
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder.parent / "__init__.py").touch()
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def run(runtime, **variables):
    """The kernel's result, and whether it came from the cache."""
    root = runtime.parents[1]
    environment = os.environ | {"HOME": str(root / "home"), "XDG_CACHE_HOME": str(root / "home")}
    environment.pop("NUMBA_CACHE_DIR", None)
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", PROGRAM], cwd=root, env=environment | variables
    )
    return tuple(map(int, output.split()))


def test_a_kernel_is_reused_until_a_callee_changes_or_its_file_is_damaged(runtime):
    assert [run(runtime), run(runtime)] == [(2, 0), (2, 1)]
    (runtime / "callee.py").write_text(CALLEE.format(5))
    assert run(runtime) == (6, 0)
    (stored,) = runtime.glob("__pycache__/*.kernel")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert run(runtime) == (6, 0)


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder is not set by HOME")
def test_an_unwritable_install_caches_at_home_or_else_just_compiles(runtime):
    (runtime / "__pycache__").touch()  # a file in a folder's place stops even root
    assert [run(runtime), run(runtime)] == [(2, 0), (2, 1)]
    shutil.rmtree(runtime.parents[1] / "home")
    (runtime.parents[1] / "home").touch()
    assert run(runtime) == (2, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads XDG_CACHE_HOME")
def test_an_empty_cache_setting_does_not_mean_the_working_folder(runtime):
    (runtime / "__pycache__").touch()
    assert run(runtime, XDG_CACHE_HOME="") == (2, 0)
    assert not list(runtime.parents[1].rglob("*.kernel"))
