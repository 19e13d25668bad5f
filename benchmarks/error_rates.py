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


def trajectories(rng):
    """With no options, 150 subjects at five uneven visits, of which one in six is missed."""
    who, found = np.arange(150).repeat(5), {}
    time = np.tile(np.arange(5), 150) + rng.uniform(-0.3, 0.3, len(who))
    effects, is_seen = rng.normal(0, [2, 0.4], (150, 2))[who], rng.random(len(who)) < 5 / 6
    for k in 1, 2:
        slopes = effects[:, 1] + 1.8 * (k - 1) * (who % 3 == 0)
        y = np.where(is_seen, rng.normal(effects[:, 0] + slopes * time), np.nan)
        record = miscela.fit(
            {"id": who, "time": time, "y": y}, given="time", subject="id"
        ).to_dict()
        slope = record["coefficients"][1]
        found[f"{k} populations give {k} groups"] = record["n_components"] == k
    holds = slope["low"] < 0 < slope["high"] if record["n_components"] == 2 else np.nan
    return found | {"a slope's interval then holds": holds}


def schools(steps, design):
    """40 schools of 25, whose classes' shares differ. One covariate is the school's, and null."""

    def trial(rng):
        school = np.arange(40).repeat(25)
        x, (null, climate) = rng.normal(size=1000), rng.normal(size=(2, 40))[:, school]
        logits = -0.8 + (climate if design else 0.7 * x)
        truth = rng.logistic(size=1000) < logits
        answers = rng.random((1000, 5)) < np.where(truth, 0.75, 0.25)[:, None]
        items = {f"q{at}": own for at, own in enumerate(answers.T)}
        table = items | {"x": x, "null": null, "school": school, "score": rng.normal(truth + null)}
        options = {"covariates": "x,null", "steps": steps, "outcomes": "score", "effort": "quick"}
        record = miscela.fit(table, 2, columns=[*items], **options, **design).to_dict()
        sign = np.sign(np.diff(record["probabilities"]["q0"]["True"]))[0]
        intercept, slope, of_school = record["coefficients"]
        found = {"the null's interval holds": of_school["low"] < 0 < of_school["high"]}
        if design:
            pair = record["outcomes"]["score"]["pairs"][0]
            error = abs(pair["difference"] + sign) / pair["standard_error"]
            return found | {"a pair's interval holds": error < 2.02}
        return found | {
            "the slope's interval holds": slope["low"] < 0.7 * sign < slope["high"],
            "the intercept's holds": intercept["low"] < -0.8 * sign < intercept["high"],
        }

    return trial


def transitions(rng):
    states = rng.random((300, 1)) < 0.4
    for _ in range(3):
        states = np.hstack([states, rng.random((300, 1)) < np.where(states[:, -1:], 0.7, 0.15)])
    answers = rng.random((1200, 4)) < np.where(states, 0.8, 0.2).reshape(-1, 1)
    table = {f"q{at}": own for at, own in enumerate(answers.T)}
    table |= dict(zip(["id", "wave"], np.indices(states.shape).reshape(2, -1), strict=True))
    record = miscela.fit(table, 2, subject="id", transitions="wave", effort="quick").to_dict()
    error = abs(record["transitions"][1][1] - 0.7) / record["transition_errors"][1][1]
    return {"a transition's interval holds": error < 1.96}


TRIALS = {
    "trajectories": trajectories,
    "transitions": transitions,
    "two steps": schools(2, {}),
    "schools": schools(1, {"psu": "school"}),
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
            print(f"{name:14}{event:32}{np.nanmean([x[event] for x in found]):7.1%}", flush=True)


if __name__ == "__main__":
    main()
