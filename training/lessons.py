"""A lesson is one table's proposals, with their features and how right each one is."""

import functools
import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd
from simulate import GROUPED, SINGLE, Table, simulate, whole

from miscela.agreement import adjusted_rand
from miscela.budget import Budget
from miscela.clustering import features
from miscela.clustering.chooser import Case
from miscela.clustering.evidence import weigh_evidence
from miscela.clustering.sampling import Draw, Sample
from miscela.clustering.survey import Survey, fewest_rows
from miscela.clustering.views import Kinds
from miscela.data.threads import serial_blas

_SAMPLE, _PARTS = 2000, 10
_MOST_ROWS_OF_A_PART, _MOST_COLUMNS_OF_A_PART = 600, 300


class Lesson(NamedTuple):
    #: "real", "part" (of a real table), "shape", "shape part", "simulated" or "single".
    source: str
    name: str
    #: Tables of one family stay in one fold.
    family: str
    case: Case
    #: Each partition's agreement with the truth.
    ari: np.ndarray


def tasks(folder):
    """What `lesson` takes."""
    for entry in pd.read_csv(folder / "index.csv").itertuples():
        path, is_shape = folder / "data" / f"{entry.name}.csv.gz", entry.kind == "shape"
        yield "shape" if is_shape else "real", entry.name, entry.family, path, 0
        for turn in range(_PARTS):
            yield "shape part" if is_shape else "part", entry.name, entry.family, path, turn
    for source, kinds in ("simulated", GROUPED), ("single", SINGLE):
        for make, count in kinds.items():
            for turn in range(count):
                yield source, make.__name__, f"{make.__name__} {turn}", None, turn


@serial_blas
def lesson(source, name, family, path, turn, seed):
    """None for a table that gives no proposal."""
    rng = np.random.default_rng([seed, zlib.crc32(f"{source} {name}".encode()), turn])
    if path is None:
        table = simulate(rng, name)
    else:
        table = part(read(path), rng) if "part" in source else read(path)
    rows, truth, categorical, weights, periods = table
    draw = Draw.gathered(
        Draw.lottery(rows, np.ones(len(rows)) if weights is None else weights, _SAMPLE, seed)
    )
    sample = Sample.of(draw, _SAMPLE, rng)
    if len(sample.distinct) < 4:
        return None
    kinds, fewest = Kinds(categorical, dict(periods)), fewest_rows(len(sample.positions))
    survey = Survey(sample, kinds, fewest, seed, Budget())
    if not len((pool := survey.pool).origins):
        return None
    truth = truth[matching_rows(rows, sample, rng)]
    ari = [agreement(truth[truth >= 0], labels[truth >= 0]) for labels in pool.partitions]
    evidence = weigh_evidence(survey, rng)
    named = features.of_proposals(survey, pool).items()
    own = {name: x if x.dtype == bool else x.astype(np.float32) for name, x in named}
    judged = pool.origins[:, 0], pool.agreements.astype(np.float32)
    case = Case(own, features.of_table(survey), evidence, *judged)
    return Lesson(source, name, family, case, np.array(ari))


def agreement(truth, labels):
    k = int(labels.max()) + 1
    return adjusted_rand(
        np.bincount(truth * k + labels, minlength=(truth.max() + 1) * k).reshape(-1, k)
    )


def matching_rows(rows, sample, rng):
    """For each row of the sample, one of the table's that has its values."""
    places = {}
    for at, row in enumerate(rows):
        places.setdefault(row.tobytes(), []).append(at)
    equal = [places[row.tobytes()] for row in sample.distinct]
    return np.array([equal[at][rng.integers(len(equal[at]))] for at in sample.positions])


@functools.lru_cache(2)
def read(path):
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    truth = pd.factorize(frame.pop("label"))[0]
    words = frame.select_dtypes(exclude="number").columns
    codes = {name: frame[name].astype("category").cat.codes.replace(-1, np.nan) for name in words}
    rows = np.ascontiguousarray(frame.assign(**codes).to_numpy(float))
    return Table(rows, truth, tuple(frame.columns.get_indexer(words)))


def part(table, rng):
    """Some of a real table's classes, rows and columns."""
    rows, truth, categorical, *_ = table
    sizes = np.bincount(truth[truth >= 0])
    classes = rng.permutation(np.flatnonzero(sizes >= min(5, np.sort(sizes)[-2])))
    classes = classes[: rng.integers(2, len(classes) + 1, 2).max()]
    chances = np.isin(truth, classes) * rng.lognormal(0, rng.choice([0, 0.7]), len(sizes))[truth]
    available = np.count_nonzero(chances)
    n = whole(
        rng, max(35, min(available // 3, 12 * len(classes))), min(available, _MOST_ROWS_OF_A_PART)
    )
    kept = rng.choice(len(rows), min(n, available), replace=False, p=chances / chances.sum())
    d = rows.shape[1]
    # Embeddings keep all their columns, or their rows would not have unit length.
    if not np.allclose((rows**2).sum(1), 1, 0.02) and rng.random() < 0.7:
        d = min(whole(rng, max(2, d // 3), d), _MOST_COLUMNS_OF_A_PART)
    columns = np.sort(rng.permutation(rows.shape[1])[:d])
    coded = tuple(np.flatnonzero(np.isin(columns, categorical)))
    return Table(np.ascontiguousarray(rows[np.ix_(kept, columns)]), truth[kept], coded)
