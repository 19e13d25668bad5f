"""Rows with the models that may be fitted to them: all that a selection needs to know of either."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from miscela import censoring, policy
from miscela.arrays import Floats
from miscela.covariance import Structure
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.fitting.build import ModelBuilder, structures_to_try
from miscela.fitting.candidates import Candidate, Key
from miscela.fitting.columns import check_domains, count_covarying, count_searched, families_of
from miscela.fitting.diagnostics import diagnose_fit
from miscela.fitting.forms.rows import latent_block, latent_rows, normalised
from miscela.fitting.inference.design import Design
from miscela.fitting.inference.scales import coarse_scales, on_scales
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.fitting.settings import Settings
from miscela.fitting.support import check_support, limits_of
from miscela.kernels.mixing import Block
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureEM, MixtureParams

_FEWEST_SEARCH_ROWS = 2_000
_CALIBRATING_ROWS = 20_000
_THREADED_WORK = 100_000  # in a smaller pass, threads would mostly wait for Python


class Replicate(NamedTuple):
    """Data drawn from a fit, with the floored model that takes it."""

    model: MixtureEM
    sample: Sample


class Problem:
    """A mixture of the rows as they are. Another kind of model overrides what differs."""

    def __init__(
        self, data: Rows, settings: Settings, rng: np.random.Generator, design: Design | None = None
    ) -> None:
        self.design = design
        """Of the used rows of `data`."""
        self.forms = normalised(settings.forms, data)
        self.settings = replace(settings, forms=self.forms) if self.forms else settings
        self.observed = data
        """The rows whose distribution is modelled, as they were recorded."""
        self.responses = self.data = latent_rows(self.forms, data)
        """Those rows behind their forms. `data` is what runs take."""
        self.structures = structures_to_try(settings, self.responses.columns)
        """Each with the name that the user gave it."""
        check_support(settings, self.responses, self.structures)
        self._n_covarying = count_covarying(families_of(settings, self.responses.columns))
        self._models: dict[Key, MixtureEM] = {}
        self._prepare(rng)

    @property
    def has_cheap_passes(self) -> bool:
        """Whether a pass over few rows takes next to no time."""
        return not (self.data.columns.censored or self.forms.heaped)

    @cached_property
    def counts(self) -> list[int]:
        """The numbers of components that were asked for, less any too few for the known labels."""
        settings, census = self.settings, self.data.census
        if settings.open_ended:
            counts = [count + max(census.highest_label, 0) for count in settings.counts]
            return [count for count in counts if count <= census.n_used]
        return [count for count in settings.counts if count > census.highest_label]

    def allows(self, k: int) -> bool:
        """Whether so many components may be chosen."""
        is_open = self.settings.open_ended
        return k in self.counts or (is_open and self.counts[-1] < k <= policy.MOST_AUTO_COMPONENTS)

    def model(self, key: Key) -> MixtureEM:
        """With the variance floor, which comes off when a fit is finished."""
        return self._models.get(key) or self._models.setdefault(key, self._build(key))

    def count_parameters(self, key: Key) -> int:
        of_forms = sum(form.n_parameters for form in self.forms.columns.values())
        return self.model(key).count_parameters(key.n_components) + of_forms

    def pass_work(self, key: Key) -> int:
        """About the multiplications of an iteration on the sample."""
        model, k = self.model(key), key.n_components
        return len(self.sample) * model.row_cost(k) + model.family.update_cost(k)

    def threads_for(self, keys: Sequence[Key], growth: float = 1.0) -> int:
        """How many can share the runs of these candidates, on a sample so many times as large."""
        is_heavy = growth * sum(map(self.pass_work, keys)) > _THREADED_WORK * len(keys)
        return self.data.threads if is_heavy else 1

    def candidate(self, key: Key, status: Status, reason: str = "") -> Candidate:
        """What is known of a candidate before it is fitted."""
        name, weight = self.structures[key.structure], self.data.total_weight
        return Candidate(
            *key,
            name,
            self.count_parameters(key),
            weight,
            status,
            reason,
            weight_unit=self.settings.weight_unit,
        )

    def can_fit(self, key: Key) -> bool:
        """False if there are too few rows to span the matrices, unless nothing else is left."""
        k, structure = key
        is_last_resort = k == self.counts[0] and not any(
            each.is_diagonal or 0 < each.n_factors < structure.n_factors for each in self.structures
        )
        if structure.is_diagonal or self.settings.prior is not None or is_last_resort:
            return k <= self.data.census.n_used
        span = structure.count_dimensions(self._n_covarying)
        return k + span * (k if structure.has_own_shapes else 1) <= self.responses.census.n_used

    def count_shared_angles(self, structure: Structure) -> int:
        """The parameters of axes that components of different shapes share, if it has any."""
        d = self._n_covarying
        return d * (d - 1) // 2 * structure.keeps_axes

    def ordered(self, run: Run) -> Run:
        """Components go by their means, first column first, unless a start or labels fix them."""
        if self.settings.start or self.settings.resume or self.data.census.n_labelled:
            return run
        model, stats = run.model, run.result.stats
        order = np.lexsort(model.family.expectations(run.params.components).T[::-1])
        sums = model.family.reorder(stats.components, order)
        stats = stats._replace(counts=stats.counts[order], components=sums)
        params = model.select(run.params, order)
        return run.with_result(run.result._replace(params=params, stats=stats))

    def fitted_model(self, run: Run) -> Any:
        # A covariance is estimated from the rows that have both of its columns.
        seen = 1 - self.data.census.n_missing.mean() / self.data.census.n_used
        return self.mixture_of(run.model, run.params, run.counts * seen**2)

    def mixture_of(
        self, model: MixtureEM, params: MixtureParams, counts: Floats | None = None
    ) -> MixtureModel:
        """The groups at their mean shares."""
        latent = MixtureModel(model, params, self.responses.columns, counts)
        return latent._in_forms(self.forms, self.observed.columns)

    def without_covariates(self, run: Run) -> Run:
        """The same groups at their mean shares."""
        return run

    def diagnose(self, run: Run) -> Iterable[str]:
        return diagnose_fit(run, self.responses.columns)

    @property
    def patterns(self) -> Rows | None:
        """The responses, if the model says how often each occurs, whatever else is known."""
        return None if self.design else self.responses

    def replicator(self, null: Candidate) -> Callable[[np.random.Generator], Replicate]:
        """Draws data like this from a fit. A row of weight w is drawn w times, with its gaps."""
        assert null.run
        model, block = self.model(null.key), self.observed.take_all()
        density = self.mixture_of(model, null.run.params)._density
        gaps = np.isnan(block.rows).repeat(weights_of(block).astype(np.intp), axis=0)
        families = families_of(self.settings, self.data.columns)
        has_repeats = all(family.domain.is_discrete for family in families)
        bounds, has_gaps = density.weights.cumsum()[:-1], bool(gaps.any())
        recorded = self.recorder(lambda rng: density.draw(_CALIBRATING_ROWS, rng)[0])

        def draw(rng: np.random.Generator) -> Replicate:
            rows = recorded(density.draw_from(bounds.searchsorted(rng.random(len(gaps))), rng))
            rows[gaps] = np.nan
            drawn = latent_block(self.forms, Block(rows, has_missing=has_gaps))
            drawn = Sample.of(drawn, self.data).block if has_repeats else drawn
            return Replicate(model, Sample(drawn, self.data.columns, 1.0, is_whole=True))

        return draw

    def recorder(self, draw: Callable[[np.random.Generator], Floats]) -> Callable[[Floats], Floats]:
        """What records drawn rows as the real ones were. `draw` gives many, to calibrate it by."""
        rows, limits = self.observed.take_all().rows, self.limits
        families = families_of(self.settings, self.observed.columns)
        is_rounded = [not (x.domain.is_discrete or x.is_directional) for x in families]
        scales = coarse_scales(rows, np.flatnonzero(is_rounded), draw)
        return lambda drawn: np.ascontiguousarray(
            censoring.within(on_scales(drawn, scales), limits)
        )

    @cached_property
    def block(self) -> Block:
        """All the data, for a test, which takes only so much."""
        return self.data.take_all()

    @cached_property
    def limits(self) -> tuple[Floats, Floats] | None:
        """Of what can be measured in each column, if any cell is censored."""
        return limits_of(self.observed.take_all().rows, self.observed.columns)

    def _prepare(self, rng: np.random.Generator) -> None:
        """Draw `sample`, on which the search runs."""
        settings, columns = self.settings, self.data.columns
        width, structures = count_searched(settings, columns), self.structures
        own_matrices = any(structure.count_matrices(2) == 2 for structure in structures)
        if all(structure.is_low_rank for structure in structures):
            own_matrices, width = True, max(x.count_dimensions(width) for x in structures)
        for_each = max(100, 16 * (width + 1) * own_matrices)
        self.sample_size = max(_FEWEST_SEARCH_ROWS, 16 * width, settings.counts[-1] * for_each)
        self.sample = Sample.draw(self.data, self.sample_size, rng)

    @cached_property
    def _builder(self) -> ModelBuilder:
        builder = ModelBuilder(self.settings, self.data, self.sample)
        check_domains(builder.model(1, next(iter(self.structures))).family, self.data)
        return builder

    def _build(self, key: Key) -> MixtureEM:
        return self._builder.model(*key)


@dataclass(frozen=True)
class Fit:
    """What a selection gives."""

    problem: Problem
    model: Any
    chosen: Candidate
    """Its log-likelihood, criteria and structure."""
    run: Run
    """Its parameters, effective counts, trace and reason for stopping."""
    candidates: list[Candidate]
    warnings: list[str]
    """All but a failure to converge, which `run.result` tells."""
    agreement: tuple[int, ...] = ()
    """How many of the search's starts ended at the best optimum, and of how many, if several."""
    searched_counts: Sequence[int] = ()
    """The numbers of components that each had the full search in the chosen structure, if asked."""

    @property
    def floored(self) -> MixtureEM:
        """The model to give `finish` for a refit."""
        return self.problem.model(self.chosen.key)
