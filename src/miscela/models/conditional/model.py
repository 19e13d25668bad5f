"""What all mixtures that depend on other columns share."""

from abc import abstractmethod
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.fields import Fields
from miscela.kernels import memberships
from miscela.kernels.mixing import Assignment, Block, Mixing
from miscela.models import document
from miscela.models.conditional.population import Population
from miscela.models.containers import as_table
from miscela.models.mixture import AnyMixture, generator_of
from miscela.models.model import frozen
from miscela.models.predictors import Observations, Predictors, are_whole, coded
from miscela.objectives.conditional.panel import log_shares
from miscela.trees import map_leaves
from miscela.words import listed, short

SINCE_FORMAT = 3


class Conditions(NamedTuple):
    """What a model depends on, and how its shares do."""

    predictors: Predictors
    logits: Floats | None
    """(k, q), in which the baseline's row is zero."""
    population: Population

    def encode(self) -> dict[str, Any]:
        own = {"share_coefficients": self.logits, "population": self.population.encode()}
        return self.predictors.encode() | own

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> Self:
        predictors, logits = Predictors.decode(fields), None
        if len({*columns.names, *predictors.names}) < len(columns) + len(predictors.names):
            raise fields.complaint("columns", "must differ from the predictors and the subject")
        if predictors.covariates or not fields.is_null("share_coefficients"):
            n_terms = len(predictors.terms(predictors.covariates))
            logits = fields.numbers("share_coefficients", n_components, n_terms)
        return cls(predictors, logits, Population.decode(fields.record("population"), predictors))


class ConditionalModel(AnyMixture):
    """A mixture of `columns`, given predictors, covariates or subjects.

    `X` is a table with named columns. It may lack all of `columns`, as new rows do that have no
    response yet. A row with a gap in a covariate gets the mean shares, and one with a gap in a
    `given` column says nothing of its group.
    """

    def __init__(self, columns: Columns, conditions: Conditions) -> None:
        self._schema, self._conditions = columns, conditions
        self._predictors = conditions.predictors

    @property
    def given(self) -> list[str]:
        """The columns on which the responses are regressed."""
        return list(self._predictors.given)

    @property
    def covariates(self) -> list[str]:
        """The columns on which the shares depend."""
        return list(self._predictors.covariates)

    @property
    def subject(self) -> str | None:
        """The column whose equal values mark rows that share a group."""
        return self._predictors.subject

    @property
    def share_coefficients(self) -> dict[str, Array]:
        """For each term of the covariates, the (k,) log odds of each group against the baseline."""
        if (logits := self._conditions.logits) is None:
            return {}
        return dict(zip(self._predictors.terms(self.covariates), frozen(logits.T), strict=True))

    def predict(self, X: Any) -> Array:
        """(n,) each row's likeliest group."""
        return self._assess(self._read(X)).groups

    def predict_proba(self, X: Any) -> Array:
        """(n, k) memberships, which are the same for all the rows of a subject."""
        return self._assess(self._read(X)).memberships

    def log_density(self, X: Any) -> Array:
        """(n,) log densities of the responses. A subject's is divided evenly among its rows."""
        return self._assess(self._read(X)).log_density

    def shares(self, X: Any) -> Array:
        """(n, k) the chance of each group from the covariates alone."""
        rows = self._read(X)
        return np.exp(self._log_shares(rows))[rows.units.of_rows]

    def sample(
        self, n: Any, seed: Any = None, *, table: bool = True, with_groups: bool = False
    ) -> Any:
        """Draw new rows: the model's columns, then its predictors and any subject.

        Parameters
        ----------
        n : a table of predictors, at whose rows to draw; or a number of rows, whose predictors
            are made up to resemble the fitted ones.
        seed : None, an integer or a NumPy generator.
        table : return a Polars data frame, and not an array.
        with_groups : also return the (n,) group of each row.
        """
        rng = generator_of(seed)
        if not np.isscalar(n):
            frame, groups = self._draw_at(self._read(n), rng)
        elif isinstance(n, Integral) and int(n) >= 0:
            frame, groups = self._draw_table(int(n), rng)
        else:
            raise InputError(f"n must be a whole number from 0, or a table, not {n!r}.")
        sample = frame if table else frame.to_numpy()
        return (sample, groups) if with_groups else sample

    @abstractmethod
    def _log_densities(self, responses: Floats, design: Floats) -> Floats:
        """(n, k)."""

    @abstractmethod
    def _draw(self, groups: Integers, design: Floats, rng: np.random.Generator) -> Floats:
        """(n, d)."""

    def _means_at(self, design: Floats) -> Floats:
        """(n, k, d) each group's expected responses."""
        return np.tile(self.means, (len(design), 1, 1))

    def _outputs(self, assignment: Assignment, rows: Observations) -> dict[str, Array]:
        scores = np.where(self._predictors.has_density(rows), assignment.log_density, np.nan)
        return super()._outputs(assignment._replace(log_density=scores), rows)

    def _read(self, X: Any) -> Observations:
        from miscela import frames
        from miscela.data.frames import Frame

        table = Frame.of(X if frames.is_frame(X) else np.atleast_2d(frames.as_array(X)))
        names = table.names or Columns.numbered(len(table.columns)).names
        table = table._replace(names=names)
        if {*self.columns} & {*names}:
            return self._predictors.read(table, coded(table, self._schema))
        return self._predictors.read(table, np.full((table.height, len(self._schema)), np.nan))

    def _log_shares(self, rows: Observations) -> Floats:
        """(m, k)."""
        with np.errstate(divide="ignore"):
            logs = np.tile(np.log(self.weights), (rows.units.size, 1))
        if (logits := self._conditions.logits) is not None:
            design = self._predictors.unit_design(rows)
            is_whole = are_whole(design)
            logs[is_whole] = log_shares(logits, design[is_whole])
        return logs

    def _of_rows(self, rows: Observations) -> Floats:
        """(n, k) log densities, which are 0 for a row that has none."""
        counts = self._predictors.has_density(rows)
        of_rows = np.zeros((len(counts), self.n_components))
        if counts.any():
            design = self._predictors.row_design(rows)
            of_rows[counts] = self._log_densities(rows.responses[counts], design[counts])
        return of_rows

    def _of_units(self, rows: Observations) -> Floats:
        """(m, k) log densities."""
        return rows.units.add_up(self._of_rows(rows))

    def _without_covariates(self) -> Self:
        model = self._named(self._group_names)
        model._conditions = self._conditions._replace(logits=None)
        return model

    def _assess(self, rows: Observations) -> Assignment:
        units, counts = rows.units, self._predictors.has_density(rows)
        joint = self._of_units(rows) + self._log_shares(rows)
        found = memberships.assign(joint, Mixing(np.zeros(self.n_components)), Block(joint), True)
        sizes = np.bincount(units.of_rows, counts).clip(1)[units.of_rows]
        own = map_leaves(lambda each: each[units.of_rows], found)
        return own._replace(log_density=np.where(counts, own.log_density / sizes, 0.0))

    def _draw_groups(self, rows: Observations, rng: np.random.Generator) -> Integers:
        below = np.exp(self._log_shares(rows)).cumsum(1)[:, :-1]
        return np.asarray((rng.random((len(below), 1)) >= below).sum(1)[rows.units.of_rows])

    def _simulate(self, rows: Observations, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """New responses and groups at these rows, with gaps only where `given` has any."""
        groups, design = self._draw_groups(rows, rng), self._predictors.row_design(rows)
        responses = self._draw(groups, np.nan_to_num(design), rng)
        responses[~are_whole(design)] = np.nan
        return responses, groups

    def _draw_table(
        self, n_rows: int, rng: np.random.Generator, n_before: int = 0
    ) -> tuple[Any, Integers]:
        rows = self._conditions.population.draw(self._predictors, n_rows, rng, n_before)
        return self._draw_at(rows, rng)

    def _draw_at(self, rows: Observations, rng: np.random.Generator) -> tuple[Any, Integers]:
        responses, groups = self._simulate(rows, rng)
        names = (*self._schema.names, *self._predictors.names)
        categories = (*self._schema.categories, *self._predictors.columns.categories)
        values: list[Array] = [responses, rows.predictors]
        if self.subject is not None:
            categories += (tuple(rows.units.names or ()),)
            values.append(rows.units.of_rows)
        table = as_table(np.column_stack(values), Columns(names, categories), self._families)
        dates = {x: own.dates(table[x].to_numpy()) for x, own in self._predictors.calendars}
        return table.with_columns(**dates), groups

    @property
    def _version(self) -> int:
        is_new = self._predictors.newer_members or self._predictors.columns.missing
        return max(document.READING_SINCE_FORMAT if is_new else SINCE_FORMAT, super()._version)

    def _record(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("families", "given", "covariates", "subject")
        }

    def _form(self) -> Iterator[str]:
        """Those on the conditions, which follow a subclass's own."""
        if self.covariates and self.n_components > 1:
            yield f"The shares follow a multinomial logit in {listed(map(short, self.covariates))}."
        for name, calendar in self._predictors.calendars:
            yield f"The dates in {short(name)} count as days since {calendar.origin}."
        if self.subject is not None:
            yield f"Rows with the same {short(self.subject)} share one group."

    def _with_conditions(self, title: str) -> str:
        if self.covariates:
            title += f"; shares by {listed(map(short, self.covariates))}"
        return f"{title}; one group for each {short(self.subject)}" if self.subject else title
