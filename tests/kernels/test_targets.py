"""The other tests in this folder again, for each register width and with bounds checks on.

Numba fixes its target when it is imported, so each width needs a process of its own.
"""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from miscela.kernels.strips import REGISTER_BITS

HERE = Path(__file__)
TARGETS = {
    512: {},
    256: {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    128: {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}


@pytest.fixture(scope="module")
def runs():
    """All started at once, since most of their time is compilation on one core."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--numprocesses=0",
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        HERE.parent,
    ]
    command += ["--ignore", HERE.with_name("test_jit.py"), "--ignore", HERE]
    with ExitStack() as stack:
        started = {}
        for bits, target in TARGETS.items():
            if bits <= REGISTER_BITS:
                settings = target | {"NUMBA_BOUNDSCHECK": "1", "MISCELA_TEST_BITS": str(bits)}
                output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
                process = subprocess.Popen(command, env=os.environ | settings, **output)
                started[bits] = stack.enter_context(process)
        yield started


@pytest.mark.parametrize("bits", TARGETS)
def test_kernels_pass(runs, bits):
    if bits not in runs:
        pytest.skip(f"this processor has no {bits}-bit registers")
    output, _ = runs[bits].communicate()
    assert runs[bits].returncode == 0, output.decode(errors="replace")
