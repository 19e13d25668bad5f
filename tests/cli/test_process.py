"""What only a process of its own can show."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import miscela
from miscela.cli import meter

COMMAND = [sys.executable, "-m", "miscela"]


def loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_loads_no_numerical_library():
    loaded = loaded_by("fit", "--help")
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "polars", "scipy", "sklearn", "matplotlib"}


def test_a_fit_loads_neither_scikit_learn_nor_plots(run):
    arguments = "fit penguins.csv -k 3 --covariance full"
    run(arguments)  # so that the other process finds its kernels compiled
    loaded = loaded_by(*arguments.split())
    assert "numba" in loaded
    assert not loaded & {"sklearn", "matplotlib", "pandas", "dask"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_leaves_no_partial_file(folder):
    miscela.gaussian_mixture([1.0], [[0.0]], [[[1.0]]]).save("model.json")
    before = set(folder.iterdir())
    with subprocess.Popen(
        [*COMMAND, "sample", "model.json", "-n", "50000000", "--out", "new.csv"],
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits a Ctrl-C that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while set(folder.iterdir()) == before and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        complaints = process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in complaints
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("has_screen", [False, True])
def test_a_long_job_shows_its_progress(capsys, monkeypatch, has_screen):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(meter, "_has_screen", lambda: has_screen)
    monkeypatch.setattr(meter, "_BAR_AFTER" if has_screen else "_LINE_EVERY", 0.01)
    shown = ""
    with meter.Meter() as progress:
        progress("resampling", 1200, 2000)
        for _ in range(2_000):
            if "Resampling 1,200 of 2,000" in (shown := shown + capsys.readouterr().err):
                return
            time.sleep(0.01)
    pytest.fail(f"No progress in {shown!r}")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a device that is always full")
def test_a_full_disk_behind_standard_output_is_one_message(folder):
    miscela.gaussian_mixture([1.0], [[0.0]], [[[1.0]]]).save("model.json")
    with Path("/dev/full").open("wb") as full:
        command = [*COMMAND, "sample", "model.json", "-n", "10000"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert "Error: Cannot write to standard output: No space" in ended.stderr
    assert "Traceback" not in ended.stderr


AS_ON_WINDOWS = """
import os, types, typer.core
typer.core.os = types.SimpleNamespace(**{**vars(os), "name": "nt"})
from miscela.cli import main
main()
"""


def test_on_windows_a_pattern_arrives_whole_and_output_is_utf_8(tmp_path):
    table = pl.DataFrame({"city": ["Łódź", "Poznań"] * 10})
    miscela.Mixture(1).fit(table).model_.save(tmp_path / "model.json")
    for name in "ab":
        table.write_csv(tmp_path / f"{name}.csv")
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    for verb, *rest in ("predict", "*.csv", "--header"), ("export", "--to", "sql"):
        command = [sys.executable, "-c", AS_ON_WINDOWS, verb, "model.json", *rest]
        assert "Łódź".encode() in subprocess.check_output(command, **settings)
