"""The same iterations in each library. Each gives its time for one, and the means it reached."""

import shutil
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
from speed_cases import fastest

_MCLUST = """
suppressMessages(library(mclust))
arguments <- commandArgs(TRUE)
sizes <- as.integer(arguments[3:6])
n <- sizes[1]; d <- sizes[2]; k <- sizes[3]
numbers <- matrix(readBin(arguments[1], "double", (n + k) * d), ncol = d, byrow = TRUE)
rows <- numbers[1:n, ]; means <- numbers[n + 1:k, ]
scores <- sweep(rows %*% t(means), 2, rowSums(means^2) / 2)
shares <- exp(scores - apply(scores, 1, max))
shares <- shares / rowSums(shares)
control <- emControl(tol = 0, itmax = sizes[4])
seconds <- system.time(fit <- me(rows, arguments[2], shares, control = control))[["elapsed"]]
writeBin(c(seconds, fit$parameters$mean), arguments[1])
"""


def miscela(case, threads):
    import miscela

    library = miscela.KMeans if case.model == "k-means" else miscela.GaussianMixture
    return time_estimator(case, library, n_jobs=threads)


def scikit_learn(case, threads):
    from sklearn import cluster, mixture

    return time_estimator(
        case, cluster.KMeans if case.model == "k-means" else mixture.GaussianMixture
    )


def time_estimator(case, library, **settings):
    rows, start = case.draw()
    estimator = case.estimator(library, start, **settings)
    estimator.fit(rows[: case.scaled(0).n_rows])  # Loads or compiles whatever it needs.
    seconds, _ = fastest(lambda: estimator.fit(rows))
    means = estimator.cluster_centers_ if case.model == "k-means" else estimator.means_
    return seconds / estimator.n_iter_, means


def onedal(case, threads):
    import daal4py

    daal4py.daalinit(threads)
    rows, start = case.draw()
    settings = {"maxIterations": case.n_iterations, "accuracyThreshold": 0}
    settings["fptype"] = "float" if case.dtype == "float32" else "double"
    if case.model == "k-means":
        seconds, fit = fastest(lambda: daal4py.kmeans(case.k, **settings).compute(rows, start))
        return seconds / fit.nIterations.item(), fit.centroids
    weights, matrices = np.full((1, case.k), 1 / case.k), [np.eye(case.n_columns)] * case.k
    given = rows, weights, start, matrices
    seconds, fit = fastest(lambda: daal4py.em_gmm(case.k, **settings).compute(*given))
    return seconds / fit.nIterations.item(), fit.means


def faiss(case, threads):
    import faiss

    rows, start = case.draw()
    # Left to itself it would fit a sample.
    settings = {"niter": case.n_iterations, "max_points_per_centroid": case.n_rows}
    means = faiss.Kmeans(case.n_columns, case.k, **settings)
    seconds, _ = fastest(lambda: means.train(rows, init_centroids=start))
    return seconds / len(means.obj), means.centroids


def mclust(case, threads):
    """It starts from memberships, so it is spared the first E-step."""
    name = {"full": "VVV", "tied": "EEE", "diag": "VVI"}[case.model]
    sizes = case.n_rows, case.n_columns, case.k, case.n_iterations
    with tempfile.TemporaryDirectory() as folder:
        script, numbers = Path(folder, "fit.R"), Path(folder, "numbers")
        script.write_text(_MCLUST)
        np.concatenate(case.draw(), dtype=float).tofile(numbers)
        subprocess.run(["Rscript", script, numbers, name, *map(str, sizes)], check=True)
        result = np.fromfile(numbers)
    return result[0] / case.n_iterations, result[1:].reshape(case.k, -1)


PEERS = {"scikit-learn": scikit_learn, "oneDAL": onedal, "faiss": faiss, "mclust": mclust}
_DISTRIBUTIONS = {"oneDAL": "scikit-learn-intelex", "faiss": "faiss-cpu"}


def version_of(name):
    """None if the library is not installed."""
    if name == "mclust":
        command = ["Rscript", "-e", "cat(format(packageVersion('mclust')))"]
        found = shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True)
        return found.stdout if found and found.returncode == 0 else None
    try:
        return metadata.version(_DISTRIBUTIONS.get(name, name))
    except metadata.PackageNotFoundError:
        return None
