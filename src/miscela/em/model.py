"""What the loop needs from a model, and a model joined to its data."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from miscela.data.inputs import as_source
from miscela.data.source import Source
from miscela.errors import InputError
from miscela.trees import leaves

# As shares of the objective's size, in double and single precision.
_RESOLUTION = {False: 2e-15, True: 5e-7}
_GREATEST_ERROR = {False: 1e-8, True: 2e-5}


class Model(Protocol):
    """A latent-variable model. Parameters and statistics are numbers, arrays or tuples of them.

    Both methods must leave their arguments and the model unchanged. These are optional:

    `penalty(params)`
        A log prior, which `maximize` raises along with the log-likelihood.
    `monotone = False`
        Says that `maximize` is not exact, so that the objective may dip.
    `movement(before, after)`
        The step as a flat array, whose squared length is Δᵀ I Δ for the Fisher information I of
        one complete observation. It steers acceleration, which then relies on `maximize` to
        raise an error when given impossible statistics.
    `relative_change(before, after)`
        The number that `param_tol` is compared with.
    """

    def expect(self, params: Any, block: Any, /) -> tuple[float, Any]:
        """The block's log-likelihood and expected statistics. Both must add across blocks."""

    def maximize(self, params: Any, stats: Any, /) -> Any:
        """New parameters, from the statistics that were summed at `params`."""


class Point(NamedTuple):
    """Parameters, with what a pass found there."""

    params: Any
    stats: Any
    log_likelihood: float
    objective: float


class Problem:
    """A model and its data, with a count of the passes made."""

    def __init__(self, model: Model, data: Any, n_jobs: int | None) -> None:
        try:
            expect, self.maximize = model.expect, model.maximize
        except AttributeError as error:
            raise InputError(
                "A model needs the methods expect(params, block) and maximize(params, stats): "
                f"{error}."
            ) from None
        self.source = source = as_source(data, n_jobs)
        self.is_built_in = source is data
        self.expect = expect if self.is_built_in else partial(_checked, expect)
        self.model = model
        self.movement = getattr(model, "movement", None)
        self.monotone: bool = getattr(model, "monotone", True)
        self._penalty = getattr(model, "penalty", None)
        self.is_single = source.is_single
        self.total_weight = source.total_weight
        self.unit = source.row_weight
        self.n_passes = 0

    def evaluate(self, params: Any, stand_in: Source[Any] | None = None) -> Point:
        """The E-step, on the data or on something that stands in for it."""
        self.n_passes += 1
        log_likelihood, stats = (stand_in or self.source).sum(partial(self.expect, params))
        objective = log_likelihood = float(log_likelihood)
        if self._penalty:
            objective += float(self._penalty(params))
        return tuple.__new__(Point, (params, stats, log_likelihood, objective))

    def resolution(self, objective: float, is_single: bool = False) -> float:
        """An objective's usual rounding error. Its terms may cancel, so their count is added."""
        return _RESOLUTION[self.is_single or is_single] * (abs(objective) + self.total_weight)

    def greatest_error(self, objective: float) -> float:
        """More than rounding can explain, even in an ill-conditioned model."""
        return _GREATEST_ERROR[self.is_single] * (abs(objective) + self.total_weight)


def _checked(expect: Callable[[Any, Any], Any], params: Any, block: Any) -> tuple[float, Any]:
    outcome = expect(params, block)
    try:
        log_likelihood, stats = outcome
        log_likelihood = float(log_likelihood)
    except (TypeError, ValueError):
        raise InputError(
            "expect must return a pair: the block's total log-likelihood as one number, and "
            "its statistics."
        ) from None
    for leaf in leaves(stats):
        # Lists would be joined instead of added, and only once the data outgrew one block.
        if isinstance(leaf, list | dict):
            raise InputError(
                f"The statistics include a {type(leaf).__name__}, which cannot be added across "
                "blocks. Use numbers, arrays and tuples; a NamedTuple gives them names."
            )
    return log_likelihood, stats
