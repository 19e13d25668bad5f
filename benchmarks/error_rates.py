"""How often tests reject a true model, and intervals hold the truth, where that is hard.

python benchmarks/error_rates.py [--samples 200] [NAME ...]
"""

import argparse
import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import chi2

import miscela


def classes(rng, n, chances, shares):
    truth = rng.choice(len(shares), n, p=shares)
    answers = rng.random((n, chances.shape[1])) < chances[truth]
    return {f"q{at}": np.where(own, "yes", "no") for at, own in enumerate(answers.T)}, truth


def weighted(rng):
    """Of 5% tests with sampling weights in the thousands, which vary by a factor of 25."""
    items, _ = classes(rng, 1500, np.repeat([[0.2], [0.75]], 6, 1), [0.6, 0.4])
    others = {"w": rng.lognormal(7, 0.8, 1500).round(), "region": rng.choice([*"abcd"], 1500)}
    record = miscela.fit(items | others, "1-3", columns=[*items], weights="w").to_dict()
    row = record["fit_table"][1]
    return {
        "G² rejects": chi2.sf(row["g_squared"], row["df"]) < 0.05,
        "a noise column is related": record["comparisons"][0]["p_value"] < 0.05,
        "BIC gives the true 2 classes": record["n_components"] == 2,
    }


def outcomes(chance, n_rows):
    def trial(rng):
        chances = np.array([[chance] * 6, [chance] * 3 + [1 - chance] * 3, [1 - chance] * 6])
        items, truth = classes(rng, n_rows, chances, [0.5, 0.3, 0.2])
        others = {"grade": rng.normal(truth), "noise": rng.normal(size=n_rows)}
        options = {"columns": [*items], "outcomes": [*others], "effort": "quick"}
        record = miscela.fit(items | others, 3, **options).to_dict()
        fitted = np.transpose([record["probabilities"][name]["yes"] for name in items])
        order = linear_sum_assignment(((chances[:, None] - fitted) ** 2).sum(2))[1]
        grade = record["outcomes"]["grade"]
        means, errors = (np.array(grade[x], float)[order] for x in ("means", "standard_errors"))
        return {
            "a 95% interval holds": np.mean(abs(means - [0, 1, 2]) <= 1.96 * errors),
            "a noise outcome differs": (record["outcomes"]["noise"]["p_value"] or 1) < 0.05,
        }

    return trial


def ratings(rng):
    """One population of 200, with three ratings from 1 to 5 that are fitted as Gaussian."""
    latent = rng.multivariate_normal([3.6] * 3, 0.4 + 0.6 * np.eye(3), 200)
    table = {f"q{at}": own for at, own in enumerate(latent.round().clip(1, 5).T)}
    options = {"family": "gaussian", "covariance": "EEE", "lrt": True, "effort": "quick"}
    p_value = miscela.fit(table, "1-2", **options).to_dict()["fit_table"][1]["lrt_p"]
    return {"the bootstrap test rejects": p_value is not None and p_value <= 0.05}


TRIALS = {
    "weights": weighted,
    "entropy 0.6": outcomes(0.75, 500),
    "entropy 0.8": outcomes(0.85, 500),
    "ratings": ratings,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*TRIALS])
    parser.add_argument("--samples", type=int, default=200)
    given = parser.parse_args()
    warnings.simplefilter("ignore", miscela.FitWarning)
    for name in given.names:
        found = [TRIALS[name](np.random.default_rng(seed)) for seed in range(given.samples)]
        for event in found[0]:
            print(f"{name:14}{event:32}{np.mean([each[event] for each in found]):7.1%}", flush=True)


if __name__ == "__main__":
    main()
