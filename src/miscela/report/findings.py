"""What an analysis found: everything that a reader is told, and nothing about how.

Users' text is held as it came; whatever shows it makes it safe. A group is numbered from 0, and
noise is -1. Shares, means, spreads, categories and rates are read from the model.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from miscela.diagnostics import Status
from miscela.words import group_label

if TYPE_CHECKING:
    from miscela.arrays import Floats, Integers, Mask
    from miscela.clustering.grouping import Level
    from miscela.fitting.clusters.search import ClusterSearch
    from miscela.fitting.conditional.coefficients import Coefficients
    from miscela.fitting.inference.design import Wald
    from miscela.fitting.inference.table import FitTable
    from miscela.models.conditional import ConditionalModel
    from miscela.models.model import Grouping
    from miscela.models.predictors import Observations

CandidateRow = Mapping[str, Any]
"""One entry of an estimator's `selection_`, for a mixture or for k-means."""

CRITERIA = {
    "bic": "BIC",
    "icl": "ICL",
    "aic": "AIC",
    "heldout": "held-out log-likelihood",
    "gap": "the gap statistic",
}
"""What sentences call each one."""

UNCERTAIN_BELOW = 0.8
"""A row is uncertain if no group has this probability."""


class Provenance(NamedTuple):
    """The table, and what was made of its columns."""

    name: str
    n_rows: int
    """All input rows, with any that were held out or had nothing observed."""
    notes: Sequence[str] = ()
    """Sentences on how it was read."""
    skipped: Mapping[str, str] = {}
    """For each column set aside, a reason such as "years"."""
    n_missing: Mapping[str, int] = {}
    """For each fitted column that has gaps, how many."""
    n_empty: int = 0
    """Rows with no value in any fitted column."""
    weights: str | None = None
    labels: str | None = None
    """The columns that held weights and known groups."""
    wordings: Mapping[str, str] = {}
    """The variable labels of an SPSS or Stata file, where they tell the columns apart."""
    excluded: Sequence[str] = ()


class Choice(NamedTuple):
    """The model that won, and its rivals. `chosen` is the only candidate if k was given."""

    chosen: CandidateRow
    candidates: Sequence[CandidateRow]
    criterion: str = "bic"
    """As the option of that name, or "gap" for k-means."""
    runner_up: CandidateRow | None = None
    """The best sound candidate with another number of groups."""
    by_icl: CandidateRow | None = None
    """ICL's choice, if it has another number of groups."""
    statuses: Mapping[str, str] = {}
    """The `Status` behind each text in the candidates. Those of k-means are all credible."""
    is_open: bool = False
    """Whether other numbers of groups were wanted, even if none is among the candidates."""

    def status(self, candidate: CandidateRow) -> Status:
        return Status(self.statuses.get(candidate["status"], Status.CONVERGED))

    def cost(self, candidate: CandidateRow) -> float:
        """By the criterion. Lower is better, and infinite is unknown."""
        score: float | None = candidate.get(self.criterion)
        if score is None or math.isnan(score):
            return math.inf
        return -score if self.criterion in ("heldout", "gap") else score

    def margin(self, candidate: CandidateRow) -> float:
        """How far it is behind the chosen one."""
        return self.cost(candidate) - self.cost(self.chosen)

    def is_scored(self, candidate: CandidateRow) -> bool:
        """A fit that was ruled out can have the best score of all, which would only mislead."""
        is_sound = self.status(candidate).is_credible or candidate == self.chosen
        return is_sound and math.isfinite(self.cost(candidate))

    @property
    def ranked(self) -> list[CandidateRow]:
        """The chosen one, and then all from the best down, with those that have no score last."""
        rest = sorted(self.candidates, key=lambda each: (not self.is_scored(each), self.cost(each)))
        return [self.chosen, *rest]


def count_of(candidate: CandidateRow) -> int:
    return int(candidate["n_clusters" if "n_clusters" in candidate else "n_components"])


def shape_of(candidate: CandidateRow) -> str | None:
    """The structure, with its number of factors or its random effects if it has any."""
    name = candidate.get("covariance_type")
    if random := candidate.get("random_effects"):
        return f"{name} + random {', '.join(random)}"
    return f"{name}-{candidate['n_factors']}" if "n_factors" in candidate else name


class Convergence(NamedTuple):
    converged: bool
    trace: "Floats"
    """The objective, or for k-means the inertia, at the start and after each iteration."""
    starts_agreeing: int = 0
    starts_tried: int = 0
    """How many starts reached the best optimum, and of how many; 0 if there was no search."""


class Row(NamedTuple):
    """An input row that is worth a look."""

    place: str
    """Where a user finds it: "line 14"."""
    values: Sequence[float | str | None]
    """Its cells in the model's columns, with None for a gap."""
    group: int
    membership: float = 1.0
    """The probability of that group."""
    second: int | None = None
    """The next likeliest group."""
    typicality: float | None = None
    text: str | None = None


class Flagged(NamedTuple):
    """The rows whose membership, or typicality, is below a threshold."""

    n_rows: int
    threshold: float
    rows: Sequence[Row] = ()
    """The most extreme few, worst first."""


class Pinned(NamedTuple):
    """The input rows that a map shows."""

    values: "Floats"
    """(n, d) coded as `PlotSample.rows`."""
    groups: "Integers"
    places: Sequence[str]
    texts: Sequence[str | None]


class Typo(NamedTuple):
    """A cell so far from the rest of its column that it may be a slip."""

    place: str
    column: str
    value: float
    low: float
    high: float
    """The range of the column's other values."""
    left_out: bool = False
    """Whether its row was kept from the fit. It is given a group all the same."""


class Overlap(NamedTuple):
    """Two groups that are hard to tell apart."""

    first: int
    second: int
    confusion: float
    """The share of their rows that the model expects to put in the wrong one of the two."""


class Comparison(NamedTuple):
    """The groups against a column that was not fitted."""

    column: str
    levels: Sequence[str]
    counts: "Floats"
    """(k, levels) rows of each group, with one more row, the last, if there is noise."""
    agreement: float
    """The adjusted Rand index: 1 for the same partition, and about 0 by chance."""
    cramers_v: float = 0.0
    """The strength of the association, from 0 to 1."""
    p_value: float = 1.0
    """Of the χ² test of independence."""


class ColumnCheck(NamedTuple):
    """A numeric column of the held-out rows, beside rows simulated from the model."""

    column: str
    real_mean: float
    simulated_mean: float
    real_spread: float
    simulated_spread: float
    differs: bool
    """Whether the two distributions differ by more than chance explains."""


class Holdout(NamedTuple):
    """How the model does on rows that it was not fitted to."""

    n_rows: int
    which: str
    """Completes "held out N rows, …": "the last in the file", "chosen at random"."""
    fitted_score: float
    held_score: float
    """The mean log density of a row, or for k-means its mean squared distance."""
    error: float
    """The standard error of the difference between the two."""
    columns: Sequence[ColumnCheck] = ()
    rows: "Floats | None" = None
    """A bounded sample of the held-out rows, coded as `PlotSample.rows`."""
    is_uneven: bool = False
    """Whether a few held-out rows score so badly that they swell the error and hide the loss."""


Quantity = Literal["share", "mean", "spread", "probability", "mean score"]
"""A mean score is of ordered categories."""


class Estimate(NamedTuple):
    group: int
    quantity: Quantity
    column: str | None
    """None for a share."""
    value: float
    error: float
    low: float
    high: float
    category: str | None = None
    """The category that a probability belongs to."""


class Intervals(NamedTuple):
    """Bootstrap standard errors and percentile intervals."""

    estimates: Sequence[Estimate]
    n_refits: int
    """Those that converged, and were used."""
    n_failed: int = 0
    level: float = 0.95


class Hint(NamedTuple):
    kind: Literal["together", "apart", "label"]
    rows: Sequence[int]


class Levels(NamedTuple):
    """What `cluster` knows of its groups beyond the model."""

    search: "ClusterSearch"
    level: "Level"
    offered: "Sequence[Level]"
    at: int | None
    """Which of those this grouping is, unless it was edited or carried over."""
    is_chosen: bool
    """Whether the number of groups was left to it."""
    evidence: str | None
    """Why there seems to be more than one group, if there does."""
    exemplars: "Sequence[Floats]"
    """For each group, a few typical rows, coded."""
    n_hints: int
    unhonoured: Sequence[Hint]

    @property
    def alternatives(self) -> "list[Level]":
        return [each for at, each in enumerate(self.offered) if at != self.at]


class Texts(NamedTuple):
    """A column of free text, which describes the groups."""

    column: str
    keywords: Sequence[Sequence[str]]
    """For each group, the best first."""


class Effects(NamedTuple):
    """A model with covariates, predictors or subjects, and what its fit knows beyond it."""

    model: "ConditionalModel"
    coefficients: "Coefficients"
    n_rows: int
    """Those that were fitted."""
    n_units: int
    unit_weight: float
    """The subjects, or else the rows, and the sum of their weights."""
    shown: "Observations"
    """Fitted rows for pictures: those of all the units, or of some drawn evenly."""
    baseline: int = 0
    """The group that odds are taken against."""
    is_stepwise: bool = False
    """Whether the groups were found without the covariates."""
    chain_errors: "Floats | None" = None
    """(k + 1, k) of the transitions, and last of the first row's chances."""


class Pair(NamedTuple):
    """The first group's outcome less the second's."""

    groups: tuple[int, int]
    difference: "Floats"
    standard_error: "Floats"
    p_value: float


class Distal(NamedTuple):
    """An outcome in each group."""

    column: str
    categories: Sequence[str] | None
    means: "Floats"
    errors: "Floats"
    """(k, 1), or (k, categories) for proportions. NaN if they cannot be estimated."""
    test: "Wald"
    """That all the groups are alike."""
    pairs: Sequence[Pair]
    n_missing: int
    is_corrected: bool = True
    """For misclassification."""
    is_flag: bool = False
    """Whether it holds only 0 and 1."""


class Shift(NamedTuple):
    """A group's mean in one column, or its share of one category, in two models."""

    column: str
    category: str | None
    before: float
    after: float
    size: float
    """The change in the group's earlier standard deviations; for a category, Cohen's h."""
    spread_before: float
    spread_after: float


class GroupMove(NamedTuple):
    group: int
    share_before: float
    share_after: float
    rows_kept: float
    """Of the new rows that the earlier model puts in the group, the share that stays there."""
    vanished: bool
    shifts: Sequence[Shift]
    """Empty if it has vanished."""


class Movement(NamedTuple):
    """The groups of a refit, beside those of the model that it started from."""

    groups: Sequence[GroupMove]
    rows_kept: float
    rows_unlike: float
    """The share of the rows that fit none of the earlier groups."""


class PlotSample(NamedTuple):
    """Fitted rows for pictures: all of them, or a few thousand drawn evenly."""

    rows: "Floats"
    """(n, d) in the model's columns, with categories as their codes and NaN for a gap."""
    weights: "Floats | None" = None
    groups: "Integers | None" = None
    """Given where known labels make them differ from the model's predictions."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a fit itself finds."""

    model: "Grouping"
    choice: Choice
    convergence: Convergence
    warnings: Sequence[str]
    """Typos and overlaps are not among these, but are worded from their own records."""
    intervals: Intervals | None = None
    levels: Levels | None = None
    effects: Effects | None = None
    movement: Movement | None = None
    tabulate: "Callable[[], FitTable] | None" = None
    """Makes the fit table, which can wait until it is asked for."""
    cost: float = math.nan
    """In a refit, a BIC by which to compare the fits from several starts."""
    confusions: "Floats | None" = None
    """As `Bootstrap.confusions`, if outcomes are to be compared."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings(Outcome):
    """A fit's outcome, with what the input rows show when its model is put to them."""

    source: Provenance
    total_weight: float
    """The fitted rows, or the sum of their weights. Times a share, it is an effective count."""
    sample: PlotSample
    command: str
    """The shell command, or the Python call, that repeats the analysis."""
    texts: Texts | None = None
    uncertain: Flagged | None = None
    unusual: Flagged | None = None
    typos: Sequence[Typo] = ()
    overlaps: Sequence[Overlap] = ()
    """Only the pairs that overlap too much to be pinned down, worst first."""
    blends: bool = False
    """Whether most of several groups lose enough rows to the others to have no gap around them."""
    comparisons: Sequence[Comparison] = ()
    holdout: Holdout | None = None
    exemplars: Sequence[tuple[int, Row]] = ()
    """Typical rows of each group, with their positions among the input rows."""
    outcomes: Sequence[Distal] = ()
    fit_table: "FitTable | None" = None
    size_of_sample: float | None = None
    """With sampling weights, the independent rows that the weighted ones are worth."""
    dof: float = math.inf
    """With a survey's design, its sampling units less its strata."""
    unseen: "Mask | bool" = False
    """(k, d) where a group has no value, so that the model's figures are only guesses."""

    @property
    def n_groups(self) -> int:
        return len(self.model.weights)

    @property
    def group_names(self) -> Sequence[Any]:
        return self.model._group_names

    def label(self, group: int) -> str:
        return group_label(group, self.group_names)

    def typical(self, group: int | None) -> list[Row]:
        return [row for _, row in self.exemplars if row.group == group]

    @property
    def subject(self) -> str | None:
        """The column that names the subjects, if each is in one group."""
        return self.model._predictors.unit

    @property
    def n_fitted(self) -> int:
        if self.effects:
            return self.effects.n_rows
        return (
            self.source.n_rows - (self.holdout.n_rows if self.holdout else 0) - self.source.n_empty
        )

    @property
    def is_tested(self) -> bool:
        return bool(self.fit_table and self.fit_table.is_tested)

    @property
    def chose_shape(self) -> bool:
        return len(set(map(shape_of, self.choice.candidates))) > 1

    @property
    def chose_count(self) -> bool:
        """Whether the number of groups was chosen, and not given."""
        if self.levels:
            return self.levels.is_chosen
        return len(set(map(count_of, self.choice.candidates))) > 1
