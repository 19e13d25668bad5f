"""What every step of a fit is given besides its data and its settings."""

from dataclasses import dataclass, field

import numpy as np

from miscela.budget import Budget
from miscela.progress import Progress, silent


@dataclass(frozen=True)
class Context:
    """Where random draws come from, how hard and how long to search, and whom to tell."""

    rng: np.random.Generator
    budget: Budget = field(default_factory=Budget)
    progress: Progress = silent
