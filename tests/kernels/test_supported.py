import subprocess
import sys
from importlib.metadata import requires

from miscela.kernels import supported


def test_the_range_is_the_one_that_the_package_requires():
    assert f"numba<0.{supported.LAST + 1},>=0.{supported.FIRST}" in requires("miscela")


def test_another_numba_gets_one_message(examples):
    script = "import numba; numba.__version__ = '1.0.0'; from miscela.cli import main; main()"
    command = [sys.executable, "-c", script, "fit", examples / "penguins.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: miscela works with Numba")
