"""Passes over the data that accelerated and textbook EM need on overlapping mixtures.

    uv run python benchmarks/acceleration.py

Both set out from the same k-means start and stop by the same rule. "To match" is the stricter
count: the passes after which textbook EM is first as high as the accelerated fit ended.
"""

import argparse
import time
import warnings
from typing import NamedTuple

import numpy as np
import page

import miscela

SAME_OPTIMUM = 0.02  # in total log-likelihood
LEAST_SAVING = 4


class Case(NamedTuple):
    n_rows: int
    n_columns: int
    n_components: int
    covariance_type: str
    separation: float
    """From each mean to the nearest other, in standard deviations."""


CASES = [
    Case(300, 2, 2, "full", 2.0),
    Case(2_000, 1, 2, "full", 2.0),
    Case(20_000, 1, 2, "full", 1.5),
    Case(10_000, 1, 3, "full", 2.0),
    Case(5_000, 2, 3, "full", 2.0),
    Case(10_000, 2, 5, "spherical", 2.0),
    Case(10_000, 4, 4, "tied", 1.5),
    Case(10_000, 4, 4, "VEV", 2.0),
    Case(20_000, 8, 6, "diag", 1.5),
    Case(20_000, 8, 4, "full", 2.0),
]


def simulate(case, n_rows, seed):
    """Unit spheres of unequal weight, in a chain that wanders at random."""
    rng = np.random.default_rng(seed)
    k, d = case.n_components, case.n_columns
    steps = np.abs(rng.normal(size=(k, d)))
    means = np.cumsum(case.separation * steps / np.linalg.norm(steps, axis=1)[:, None], axis=0)
    return rng.normal(means[rng.choice(k, n_rows, p=rng.dirichlet(np.full(k, 5.0)))])


def fit(case, X, seed, accelerate):
    mixture = miscela.GaussianMixture(
        case.n_components,
        covariance_type=case.covariance_type,
        accelerate=accelerate,
        search=False,
        max_iter=100_000,
        random_state=seed,
        n_jobs=1,
    )
    began = time.process_time()
    return mixture.fit(X), time.process_time() - began


def compare(case, n_rows, seed):
    """Passes (accelerated, textbook, to match), both times, and the accelerated fit's lead."""
    X = simulate(case, n_rows, seed)
    (quick, quick_time), (plain, plain_time) = (fit(case, X, seed, each) for each in (True, False))
    n_lower = np.count_nonzero(np.array(plain.lower_bounds_) < quick.lower_bound_)
    passes = quick.n_passes_, plain.n_passes_, min(n_lower + 2, plain.n_passes_)
    return *passes, quick_time, plain_time, quick.log_likelihood_ - plain.log_likelihood_


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--seeds", type=int, default=5, help="data sets for each case")
    options = parser.parse_args()
    warnings.simplefilter("ignore", miscela.FitWarning)
    miscela.warm_up()  # or small fits would be timed in NumPy

    results = {}
    for case in CASES:
        n_rows = max(round(case.n_rows * options.scale), 100)
        fit(case, simulate(case, 100, 0), 0, True)  # loads the kernels
        name = f"{case.covariance_type}, {n_rows:,} × {case.n_columns}, k = {case.n_components}"
        results[name] = np.array([compare(case, n_rows, seed) for seed in range(options.seeds)])
    results["All"] = np.concatenate(list(results.values()))
    header = ["Work", "Passes", "Textbook", "To match", "Saving", "Time saved", "Same optimum"]
    lead = results["All"][:, -1]
    text = (
        f"{page.table(header, [summary(*each) for each in results.items()])}\n\n"
        f"Where the optima differ, the accelerated fit is higher in {(lead > SAME_OPTIMUM).sum()} "
        f"and lower in {(lead < -SAME_OPTIMUM).sum()}."
    )
    print(text)
    if options.scale == 1:
        page.write("acceleration", text)


def summary(name, runs):
    same = runs[np.abs(runs[:, -1]) <= SAME_OPTIMUM]
    quick, plain, to_match, quick_time, plain_time, _ = same.T
    counts = [f"{np.median(each):,.0f}" for each in (quick, plain, to_match)]
    saving, time_saved = np.median(to_match / quick), np.median(plain_time / quick_time)
    verdict = page.judged(f"{saving:.1f}×", saving >= LEAST_SAVING)
    return [name, *counts, verdict, f"{time_saved:.1f}×", f"{len(same)} of {len(runs)}"]


if __name__ == "__main__":
    main()
