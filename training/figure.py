"""Draw the picture of the method in docs/clustering.md.

uv run python training/figure.py
"""

from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

from miscela.budget import Budget
from miscela.clustering import chooser, features
from miscela.clustering.evidence import weigh_evidence
from miscela.clustering.proposals import METHODS
from miscela.clustering.sampling import Draw, Sample
from miscela.clustering.survey import Survey
from miscela.clustering.views import Kinds
from miscela.report.drawing.style import colour_of

rng = np.random.default_rng(0)
moons = make_moons(360, noise=0.06, random_state=0)[0]
rows = np.vstack(
    [moons, rng.normal([3.2, 1.0], 0.15, (90, 2)), rng.normal([3.3, -0.2], 0.15, (90, 2))]
)
sample = Sample.of(Draw.gathered(Draw.lottery(rows, np.ones(len(rows)), 2000, 0)), 2000, rng)
survey = Survey(sample, Kinds(), 5, 0, Budget())
pool, model = survey.pool, chooser.shipped()
told = features.of_proposals(survey, pool), features.of_table(survey), weigh_evidence(survey, rng)
case = chooser.Case(*told, pool.origins[:, 0], pool.agreements)
chances = model.chances(case)
expected, confidences = case.expected(chances), model.confidences(case, chances)

figure = Figure((9, 4.7), layout="constrained")
above, below = figure.subfigures(2)
above.suptitle(f"Three of the {len(chances)} proposals", x=0.01, ha="left", weight="bold")
below.suptitle("The answer, and two alternatives", x=0.01, ha="left", weight="bold")


def draw(ax, at, title):
    labels = pool.partitions[case.partitions[at]]
    order = (-np.bincount(labels)).argsort(kind="stable").argsort()
    ax.scatter(*survey.rows.T, s=6, c=[*map(colour_of, order[labels])], lw=0)
    ax.set(xticks=[], yticks=[], aspect="equal")
    ax.set_title(title, size=10)


counts = pool.counts[case.partitions]
for ax, (method, k) in zip(
    above.subplots(1, 3), [("k-means", 4), ("mixture", 6), ("linkage", 3)], strict=True
):
    at = np.flatnonzero((pool.origins[:, 2] == METHODS.index(method)) & (counts == k))[0]
    draw(ax, at, f"{method}, {k} groups\nexpected agreement {expected[case.partitions[at]]:.2f}")
offered = islice(chooser.ranked(case, chances, np.ones(len(expected), bool)), 3)
for ax, at in zip(below.subplots(1, 3), offered, strict=True):
    said = f"expected {expected[case.partitions[at]]:.2f}, confidence {confidences[at]:.2f}"
    draw(ax, at, f"{METHODS[pool.origins[at, 2]]}, {counts[at]} groups\n{said}")
figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "proposals.png", dpi=110)
