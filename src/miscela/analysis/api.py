"""The two calls."""

import warnings
from collections.abc import Sequence
from typing import Any, overload

from miscela.analysis.options import Counts, Options
from miscela.analysis.parts.result import Parts
from miscela.analysis.pipeline import analyse
from miscela.analysis.result import Analysis, ClusterAnalysis
from miscela.data.streams import Stream
from miscela.errors import FitWarning


def _told(found: Analysis | Parts) -> Analysis | Parts:
    """A program that only loops over the parts would not notice those that are not there."""
    for notice in found._notices if isinstance(found, Parts) else ():
        warnings.warn(notice, FitWarning, stacklevel=3)
    return found


@overload
def fit(data: Any, k: Counts = ..., *, by: str | Sequence[str], **options: Any) -> Parts: ...
@overload
def fit(data: Any, k: Counts = ..., **options: Any) -> Analysis: ...
def fit(data: Any, k: Counts = "auto", **options: Any) -> Any:
    """Find the groups in a table, as a careful statistician would.

    The measurements are picked out, the number and shape of the groups are chosen, and whatever
    could make the answer wrong is listed in the result's `warnings`.

    Parameters
    ----------
    data : path, data frame or array
        A CSV, text, Excel, Parquet, SPSS, Stata or .npy file, a folder or a pattern of files,
        a Delta table, or a table in memory.
        A cell such as "<0.5" or ">200" among measurements is a censored value.
    k : int, several ints, a range such as "2-6", or "auto"
        The number of groups, or those to choose among.

    Other Parameters
    ----------------
    columns : sequence of str or int, optional
        The columns to fit, by name or position. By default, the measurements.
    exclude : sequence of str or int, optional
        Columns not to fit. They are compared with the groups instead.
    covariance : str or sequence of str, default "auto"
        "full", "tied", "diag", "spherical" or mclust's names. "auto" tries all 14.
        "factor", for wide data, gives each group a few factors, and noise in each column.
    n_factors : int, several ints, a range such as "2-6", or "auto"
        For ``covariance="factor"``: the number of factors, or those to choose among.
    family : str or dict, default "auto"
        "gaussian", "student", "lognormal", "gamma", "categorical", "ordinal", "poisson",
        "negative_binomial", "zero_inflated_poisson", "zero_inflated_negative_binomial" or "vmf"
        (von Mises-Fisher, for the rows' directions), or `{column: family}`. Unless a family or
        a covariance is named, the fit allows for each measurement's skew, limits and heaps.
    order : sequence of str, optional
        The answers of ordinal columns of text, from the lowest.
    criterion : {"bic", "icl", "aic", "heldout"}, default "bic"
    method : {"mixture", "kmeans"}, default "mixture"
    metric : {"auto", "euclidean", "cosine"}, default "auto"
        For k-means, where "auto" is Euclidean. "cosine" compares the rows' directions.
    noise : bool, default False
        Add a uniform component for outliers, whose rows get group -1.
    weights, labels : str, optional
        Columns that hold weights, and known groups with gaps where they are unknown.
    weight_kind : {"auto", "frequency", "sampling"}, default "auto"
        Whether weights count rows or come from a survey. "auto" takes fractions, and whole
        numbers that are all large, for a survey's.
    covariates : sequence of str, optional
        Columns in which the groups' shares follow a multinomial logit, against group 0.
    given : sequence of str, optional
        Within a group, each fitted column is a regression on these, with an intercept: linear,
        Poisson or logistic by its family.
    subject : str, optional
        A column whose equal values mark rows that share one group, as in a growth model.
    common : sequence of str, optional
        Further predictors, whose coefficients are the same in every group.
    random_effects : sequence of str or "auto", default "auto"
        With `subject` and Gaussian responses, the terms whose coefficients vary from subject to
        subject, such as ``["intercept", "age"]``, or ``[]`` for none. "auto" lets the
        criterion choose.
    transitions : str, optional
        The column that orders a subject's rows, or with no `subject` all the rows. The group may
        then change from row to row, by a Markov chain.
    steps : {1, 2}, default 1
        With 2, the groups are found without the covariates, which are then fitted to them.
    baseline : int, default 0
        The group that the covariates' odds are taken against.
    strata, psu : str, optional
        Columns that hold a survey's strata and sampling units, for standard errors and tests.
    outcomes : sequence of str, optional
        Columns to compare across the groups after the fit, corrected for misclassification (BCH).
    text : str, optional
        Free text whose keywords describe the groups. By default, the only such column.
    start : model or path, optional
        A mixture or k-means model to refit. Its groups keep their numbers and names, it settles
        the columns and the kind of model, and the summary says how each group moved.
    by : str or sequence of str, optional
        Fit the rows of each value of these columns on their own.
    as_typed : bool, default False
        Keep codes for no answer, such as -999, as values, and "Yes" apart from "yes" and "Y".
    keep_typos : bool, default False
        Fit the rows whose values look like typos. They are named and assigned either way.
    unusual : float, optional
        Add `typicality` to `assign()`, and `unusual` where it is below this.
    holdout : float, optional
        The share of the rows to keep from the fit and test it on.
    holdout_by : str, optional
        "order" for the last in the file (the default), "random", or a time column for the latest.
    intervals : bool, default False
        Give bootstrap standard errors and 95% intervals.
    lrt : bool, default False
        Test each number of groups against one fewer, by the bootstrap likelihood-ratio test.
    seed : int, default 0
    effort : {"quick", "normal", "thorough"}, default "normal"
        How hard to search. Unlike a time limit, it does not depend on the machine's speed.
    time_limit : float, optional
        Seconds, after which the search gives its best answer so far, and a warning that says what
        was not tried.
    n_jobs : int, optional
        Threads. By default, the cores that the process may use. The result does not depend on it.
    stream : bool, default False
        Read the file again for each pass, instead of holding it in memory.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers read the file and do the passes.
    checkpoint : path, optional
        A file in which to save progress, and from which to resume.
    out, save, report, rules : path, optional
        Where to write the assigned rows, the model, the HTML report and the model of `rules()`.
    separator, quote, decimal, encoding, header, skip_rows, skip_footer, sheet, missing, \
pad_rows, day_first : optional
        Overrides for the guesses made in reading a file.

    Returns
    -------
    Analysis
        With `by`, a mapping from each value to its `Analysis`, which also has `failures`.

    Raises
    ------
    InputError
        If the data or an option cannot be used. Nothing has then been written, unless it is an
        output that failed: the others are then kept, and the message names them.
    """
    return _told(analyse(data, Options.of("fit", {"k": k, **options})))


@overload
def cluster(data: Any, k: Counts = ..., *, by: str | Sequence[str], **options: Any) -> Parts: ...
@overload
def cluster(data: Any, k: Counts = ..., **options: Any) -> ClusterAnalysis: ...
def cluster(data: Any, k: Counts = "auto", **options: Any) -> Any:
    """Find the groups that a person would recognise, of any shape and however many there are.

    `fit` describes a distribution, and may spend several components on one skewed or curved group.
    This looks for the groups themselves, and says how far each can be trusted.

    Parameters
    ----------
    data : path, data frame, array or stream
        As for `fit`. A Dask frame is taken a partition at a time. A column of lists of numbers,
        such as embeddings, counts as that many columns. It may also be a SciPy sparse matrix, or
        an AnnData, whose `X` is fitted and whose `obs` is compared with the groups.
    k : int, several ints, a range such as "2-6", or "auto"
        "auto" gives from 1 to 2,000 groups, and one where there is no evidence of more.

    Other Parameters
    ----------------
    columns : sequence of str or int, optional
        By default all measurements, codes and categories, but for identifiers, times and a column
        with a name such as "class" or "species", which is compared with the groups instead.
    metric : {"auto", "euclidean", "cosine"}, default "auto"
        "auto" is cosine for many columns whose rows have unit length, as embeddings do.
    family : dict, optional
        `{column: "categorical"}` for numbers that are codes with no order.
    noise : bool, default False
        Give -1 to the rows that belong to no group.
    min_size : number, optional
        The fewest rows in a group. Below 1, it is a share of the rows.
    cyclic : dict, optional
        `{column: period}` for columns that wrap around, as in `{"hour": 24}`.
    importance : dict, optional
        `{column: factor}`, by which that column's differences are multiplied. 0 leaves it out.
    labels : str, optional
        A column that holds the groups of a few rows. There may be further groups.
    together, apart : sequence of pairs, optional
        Rows, by their positions from 0, that do or do not share a group.
    ask : int, default 0
        Show so many pairs of rows, and read from standard input whether each belongs together.
    outcomes : sequence of str, optional
        Columns whose mean, or rate, is given for each group.
    start : model, analysis or path, optional
        Earlier clusters, which are carried over to these rows with their numbers and names.
    exclude, text, unusual, weights, weight_kind, as_typed, keep_typos, by, seed, effort, \
time_limit, n_jobs, stream, scheduler, out, save, report, rules : optional
        As for `fit`, and so are the options for reading a file.

    Returns
    -------
    Analysis
        With methods that give other groupings without a new search, such as `steer` and `merge`.
    """
    if isinstance(data, Stream):
        reading = {name: x for name, x in vars(data.file._options).items() if x is not None}
        options = (
            {"columns": data.names, "weights": data.weights, "stream": True} | reading | options
        )
        data = data.file.name
    elif hasattr(data, "map_partitions"):
        options = {"stream": True} | options
    return _told(analyse(data, Options.of("cluster", {"k": k, **options})))
