"""Choose among 126 models on nine real data sets, beside mclust's `mclustBIC`.

uv run python benchmarks/selection.py FOLDER

FOLDER holds bic_tables.json, with mclust's results, and the data sets that it names. Their
licences keep them out of this repository. `Rscript` must be able to load mclust.
"""

import argparse
import json
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
import page
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import miscela

_MCLUST = """
suppressMessages(library(mclust))
X <- as.matrix(read.csv(file("stdin")))
set.seed(1)
cat(system.time(mclustBIC(X, verbose = FALSE))[["elapsed"]])
"""
_NEAR_SINGULAR = 1e-6


def mclust_seconds(table):
    command = ["Rscript", "-e", "; ".join(_MCLUST.strip().splitlines())]
    rows = table.to_csv(index=False)
    return float(
        subprocess.run(command, input=rows, text=True, capture_output=True, check=True).stdout
    )


def select(X, seed, **settings):
    search = miscela.GaussianMixture(range(1, 10), covariance_type="auto", random_state=seed)
    return search.set_params(**settings).fit(X)


def count_matches(entry, X, seed):
    """How many of mclust's sound cells are matched or beaten with no floor, and of how many."""
    rows = select(X, seed, reg_covar=0).selection_
    ours = {(row["covariance_type"], row["n_components"]): row["log_likelihood"] for row in rows}
    cells = [cell for cell in entry["cells"] if (cell["min_rel_eigenvalue"] or 0) > _NEAR_SINGULAR]
    return sum(ours[c["model"], c["k"]] >= c["loglik"] - 0.01 for c in cells), len(cells)


def measure(entry, folder, n_seeds):
    table = pd.read_csv(folder / entry["file"]).drop(index=entry["dropped_rows"])
    X, labels, theirs = table[entry["columns"]], entry["label_column"], entry["chosen"]
    fits, seconds = [], []
    for seed in range(n_seeds):
        start = time.perf_counter()
        fits.append(select(X, seed))
        seconds.append(time.perf_counter() - start)
    choices = sorted({f"{fit.covariance_type_} {fit.n_components_}" for fit in fits})
    agreements = [adjusted_rand_score(table[labels], fit.predict(X)) for fit in fits if labels]
    return {
        "choices": f"{', '.join(choices)} / {theirs['model']} {theirs['k']}",
        "gain": np.mean([-theirs["bic"] - fit.bic(X) for fit in fits]),
        "ari": (np.mean(agreements), theirs["ari"]) if labels else None,
        "matches": count_matches(entry, X, 0),
        "seconds": (np.median(seconds), mclust_seconds(X)),
    }


def row(name, choices, gain, ari, matches, seconds):
    agreement = "{:.3f} / {:.3f}".format(*ari) if ari is not None else ""
    times = " / ".join(map(page.duration, seconds))
    return [name, choices, gain, agreement, "{} of {}".format(*matches), times]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", miscela.FitWarning)
    miscela.warm_up()  # or small fits would be timed in NumPy
    entries = json.loads((options.folder / "bic_tables.json").read_text())
    select(np.random.default_rng(0).normal(size=(50, 2)), 0)  # loads the kernels
    results = {
        name: measure(entry, options.folder, options.seeds) for name, entry in entries.items()
    }
    rows = [row(name, **each | {"gain": f"{each['gain']:z.1f}"}) for name, each in results.items()]
    ari = np.mean([each["ari"] for each in results.values() if each["ari"]], axis=0)
    matches, seconds = (
        np.sum([each[key] for each in results.values()], axis=0) for key in ("matches", "seconds")
    )
    total = row("All", "", "", ari, matches, seconds)
    total[3] = page.judged(total[3], ari[0] >= ari[1])
    total[4] = page.judged(total[4], matches[0] >= 0.95 * matches[1])
    total[5] = page.judged(total[5], seconds[0] <= seconds[1] / 15)
    header = ["Data", "Choice", "Gain in BIC", "ARI", "Cells matched", "Time"]
    print(text := page.table(header, [*rows, total]))
    page.write("selection", text)


if __name__ == "__main__":
    main()
