"""The thresholds that decide which model wins. Budgets and tolerances stay with their code."""

# When a component is degenerate

SINGULAR = 1e4
"""A variance this many times below its column's rounding is a spike, whatever the other rows do."""
FLAT = 0.01
"""A variance ratio, so a tenth of the largest component's spread: narrow, for a small component."""
SMALL, SMALL_FOR_EACH_COLUMN = 10, 3
"""Rows. So few that lie near a line or a plane can be found in any sample."""
DIAGONAL_SPAN = 4
"""An axis-aligned component needs no more rows than a full one in this many columns."""
APART = 4.0
"""Spreads beyond the typical row of all other components. Chance puts no clump that far out."""
HANDFUL = 5.5
"""Five rows or fewer are no group, but..."""
HANDFUL_SHARE = 0.03
"""...in a small table, a handful that is this share of the rows can be one."""
TIE_PENALTY = 0.5
"""Log-likelihood for each row of a spike: enough to prefer a sound fit that is nearly as good."""
LEAST_NOISE = 1e-9
"""Of a column's variance, in a factor analyser. Where the best is zero, this loses nothing."""
PSEUDO_COUNT = 0.01
"""Keeps a category's probability off zero during the search, and is too little to shift a fit."""

# Among the optima of one model

BETTER = 0.1
"""Log-likelihood by which one optimum is above another. Careful runs stop this short of theirs."""
CLEAR_GAIN = 1.0
"""Log-likelihood. Less is no reason to renumber the components between batches."""

# Among the candidates of a selection

AUTO_COUNTS = tuple(range(1, 10))
"""The numbers of components to try first: mclust's, so that results compare."""
MOST_AUTO_COMPONENTS = 50
"""Past this, components trace the shape of the data and mark no groups."""
FIRST_AUTO_FACTORS, MOST_AUTO_FACTORS = 3, 48
"""The numbers of factors are tried up to the first, and doubled while the largest wins."""
TIE = 1e-6
"""Criteria this close differ by rounding alone, as one group's do under several names."""
DECISIVE = 10.0
"""A difference in BIC that is very strong evidence (Kass and Raftery, 1995)."""
OUTCLASSED = 50.0
"""A difference in BIC far beyond what a chance pattern among a few rows tends to earn."""
NEGLIGIBLE_SHARE = 0.01
"""A degenerate component with less of the rows holds outliers, and does not spoil the rest."""
FOLDS = 5
"""Of the held-out criterion: each fit sees most of the rows, at five times the cost."""
GAP_ERRORS = 2
"""The fewest clusters within this many standard errors of the best gap win: closer is chance."""
SEPARATED = 3.0
"""Sets of rows that a variational search keeps apart. Slices of one group score below 2."""
