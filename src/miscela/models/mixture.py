"""A fitted mixture, as a probability distribution."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from miscela.arrays import Array, Floats, Integers
from miscela.covariance.forms import describe_structure
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.export.rules import BayesRule
from miscela.families.product import ProductFamily, parts_of
from miscela.fields import Fields
from miscela.kernels.mixing import Assignment
from miscela.models import containers, line
from miscela.models.density import Density, Noise
from miscela.models.forms import Forms
from miscela.models.model import Grouping, frozen
from miscela.objectives.mixture import MixtureEM, MixtureParams
from miscela.words import counted, listed, short

_RECORDED = ("families", "probabilities", "dofs", "noise_weight")
_RECORDED_IF_ANY = ("loadings", "noise_variances", "directions", "concentrations")
_MOST_SPELT_OUT = 6  # columns and groups whose parameters fit in a summary


class AnyMixture(Grouping):
    """What all mixtures share, whether or not they depend on other columns."""

    @property
    def n_components(self) -> int:
        """The number of groups, not counting noise."""
        return len(self.weights)

    @property
    def families(self) -> dict[str, str]:
        """The name of each column's family."""
        return {name: each.name for name, each in zip(self.columns, self._families, strict=True)}

    @abstractmethod
    def _form(self) -> Iterator[str]:
        """Sentences on what the model is."""

    def _sentences(self, figures: Mapping[str, Any]) -> Iterator[str]:
        yield from self._form()
        yield (
            f"Log-likelihood {figures['log_likelihood']:,.1f} with "
            f"{counted(figures['n_parameters'], 'parameter')}; BIC {figures['bic']:,.1f}"
            f"{', whose n is the number of subjects' * bool(self._predictors.unit)}."
        )


class MixtureModel(AnyMixture):
    """A mixture of k groups over d columns: what a fit gives, and `miscela.load` reads.

    `X` may be anything that a fit takes, or a vector for a model of one column. NaN is a missing
    value, and text such as "<0.5" is a censored one.
    The noise component is a constant density with no stored location, so `sample`,
    `impute`, `typicality`, `cdf` and `quantile` ignore it.
    """

    _kind, _names_since = "mixture", 1
    _density: Density

    def __init__(
        self, em: MixtureEM, params: MixtureParams, columns: Columns, counts: Floats | None = None
    ) -> None:
        each = params.components if isinstance(em.family, ProductFamily) else [params.components]
        parts, noise = parts_of(em.family, len(columns)), None
        if em.noisy:
            log_widths = em.mixing(params).log_ranges
            if log_widths is None:
                log_widths = np.full(len(columns), -math.log(em.noise_density) / len(columns))
            noise = Noise(float(params.noise_weight), np.exp(log_widths))
        self._density = Density(params.weights, zip(parts, each, strict=True), columns, noise)
        self._schema = columns.with_censored()
        if counts is not None and counts.any() and any(x.needs_counts(counts) for x, _ in parts):
            self._density.counts = np.array(counts, np.float64)

    @classmethod
    def _of(cls, density: Density, group_names: Iterable[str] = ()) -> Self:
        model = cls.__new__(cls)
        model._density, model._schema = density, density.columns.with_censored()
        model._group_names = tuple(group_names)
        return model

    def _in_forms(self, forms: Forms, columns: Columns) -> Self:
        """From a model of latent rows, whose further columns say which cells are at the heaps."""
        if not forms:
            return self
        tables, own = self._tables, self._density.marginal(np.arange(len(columns)))
        chances = {at: tables[len(columns) + flag][:, 1] for flag, at in enumerate(forms.heaped)}
        forms = Forms(forms.columns, chances)
        return self._of(Density(own.weights, own.factors, columns, None, own.counts, forms))

    @property
    def weights(self) -> Array:
        """(k,) shares of the rows, which sum to 1 together with `noise_weight`."""
        return frozen(self._density.weights)

    @property
    def means(self) -> Array:
        """(k, d) means. A categorical column has the position of its likeliest category."""
        return frozen(self._density.means)

    @property
    def covariances(self) -> Array:
        """(k, d, d) covariances: scale matrices for Student's t, and NaN among categories."""
        return frozen(self._density.covariances)

    @property
    def covariance_type(self) -> str | None:
        """The structure, such as "VVV", or "factor"; None if no column is continuous."""
        return self._density.attribute("covariance_type")  # type: ignore[no-any-return]

    @property
    def dofs(self) -> Array | None:
        """(k,) degrees of freedom of Student's t; None for other families."""
        return self._attribute("dofs")

    @property
    def loadings(self) -> Array | None:
        """(k, d, q) Λ of the continuous columns, the strongest first; None without factors."""
        return self._attribute("loadings")

    @property
    def noise_variances(self) -> Array | None:
        """(k, d) the diagonal of Ψ in Σ = ΛΛᵀ + Ψ; None without factors."""
        return self._attribute("noise_variances")

    @property
    def directions(self) -> Array | None:
        """(k, d) mean directions of the von Mises-Fisher columns, of length 1; or None."""
        return self._attribute("directions")

    @property
    def concentrations(self) -> Array | None:
        """(k,) κ of von Mises-Fisher; None for other families."""
        return self._attribute("concentrations")

    @property
    def probabilities(self) -> dict[str, dict[str, Array]]:
        """For each categorical column, and each of its categories, the (k,) probabilities."""
        return self._probabilities

    @property
    def rates(self) -> dict[str, Array]:
        """For each Poisson column, the (k,) rates."""
        return {
            self._schema.names[at]: frozen(rates)
            for at, rates in self._density.column_attributes("rates")
        }

    @property
    def parameters(self) -> dict[str, dict[str, Array]]:
        """For each column whose family has parameters of its own, their (k,) values by name.

        They are `meanlog` and `sdlog`; a gamma's `shape` and `scale`; a count's `mean`, `size` and
        `zero_probability`; and an ordinal column's `slope`.
        """
        return {
            self._schema.names[at]: {name: frozen(values) for name, values in own.items()}
            for at, own in self._density.parameters.items()
        }

    @property
    def forms(self) -> dict[str, dict[str, Any]]:
        """For each column that has skew, a floor, a ceiling or heaps, how that is allowed for."""
        return self._density.forms.encode(self._schema)

    @property
    def noise_weight(self) -> float:
        """The share of rows that are noise: 0 without a noise component."""
        return self._noise_share

    @property
    def noise_density(self) -> float | None:
        """The constant density of the noise component, or None without one."""
        return math.exp(self._density.noise.log_density) if self._density.noise else None

    def predict(self, X: Any) -> Array:
        """(n,) each row's likeliest group, or -1 for noise."""
        return self._rows(X).map(self._density.groups)

    def predict_proba(self, X: Any) -> Array:
        """(n, k) memberships, with one more column, the last, if there is noise."""
        return self._rows(X).map(self._density.memberships)

    def log_density(self, X: Any) -> Array:
        """(n,) log densities of the cells that each row has."""
        return self._rows(X).map(self._density.log_density)

    def log_joint(self, X: Any) -> Array:
        """(n, k) log(weight × density) of each group."""
        return self._rows(X).map(self._density.log_joint)

    def evaluate(self, X: Any, with_memberships: bool = False) -> Assignment:
        """`groups`, `log_density`, `certainty` and optionally `memberships`, from one pass."""
        return self._evaluate(self._rows(X), with_memberships)

    def typicality(self, X: Any) -> Array:
        """(n,) the probability that a row of the likeliest group lies at least this far out.

        A row far from all groups can have a membership near 1, but its typicality is near 0.
        Distance is Mahalanobis's over the observed cells; a count or a category is as far out as
        it is improbable. Of rows from a group, at most a share α fall below α: where groups
        have few rows for their columns, the error in their estimates is allowed for. A row with no
        value gets NaN.
        """
        return self._rows(X).map(self._density.typicality)

    def impute(self, X: Any) -> Any:
        """A copy of `X` with the conditional mean, or the likeliest category, in each gap."""
        exact = replace(self._schema, takes_censored=False)
        return containers.fill_missing(X, exact, self._density.impute)

    def sample(
        self, n: int, seed: Any = None, *, table: bool = False, with_groups: bool = False
    ) -> Any:
        """Draw `n` independent rows.

        Parameters
        ----------
        seed : None, an integer or a NumPy generator.
        table : return a Polars data frame. Otherwise the rows are an array of shape (n, d),
            which holds objects if there are categories of text.
        with_groups : also return the (n,) group of each row.
        """
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"n must be a whole number from 0, not {n!r}.")
        if table or self._schema.has_categories:
            frame, groups = self._draw_table(n, generator_of(seed))
            sample = frame if table else frame.to_numpy(order="c", writable=True)
        else:
            sample, groups = self._density.draw(n, generator_of(seed))
        return (sample, groups) if with_groups else sample

    def marginal(self, columns: str | int | Iterable[str | int]) -> Self:
        """The model of these columns alone, given by name or position, in this order."""
        kept = self._find([columns] if isinstance(columns, str | int | np.integer) else columns)
        if not len(kept):
            raise InputError("A marginal needs at least one column.")
        return self._of(self._density.marginal(kept), self._group_names)

    def condition(self, values: Mapping[Any, Any]) -> Self:
        """The model of the other columns, given `{column: value}`. Groups keep their numbers."""
        if not isinstance(values, Mapping):
            raise InputError("Give the known values as a dict: {column: value}.")
        if not len(given := self._find(values)):
            return self
        if not len(kept := np.setdiff1d(np.arange(len(self._schema)), given)):
            raise InputError("Every column is given, so none is left. Use predict_proba instead.")
        cells = containers.known_cells(list(values.values()), self._schema.select(given))
        return self._of(self._density.condition(kept, given, cells), self._group_names)

    def cdf(self, x: ArrayLike) -> Array:
        """P(X ≤ x) for a model of one column, in the shape of `x`."""
        density, points = self._line("cdf"), numbers(x, "x")
        return line.cdf(density, points.ravel()).reshape(points.shape)[()]

    def quantile(self, p: ArrayLike) -> Array:
        """The least x with cdf(x) ≥ p for a model of one column, in the shape of `p`."""
        density, levels = self._line("quantile"), numbers(p, "p")
        for level in levels[(levels < 0) | (levels > 1)]:
            raise InputError(f"p must lie between 0 and 1, not {level}.")
        return line.quantile(density, levels.ravel()).reshape(levels.shape)[()]

    def cutoffs(self) -> Floats:
        """All the points, rising, at which `predict` changes, for a model of one column.

        The wider of two groups wins both tails, so there may be a cut-off far from any data.
        For counts, a cut-off lies halfway between two whole numbers.
        """
        return line.cutoffs(self._line("cutoffs"))

    def _attribute(self, name: str) -> Array | None:
        return None if (value := self._density.attribute(name)) is None else frozen(value)

    def _line(self, wanted: str) -> Density:
        if len(self._schema) > 1:
            raise InputError(
                f"{wanted} needs a model of one column, and this has {len(self._schema)}. "
                f"Choose one first, as in model.marginal([{self._schema.names[0]!r}])."
            )
        return self._density

    def _find(self, keys: Iterable[Any]) -> Integers:
        positions = [self._schema.position(key) for key in keys]
        if len(set(positions)) < len(positions):
            raise InputError("The same column is named twice.")
        return np.array(positions, np.intp)

    def _marginal(self, kept: Sequence[int]) -> Self:
        return self._of(self._density.outline(np.array(kept)), self._group_names)

    def _refit_options(self) -> dict[str, Any]:
        return {
            "verb": "fit",
            "covariance": self.covariance_type or "auto",
            "n_factors": self._density.family.n_factors or "auto",
            "noise": self.noise_density is not None,
        }

    def _among(self, earlier: Self, groups: Integers) -> Self:
        return self._of(self._density.among(earlier._density, groups), earlier._group_names)

    def _cutoffs(self) -> Floats | None:
        return (
            self.cutoffs() if len(self._schema) == 1 and self._density.offers("crossings") else None
        )

    def _rule(self) -> BayesRule:
        rule = BayesRule.of(self._schema, self._density.mixing, self._density.factors)
        forms = self._density.forms
        return rule._replace(forms=forms.columns, heap_chances=forms.chances)

    def _record(self) -> dict[str, Any]:
        record = {name: getattr(self, name) for name in _RECORDED} | {"cutoffs": self._cutoffs()}
        own = {
            "n_factors": self._density.family.n_factors or None,
            **{name: getattr(self, name) for name in _RECORDED_IF_ANY},
            "parameters": self.parameters or None,
            "forms": self.forms or None,
        }
        return record | {name: value for name, value in own.items() if value is not None}

    def _form(self) -> Iterator[str]:
        k, name = self.n_components, self._density.attribute("label")
        families = listed(dict.fromkeys(family.title for family in self._families))
        shape = f" ({describe_structure(name)})" if name and k * len(self._schema) > 1 else ""
        noise = ", with uniform noise" if self.noise_density else ""
        article = "An" if families[0] in "aeiou" else "A"
        yield f"{article} {families} {'mixture' if k > 1 else 'distribution'}{shape}{noise}."
        yield from self._density.forms.sentences(self._schema)
        if len(parameters := self.parameters) <= _MOST_SPELT_OUT >= k:
            for column, own in parameters.items():
                yield f"In {short(column)}: {'; '.join(starmap(_spelt_out, own.items()))}."

    def _encode(self) -> dict[str, Any]:
        return self._density.encode()

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        return cls._of(Density.decode(fields, columns))

    def _title(self) -> str:
        noise, label = self._density.noise, self._density.attribute("label")
        notes = [family.name for family, _ in self._density.parts]
        notes += filter(None, [label, noise and f"{noise.weight:.1%} noise"])
        return f"Mixture of {self._size} ({', '.join(notes)})"


def _spelt_out(name: str, values: Floats) -> str:
    """Once, if the groups share it."""
    shown = values[:1] if np.ptp(values) == 0 else values
    figures = (f"{x:,.0f}" if 100 <= abs(x) < 1e9 else f"{x:z.3g}" for x in shown)
    return f"{name.replace('_', ' ')} {listed(figures)}"


def generator_of(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be None, from 0, or a generator, not {seed!r}.") from None


def numbers(values: Any, name: str) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or an array of numbers.") from None
