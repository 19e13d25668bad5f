"""The problems that are timed, and how."""

import math
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple
from unittest import mock

import numpy as np

OVERLAPPING, DISTINCT = 2.8, 10.0
"""The typical distance between two means, in standard deviations."""


class Case(NamedTuple):
    model: str
    """A covariance type, or "k-means"."""
    dtype: str
    n_rows: int
    n_columns: int
    k: int
    separation: float = OVERLAPPING

    def __str__(self):
        return f"{self.model}, {self.dtype}, {self.n_rows:,} × {self.n_columns}, k = {self.k}"

    @property
    def n_iterations(self):
        return 20 if self.model == "k-means" else 10

    def scaled(self, scale):
        """With fewer or more rows, but enough for every component."""
        fewest = self.k * (4 * self.n_columns if self.model == "full" else 40)
        return self._replace(n_rows=max(round(self.n_rows * scale), fewest))

    def draw(self):
        """Rows from k round groups, and starting means that are a little off."""
        rng = np.random.default_rng(0)
        spread = self.separation / math.sqrt(2 * self.n_columns)
        means = spread * rng.normal(size=(self.k, self.n_columns))
        rows = rng.standard_normal((self.n_rows, self.n_columns), self.dtype)
        rows += means.astype(self.dtype)[rng.integers(self.k, size=self.n_rows)]
        return rows, (means + 0.3 * spread * rng.normal(size=means.shape)).astype(self.dtype)

    def estimator(self, library, start, **settings):
        """One of scikit-learn's kind, set for exactly `n_iterations` textbook iterations."""
        settings |= {"tol": 0, "max_iter": self.n_iterations}
        if self.model == "k-means":
            return library(self.k, init=start, n_init=1, **settings)
        identity = np.eye(self.n_columns, dtype=self.dtype)
        precisions = {"full": [identity] * self.k, "tied": identity, "diag": np.ones_like(start)}
        return library(
            self.k,
            covariance_type=self.model,
            weights_init=np.full(self.k, 1 / self.k, self.dtype),
            means_init=start,
            precisions_init=np.array(precisions[self.model]),
            reg_covar=0,
            **settings,
        )


def timed(function):
    """The wall time of one call, and its result."""
    begun = time.perf_counter()
    result = function()
    return time.perf_counter() - begun, result


def fastest(function, patience=1.0):
    """The least wall time of calls that fill `patience` seconds, and the last result.

    One call can be slowed by anything, so there are three, unless that takes ten times as long.
    """
    times = []
    while sum(times) < patience * (10 if len(times) < 3 else 1):
        seconds, result = timed(function)
        times.append(seconds)
    return min(times), result


def apart(function, *arguments, threads, environment=()):
    """Call in a new process, so that no library finds another's threads still spinning."""
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    with (
        mock.patch.dict(os.environ, limits | dict(environment)),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(_quietly, function, arguments, threads).result()


def _quietly(function, arguments, threads):
    warnings.simplefilter("ignore")  # A fixed number of iterations is not convergence.
    return function(*arguments, threads)
