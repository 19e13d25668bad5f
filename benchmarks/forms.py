"""How often `miscela.fit` gives the true number of groups where columns are not bell curves.

Each table is fitted by default, and with `family="gaussian"`, which takes the values as they are.

    python benchmarks/forms.py [--seeds 5] [--rows 500] [NAME ...]
"""

import argparse
import time
import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score

import miscela


def bells(rng, n, d, k=1, apart=3.0, correlation=0.5):
    """Correlated columns of unit variance, with k groups along the diagonal's cross direction."""
    truth = rng.choice(k, n, p=np.arange(k + 1, 1, -1) / np.arange(k + 1, 1, -1).sum())
    rows = rng.multivariate_normal(np.zeros(d), correlation + (1 - correlation) * np.eye(d), n)
    return rows + apart * (truth - (k - 1) / 2)[:, None] * np.resize([1, -0.5], d), truth


def alone(rows):
    return rows, np.zeros(len(rows), int)


def shown(change, *shape, **more):
    def make(rng, n):
        rows, truth = bells(rng, n, *shape, **more)
        return change(rows, rng), truth

    return make


def with_zeros(rows, rng):
    return np.where(rng.random(rows.shape) < 0.3, 0, rows).round(2)


def scale_scores(rows, rng):
    answers = 2.5 + 0.75 * rows[..., None] + rng.normal(0, 0.15, (*rows.shape, 4))
    return answers.round().clip(1, 4).mean(2)


def preferred_digits(rows, rng):
    values = 120 + 8 * rows
    return np.where(rng.random(rows.shape) < 0.5, values.round(-1), values.round())


TABLES = {
    "lognormal": shown(lambda x, _: np.exp(10 + 0.7 * x).round(), 1),
    "lognormal, 4 columns": shown(lambda x, _: np.exp(0.5 * x).round(3), 4),
    "gamma": lambda rng, n: alone(rng.gamma(2, 10, (n, 2))),
    "exponential, shifted": lambda rng, n: alone(100 + rng.exponential(5, (n, 2))),
    "long tail below": shown(lambda x, _: 100 - np.exp(2 + 0.6 * x), 3),
    "Student's t": lambda rng, n: alone(rng.standard_t(4, (n, 2))),
    "counts": lambda rng, n: alone(rng.negative_binomial(2, 0.3, (n, 3))),
    "floor": shown(lambda x, _: np.maximum(x + 0.5, 0).round(2), 3),
    "ratings from 0 to 10": shown(lambda x, _: (7 + 3 * x).round().clip(0, 10), 5),
    "zeros": shown(lambda x, rng: with_zeros(100 + 15 * x, rng), 1),
    "zeros and skew": shown(lambda x, rng: with_zeros(np.exp(4 + 0.8 * x), rng), 3),
    "scale scores": shown(scale_scores, 3, correlation=0),
    "preferred digits": shown(preferred_digits, 2),
    "2 groups, plain": shown(lambda x, _: x, 1, 2, 3.5),
    "3 groups, plain": shown(lambda x, _: x, 6, 3),
    "2 groups, lognormal": shown(lambda x, _: np.exp(3 + 0.5 * x), 3, 2),
    "3 groups, lognormal": shown(lambda x, _: np.exp(3 + 0.3 * x), 4, 3),
    "2 groups, floor": shown(lambda x, _: np.maximum(x + 1.5, 0).round(2), 3, 2),
    "2 groups, zeros": shown(lambda x, rng: with_zeros(100 + 10 * x, rng), 3, 2),
    "2 groups, scale scores": shown(lambda x, rng: scale_scores(x / 2, rng), 4, 2, 4),
}


def measure(make, seeds, n_rows, **options):
    """The share of right counts, the mean ARI and the median seconds."""
    figures = []
    for seed in range(seeds):
        rows, truth = make(np.random.default_rng(seed), n_rows)
        began = time.perf_counter()
        found = miscela.fit({f"c{at}": own for at, own in enumerate(rows.T)}, **options)
        seconds, groups = time.perf_counter() - began, found.assign()["group"]
        is_right = len(found.model.weights) == truth.max() + 1
        figures.append((is_right, adjusted_rand_score(truth, groups), seconds))
    right, agreement, seconds = np.transpose(figures)
    return f"{right.mean():6.0%} {agreement.mean():5.2f} {np.median(seconds):6.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*TABLES])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=500)
    given = parser.parse_args()
    warnings.simplefilter("ignore", miscela.FitWarning)
    print(f"{'':24}{'by default':^19}  {'as they are':^19}\n{'':24}{' right   ARI      s  ' * 2}")
    for name in given.names:
        sizes = TABLES[name], given.seeds, given.rows
        print(f"{name:24}{measure(*sizes)}  {measure(*sizes, family='gaussian')}", flush=True)


if __name__ == "__main__":
    main()
