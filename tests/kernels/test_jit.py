"""The cache and the compiler under everyday abuse, on a small kernel in a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import miscela

KERNEL = """
from miscela.kernels import (
    middle,
)
from miscela.kernels.jit import jit

@jit
def scale(x):
    return middle.times(x)
"""
MIDDLE = """
from miscela.kernels.constant import FACTOR
from miscela.kernels.helpers import helper

@helper
def times(x):
    return FACTOR * x
"""
PREAMBLE = """
import sys
from miscela.kernels.jit import on_compile
from miscela.kernels.kernel import scale

def report(x):
    notes = []
    with on_compile(lambda: notes.append("compiled")):
        print(scale(x), *notes)
"""


class Package:
    def __init__(self, folder):
        self.folder, self.kernels = folder, folder / "miscela" / "kernels"
        leave = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(miscela.__file__).parent, folder / "miscela", ignore=leave)
        for name, source in {"kernel": KERNEL, "middle": MIDDLE, "constant": "FACTOR = 2"}.items():
            (self.kernels / f"{name}.py").write_text(source)

    def run(self, code, **settings):
        (self.folder / "script.py").write_text(PREAMBLE + code)
        command = [sys.executable, "-B", self.folder / "script.py"]
        settings = os.environ | {"NUMBA_CACHE_DIR": ""} | settings
        done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    @property
    def saved(self):
        return list(self.kernels.glob("__pycache__/*.nbc"))


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_the_cache_is_used_until_anything_imported_changes(package):
    assert package.run("report(1); report(0.5)") == ["2 compiled", "1.0 compiled"]
    lean = "print('scipy.linalg' in sys.modules)"
    assert package.run(f"report(0.5); report(1); {lean}") == ["1.0", "2", "False"]
    (package.kernels / "constant.py").write_text("FACTOR = 3")
    assert package.run("report(1)") == ["3 compiled"]
    assert len(package.saved) == 1


def test_a_damaged_file_is_replaced(package):
    package.run("report(1)")
    (saved,) = package.saved
    saved.write_bytes(saved.read_bytes()[:-100] + bytes(100))
    assert package.run("report(1)") == ["2 compiled"]
    assert package.run("report(1)") == ["2"]


def test_no_folder_need_be_writable(package):
    # A file in the place of a folder stops even the superuser.
    blocked = package.kernels / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert package.run("report(1)", **homes) == ["2 compiled"]
    assert not list(package.folder.rglob("*.nbc"))


# Permissions would not stop the superuser, so Numba's test of a folder is made to fail.
READ_ONLY = """
import errno, tempfile

def refuse(**_):
    raise OSError(errno.EROFS, "Read-only file system")

tempfile.TemporaryFile = refuse
"""
WARM_UP = """
import numba, warnings
from miscela import warmup

warmup.signatures = lambda: [("miscela.kernels.kernel:scale", (numba.int64,))]
with warnings.catch_warnings(record=True) as caught:
    warmup.warm_up()
print(*(each.message for each in caught))
"""


@pytest.mark.parametrize("folder", ["", "named"])
def test_a_folder_that_was_warmed_up_is_read_once_it_is_read_only(package, folder):
    settings = {"NUMBA_CACHE_DIR": folder and str(package.folder / folder)}
    settings["XDG_CACHE_HOME"] = str(package.folder / "home")
    assert package.run(WARM_UP, **settings) == [""]
    assert package.run(f"{READ_ONLY}report(1); report(0.5)", **settings) == ["2", "1.0 compiled"]


def test_a_warm_up_that_cannot_be_kept_says_so(package):
    blocked = package.kernels / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    message, answer = package.run(f"{WARM_UP}report(1)", **homes)
    assert "Set NUMBA_CACHE_DIR" in message
    assert answer == "2"


def test_the_folder_may_vanish_once_it_is_in_use(package):
    remove = f"import shutil; shutil.rmtree({str(package.kernels / '__pycache__')!r})"
    assert package.run(f"report(1); {remove}; report(0.5)") == ["2 compiled", "1.0 compiled"]


def test_threads_and_children_may_call_while_it_compiles(package):
    code = """
import multiprocessing, threading
from concurrent.futures import ThreadPoolExecutor

def call(x):
    return scale(x)

if __name__ == "__main__":
    compiling = threading.Event()
    with on_compile(compiling.set), ThreadPoolExecutor(4) as threads:
        results = threads.map(scale, [1, 2, 3, 4])
        compiling.wait()
        for method in {"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods()):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.map_async(call, [1, 0.25]).get(60) == [2, 0.5]
        print(list(results))
"""
    assert package.run(code) == ["[2, 4, 6, 8]"]
