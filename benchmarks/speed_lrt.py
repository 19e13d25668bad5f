"""The bootstrap likelihood-ratio test, beside mclust's if R is installed."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import page
from speed_cases import apart, timed

_ROWS, _MOST_GROUPS, _REPLICATES = 200, 4, 999
_CASES = {"Three groups": [0, 4, 9], "One group": [0]}
_MCLUST = f"""
suppressMessages(library(mclust))
given <- commandArgs(TRUE)
x <- scan(given[1], quiet = TRUE)
set.seed(0)
test <- function() mclustBootstrapLRT(
  x, given[2], nboot = {_REPLICATES}, maxG = {_MOST_GROUPS - 1}, verbose = FALSE
)
cat(system.time(test())[["elapsed"]])
"""


def lrt(options):
    rows = []
    for name, means in _CASES.items():
        rng = np.random.default_rng(0)
        values = rng.normal(rng.choice(means, _ROWS))
        for shape in "EV":
            ours = apart(_test, values, shape, threads=options.threads)
            cells = ["not installed", ""]
            if (theirs := _mclust(values, shape)) is not None:
                verdict = page.judged(f"{ours / theirs:.2f} (aim 1)", ours < theirs)
                cells = [page.duration(theirs), verdict]
            rows.append([f"{name}, {shape}", page.duration(ours), *cells])
    work = f"{_ROWS} rows, k = 1 to {_MOST_GROUPS}, {_REPLICATES} replicates"
    return page.table([work, "miscela", "mclust", "Share of its time"], rows)


def _test(values, shape, threads):
    import miscela

    counts = range(1, _MOST_GROUPS + 1)
    test = partial(miscela.fit, values[:, None], counts, covariance=shape, lrt=True, n_jobs=threads)
    test(effort="quick")
    seconds, fit = timed(test)
    if {row["lrt_replicates"] for row in fit.to_dict()["fit_table"][1:]} != {_REPLICATES}:
        raise RuntimeError("A test was left out or cut short.")
    return seconds


def _mclust(values, shape):
    """Seconds, or None without R and mclust."""
    if not (r := shutil.which("Rscript")):
        return None
    if subprocess.run([r, "-e", "library(mclust)"], capture_output=True, check=False).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "lrt.R"), Path(folder, "values.txt")
        script.write_text(_MCLUST)
        np.savetxt(data, values)
        done = subprocess.run([r, script, data, shape], capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])
