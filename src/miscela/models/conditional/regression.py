"""A fitted mixture of regressions."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fields import Fields
from miscela.kernels.mixing import Assignment, Block
from miscela.layout import TextTable
from miscela.models.conditional.model import ConditionalModel, Conditions
from miscela.models.display import overview
from miscela.models.model import frozen
from miscela.models.predictors import Observations
from miscela.objectives.conditional.links import LINKS, Link
from miscela.objectives.conditional.regression import RegressionFamily, Regressions
from miscela.words import counted, listed, short


class RegressionModel(ConditionalModel):
    """What `miscela.fit` gives with `given`: each group's regressions of `columns` on those."""

    _kind = "regression"

    def __init__(
        self,
        columns: Columns,
        links: Sequence[Link],
        weights: Floats,
        coefficients: Floats,
        variances: Floats,
        averages: Floats,
        conditions: Conditions,
    ) -> None:
        super().__init__(columns, conditions)
        self._family = RegressionFamily(tuple(links), coefficients.shape[2])
        self._components = Regressions(np.array(coefficients, order="C"), variances, variances)
        self._weights, self._averages = weights, averages
        self._terms = self._predictors.terms(self.given)

    @property
    def weights(self) -> Array:
        """(k,) mean shares: of the subjects, if there are any."""
        return frozen(self._weights)

    @property
    def means(self) -> Array:
        """(k, d) each group's mean response, or the position of its likelier category."""
        is_coded = [*map(bool, self._schema.categories)]
        return frozen(np.where(is_coded, self._averages.round(), self._averages))

    @property
    def coefficients(self) -> dict[str, dict[str, Array]]:
        """For each response, and each of its terms, the (k,) coefficients."""
        each = frozen(self._components.coefficients.transpose(1, 2, 0))
        return {
            name: dict(zip(self._terms, own, strict=True))
            for name, own in zip(self.columns, each, strict=True)
        }

    @property
    def residual_sd(self) -> dict[str, Array]:
        """For each linear response, the (k,) standard deviations about the regressions."""
        each = zip(self.columns, self._family.links, self._components.variances.T, strict=True)
        return {name: frozen(np.sqrt(own)) for name, link, own in each if link.has_variance}

    @property
    def common(self) -> list[str]:
        """Those of `given` whose coefficients are the same in every group."""
        return list(self._predictors.common)

    @property
    def random_effects(self) -> list[str]:
        """The terms whose coefficients vary from subject to subject."""
        return []

    @property
    def random_covariance(self) -> Array | None:
        """(q, q) of the random effects, or (d, q, q) for several responses. None without any."""
        return None

    def predict_response(self, X: Any, by_group: bool = False) -> Array:
        """(n, d) expected responses, or with `by_group` (n, k, d) those of each group.

        The groups are weighted by `predict_proba`, so a subject's known rows inform its new ones.
        A logistic response has the probability of its second category.
        """
        rows = self._read(X)
        return self._group_means(rows) if by_group else self._expected(rows, self._assess(rows))

    def _means_at(self, design: Floats) -> Floats:
        return self._family.means(self._components, design)

    def _group_means(self, rows: Observations) -> Floats:
        return self._means_at(self._predictors.row_design(rows))

    def _expected(self, rows: Observations, assignment: Assignment) -> Array:
        return np.einsum("nk,nkd->nd", np.asarray(assignment.memberships), self._group_means(rows))

    def _outputs(self, assignment: Assignment, rows: Observations) -> dict[str, Array]:
        each = zip(self.columns, self._expected(rows, assignment).T, strict=True)
        return super()._outputs(assignment, rows) | {f"fitted_{name}": own for name, own in each}

    def _log_densities(self, responses: Floats, design: Floats) -> Floats:
        for at, family in enumerate(self._families):
            values, domain = responses[:, at], family.domain
            for value in values[domain.outside(values)][:1]:
                raise InputError(
                    f"There is {value} in {self._schema.describe(at)}, but {family.title} "
                    f"{domain.plural} must be {domain.rule}."
                )
        block = Block(self._family.rows(responses, design), has_missing=True)
        with np.errstate(over="ignore"):
            return np.maximum(self._family.log_densities(self._components, block), -1e300)

    def _draw(self, groups: Integers, design: Floats, rng: np.random.Generator) -> Floats:
        return self._family.draw(self._components, groups, rng, design)

    @property
    def _families(self) -> list[FamilyType]:
        return [link.family for link in self._family.links]

    @property
    def _spreads(self) -> Floats:
        each = zip(self._family.links, self._averages.T, strict=True)
        slopes = np.column_stack([link.slope(own) for link, own in each])
        return np.sqrt(slopes * self._components.variances)

    @property
    def _tables(self) -> dict[int, Floats]:
        each = enumerate(zip(self._schema.categories, self._averages.T, strict=True))
        return {at: np.column_stack([1 - own, own]) for at, (levels, own) in each if levels}

    def _evaluate(self, rows: Rows, with_memberships: bool) -> NoReturn:
        self._pictured()

    def _marginal(self, kept: Sequence[int]) -> NoReturn:
        self._pictured()

    def _pictured(self) -> NoReturn:
        raise InputError(
            "The groups of a mixture of regressions are lines, and have no place in this plot. "
            "Use plots.regressions."
        )

    def _form(self) -> Iterator[str]:
        kinds = listed(dict.fromkeys(link.title for link in self._family.links))
        what = f"mixture of {kinds} regressions" if self.n_components > 1 else f"{kinds} regression"
        responses, given = (listed(map(short, names)) for names in (self.columns, self.given))
        yield f"A {what} of {responses} on {given}."
        if self.common:
            yield f"The groups share the coefficients of {listed(map(short, self.common))}."
        yield from super()._form()

    def _record(self) -> dict[str, Any]:
        names = "residual_sd", "common", "random_effects", "random_covariance"
        return super()._record() | {name: getattr(self, name) for name in names}

    def _encode(self) -> dict[str, Any]:
        coefficients, variances, _ = self._components
        regressions = [
            {"family": link.family.name, "coefficients": coefficients[:, at]}
            | ({"variances": variances[:, at]} if link.has_variance else {})
            | {"means": self._averages[:, at]}
            for at, link in enumerate(self._family.links)
        ]
        return {"weights": self._weights, "regressions": regressions} | self._conditions.encode()

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        weights = fields.shares("weights", None)
        k, records = len(weights), fields.records("regressions")
        conditions = Conditions.decode(fields, k, columns)
        n_terms = len(conditions.predictors.terms(conditions.predictors.given))
        if len(records) != len(columns):
            raise fields.complaint("regressions", "must have an entry for each column")
        links, parts = [], []
        for record, levels in zip(records, columns.categories, strict=True):
            links.append(link := LINKS[record.choice("family", LINKS)])
            if len(levels or ()) != 2 * link.family.domain.is_coded:
                raise record.complaint("family", "does not suit its column's categories")
            variances = record.positive("variances", k) if link.has_variance else np.ones(k)
            coefficients = record.numbers("coefficients", k, n_terms)
            parts.append((coefficients, variances, record.numbers("means", k)))
        coefficients, variances, means = (np.stack(each, 1) for each in zip(*parts, strict=True))
        return cls(columns, links, weights, coefficients, variances, means, conditions)

    def _title(self) -> str:
        regressions = counted(self.n_components, "regression")
        return self._with_conditions(
            f"Mixture of {regressions} of {listed(map(short, self.columns))}"
        )

    def _overview(self) -> TextTable:
        terms = self._terms
        if len(self._schema) > 1:
            terms = [f"{name}: {term}" for name in self.columns for term in terms]
        table = self._components.coefficients.reshape(self.n_components, -1)
        columns = Columns(tuple(terms), (None,) * len(terms))
        return overview(self.weights, table, columns, ("group", "weight"))
