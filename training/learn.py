"""Learn the chooser's weights from a folder of labelled tables and from the simulator.

uv run python training/learn.py FOLDER [--seed 0] [--folds DIRECTORY] [--lessons FILE]

FOLDER has an index.csv with each table's name, kind and family, and data/NAME.csv.gz, whose column
`label` holds the true groups. The weights go to src/miscela/clustering/chooser.json. --folds also
keeps a chooser for each fold that has seen none of its families, for benchmarks/groups.py.
"""

import argparse
import json
import re
from functools import partial
from itertools import islice
from pathlib import Path

import joblib
import numpy as np
from lessons import lesson, tasks
from networks import Plan, fit, listwise, logistic

from miscela.clustering import chooser
from miscela.clustering.chooser import Chooser, Network
from miscela.data.threads import serial_blas

N_FOLDS = 5

# How much a lesson counts, by its source.
CHOICE_WEIGHTS = {"real": 4, "part": 1, "shape": 6, "shape part": 1.5, "simulated": 1.4}
ONE_GROUP_WEIGHTS = {
    "real": 6,
    "part": 1.5,
    "shape": 6,
    "shape part": 1.5,
    "simulated": 0.5,
    "single": 1,
}
CONFIDENCE_WEIGHTS = {"real": 12, "part": 1, "shape": 2, "shape part": 0.4, "simulated": 0.4}
# A table teaches nothing of the choice unless some proposal is this right.
TEACHES = 0.3
# Below this, groups look like one population, and teach nothing of how the two differ.
FOUND = 0.1
# The network learns a wide target, which is less noisy, and its scores are then sharpened.
SHARPNESS = 1.8
CHOICE = Plan(units=20, copies=4, steps=1200, batch=16, decay=0.005)
ONE_GROUP = Plan(units=16, copies=4, steps=1000, batch=128, decay=0.003)
CONFIDENCE = Plan(units=6, copies=2, steps=1000, batch=128, decay=0.001)
CONFIDENCE_INPUTS = re.compile(
    r"expected|doubt|groups|columns|rows|in a plane|skewed|two-valued|near copies|consensus"
    r"|(cut|silhouette|mean gap|mean neck|mean valley|own likelihood) in its space|clear \w+ joined"
)


def learn_choice(lessons, seed):
    used = [x for x in lessons if x.source != "single" and x.ari.max() > TEACHES]
    # The nearer a proposal is to the truth, the more each further step counts.
    targets = [(1.2 - x.ari[x.case.partitions]) ** -5 for x in used]
    weights = [CHOICE_WEIGHTS[x.source] for x in used]
    inputs = (x.case.for_choice() for x in used)
    return fit(inputs, [x / x.sum() for x in targets], weights, listwise, CHOICE, seed, SHARPNESS)


def learn_one_group(lessons, chances, seed):
    is_found = [
        x.ari[x.case.expected(p).argmax()] > FOUND for x, p in zip(lessons, chances, strict=True)
    ]
    used = [at for at, x in enumerate(lessons) if is_found[at] or x.source in ("real", "single")]
    inputs = (lessons[at].case.for_one_group(chances[at]) for at in used)
    targets = [[lessons[at].source == "single"] for at in used]
    weights = [ONE_GROUP_WEIGHTS[lessons[at].source] for at in used]
    return fit(inputs, targets, weights, logistic, ONE_GROUP, seed)


def first_three(each, chances):
    return [*islice(chooser.ranked(each.case, chances, np.ones(len(each.ari), bool)), 3)]


def learn_confidence(lessons, chances, seed):
    inputs, targets, weights = [], [], []
    for each, own in zip(lessons, chances, strict=True):
        if each.source != "single":
            offered = first_three(each, own)
            # The answer counts more than its alternatives.
            offered += offered[:1] * 3
            named = each.case.for_confidence(own).items()
            inputs.append(
                {
                    k: x[offered] if np.ndim(x) else x
                    for k, x in named
                    if CONFIDENCE_INPUTS.fullmatch(k)
                }
            )
            targets.append(each.ari[each.case.partitions[offered]].clip(0))
            weights.append(CONFIDENCE_WEIGHTS[each.source])
    return fit(inputs, targets, weights, logistic, CONFIDENCE, seed)


def folds_of(lessons, seed):
    """Each family's fold. The real ones are dealt out first, so that the folds have as many."""
    rng, folds = np.random.default_rng(seed), {}
    for is_real in True, False:
        families = sorted({x.family for x in lessons if (x.source == "real") == is_real} - {*folds})
        folds |= {str(name): at % N_FOLDS for at, name in enumerate(rng.permutation(families))}
    return folds


def learn(lessons, seed):
    """Each family's fold, and a chooser without each fold. The last has seen everything."""
    folds = folds_of(lessons, seed)
    taught = [
        [at for at, x in enumerate(lessons) if folds[x.family] != fold]
        for fold in range(N_FOLDS + 1)
    ]
    in_parallel = joblib.Parallel(-1, prefer="threads")
    choices = in_parallel(
        joblib.delayed(learn_choice)([lessons[at] for at in own], seed) for own in taught
    )
    # The other two networks must learn from choices that were made for unseen tables.
    unseen = [Chooser(Network(record), None, None) for record in choices]
    chances = [unseen[folds[x.family]].chances(x.case) for x in lessons]
    records = []
    for own, choice in zip(taught, choices, strict=True):
        given = [lessons[at] for at in own], [chances[at] for at in own], seed
        records.append(
            {
                "choice": choice,
                "one_group": learn_one_group(*given),
                "confidence": learn_confidence(*given),
            }
        )
    return folds, records


def report(lessons, folds, records):
    """Cross-validated, and of the proposals themselves, before a model is fitted to them."""
    choosers, results = [*map(Chooser.of, records)], {}
    for each in lessons:
        model, case = choosers[folds[each.family]], each.case
        chances = model.chances(case)
        of_one = model.chance_of_one(case, chances)
        offered = first_three(each, chances)
        ari, confidence = (
            each.ari[case.partitions[offered]],
            model.confidences(case, chances)[offered[0]],
        )
        row = (
            ari[0] * (of_one <= 0.5),
            ari.max(),
            each.ari.max(),
            chooser.confidence_in_one(of_one) if of_one > 0.5 else confidence * (1 - of_one),
            of_one > 0.5,
        )
        results.setdefault(each.source, []).append(row)
    print("| Tables | ARI | Best of three | Best proposal | Confidence | Called one group |")
    for source, rows in results.items():
        print(f"| {len(rows)} {source} |", " | ".join(f"{x:.3f}" for x in np.mean(rows, 0)), "|")


def write(record, path):
    """With each input on one line: its mean, its spread, its direct weight, and its units'."""
    text = json.dumps(record, indent=1)
    path.write_text(re.sub(r"\[[^][]*\]", lambda row: re.sub(r"\s", "", row[0]), text) + "\n")


@serial_blas
def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folds", type=Path, help="where to keep the cross-validated choosers")
    parser.add_argument(
        "--lessons", type=Path, help="keeps the lessons, while only the learning changes"
    )
    options = parser.parse_args()
    if options.lessons and options.lessons.exists():
        lessons = joblib.load(options.lessons)
    else:
        make = joblib.delayed(partial(lesson, seed=options.seed))
        made = joblib.Parallel(-1)(make(*task) for task in tasks(options.folder))
        lessons = [each for each in made if each]
        if options.lessons:
            joblib.dump(lessons, options.lessons)
    folds, records = learn(lessons, options.seed)
    write(records[-1], Path(chooser.__file__).with_name("chooser.json"))
    if options.folds:
        options.folds.mkdir(exist_ok=True)
        (options.folds / "folds.json").write_text(json.dumps(folds))
        for fold, record in enumerate(records[:-1]):
            write(record, options.folds / f"{fold}.json")
    report(lessons, folds, records)


if __name__ == "__main__":
    main()
