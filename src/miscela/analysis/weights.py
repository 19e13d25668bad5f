"""Whether weights count rows or come from a survey, and how many rows the latter are worth."""

import math

import numpy as np

from miscela.analysis.options import Options
from miscela.arrays import Floats
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.fitting.sample import Sample
from miscela.kernels.mixing import Block

_FEW, _MANY = 3, 50  # A table of counts has some rows below the first, if they average the second.
_FEWEST_SAMPLED, _MOST_COMPARED = 100, 5_000  # rows


def size_of_sample(data: Rows, options: Options) -> float | None:
    """For sampling weights, Kish's (1965) effective number of rows. None for counts.

    Scaled to add up to it, weights give likelihood ratios and χ² statistics their usual sizes,
    to the first order of Rao and Scott (1981).
    """
    squares, n_small, n_fractional = data.sum(_sums)
    total, n_rows = data.total_weight, data.census.n_used
    is_sampled = options.weight_kind == "sampling"
    if options.weight_kind == "auto":
        is_even = squares * n_rows <= (1 + 1e-9) * total**2
        is_large = (
            not (n_small or is_even) and n_rows >= _FEWEST_SAMPLED and total >= _MANY * n_rows
        )
        is_sampled = n_fractional or (is_large and not _lists_cells(data))
    return float(total**2 / squares) if is_sampled else None


def _sums(block: Block) -> Floats:
    weights = weights_of(block)
    return np.array([weights @ weights, np.sum(weights < _FEW), np.count_nonzero(weights % 1)])


def _lists_cells(data: Rows) -> bool:
    """Whether the rows are those of a histogram: most cells of a grid, and each once."""
    cells = Sample.draw(data, _MOST_COMPARED, np.random.default_rng(0)).block.rows
    n_rows, gaps = data.census.n_used, np.diff(np.unique(cells[:, 0]))
    is_grid = math.prod(len(np.unique(column)) for column in cells.T) <= 2 * n_rows
    is_even = cells.shape[1] > 1 or (len(gaps) and np.ptp(gaps) <= 2 * np.median(gaps))
    return bool(len(cells) == min(n_rows, _MOST_COMPARED) and is_grid and is_even)
