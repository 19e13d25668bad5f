"""What every fitted model shares: columns, a file form and a display."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from miscela.arrays import Array, Floats, Integers, Mask
from miscela.covariance import expand
from miscela.data.columns import Columns
from miscela.data.inputs import as_rows
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.export.rules import Rule, not_exported
from miscela.extras import needing
from miscela.families.family import FamilyType
from miscela.families.registry import default_family
from miscela.fields import Fields
from miscela.files import AnyPath, replacing
from miscela.kernels.mixing import Assignment
from miscela.layout import TextTable, table
from miscela.models import baseline, document, forms
from miscela.models.baseline import Baseline
from miscela.models.containers import as_table
from miscela.models.density import Density
from miscela.models.display import as_html, overview
from miscela.models.predictors import Observations, Predictors
from miscela.words import counted, group_label

if TYPE_CHECKING:
    import onnx

UNLIKE = 1e-4
"""The typicality below which a row fits no group."""


class Score(NamedTuple):
    """What a model measures of each row, as records and sentences call it."""

    total: str = "log_likelihood"
    mean: str = "mean_log_density"
    noun: str = "log density"
    objective: str = "Objective"
    sign: int = 1
    """-1 if lower is better."""


class FittedModel(ABC):
    """An immutable model that holds no training rows and matches a table's columns by name.

    Members with a leading underscore are for the whole package, but not for its users.
    """

    _kind: ClassVar[str]
    _noun: ClassVar[tuple[str, ...]] = ("group",)
    """What it calls a group, and the ending of the plural unless that is s."""
    _is_scored: ClassVar[bool] = True
    _has_memberships: ClassVar[bool] = True
    _places_empty_rows: ClassVar[bool] = False
    _names_since: ClassVar[int | None] = document.NAMES_SINCE_FORMAT
    """The format from which its file may have `group_names`, if it keeps its names there."""
    _score: ClassVar[Score] = Score()
    _schema: Columns
    _group_names: tuple[Any, ...] = ()
    """What the first groups are called."""
    _predictors = Predictors(Columns((), ()))
    """The other columns that it depends on."""
    _density: Density | None = None
    """The distribution of the rows, if the model has one."""
    _baseline: Baseline | None = None
    """What the fitted rows were like, if an analysis fitted it."""

    @property
    @abstractmethod
    def weights(self) -> Array: ...

    @abstractmethod
    def predict(self, X: Any) -> Array: ...

    @property
    def columns(self) -> list[str]:
        """The names of the columns: x0, x1, ... if the data had none."""
        return list(self._schema.names)

    @property
    def group_names(self) -> list[Any]:
        """What the first groups are called, by `rename` or by known labels. None is no name."""
        return list(self._group_names)

    def save(self, path: AnyPath) -> None:
        """Write the model as JSON for `miscela.load`. The file appears whole or not at all."""
        content = document.encode(self._document())
        with replacing(path) as draft:
            draft.write_bytes(content)

    def dumps(self) -> str:
        """The text that `save` writes, for `miscela.loads`."""
        return document.encode(self._document()).decode()

    def to_onnx(self) -> "onnx.ModelProto":
        """The model as an ONNX graph. It needs the package `onnx`.

        The input `X` is float64, with `columns` in order and NaN for a missing value. The outputs
        are `label`, as `predict` gives it, `probabilities` except for k-means, and for a mixture
        `log_density`.
        """
        with needing("onnx", "An export to ONNX"):
            from miscela.export.onnx import to_onnx
        return to_onnx(self._rule())

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "duckdb",
        *,
        outputs: str | Iterable[str] | Mapping[str, str] = "group",
    ) -> str:
        """A SELECT that adds `group` to a table's columns. It needs the package `sqlglot`.

        Parameters
        ----------
        table : a name such as "sales.customers", or its parts, without quotes.
        dialect : "duckdb", "postgres", "sqlite", "spark" or "bigquery".
        outputs : the columns to add, or a dict from each to the name that it is to have. `group` is
            what `predict` gives, or null. The others are `group_name`, `log_density`,
            `uncertainty` and `p_0`, `p_1`, ..., or for k-means `distance`.
        """
        with needing("sql", "An export to SQL"):
            from miscela.export.sql import to_sql
        return to_sql(self._rule(), self._group_names, table, dialect, outputs)

    def to_sklearn(self) -> Any:
        """A fitted estimator of scikit-learn's own, which predicts the same for complete rows.

        It is a pipeline if rows must first be scaled to length 1, or brought near the origin.
        """
        from miscela.export.sklearn import to_sklearn

        return to_sklearn(self._rule())

    def _named(self, names: Iterable[str | None]) -> Self:
        model = object.__new__(type(self))
        vars(model).update(vars(self), _group_names=tuple(names))
        return model

    def _with_known(self, groups: Integers, labels: Integers) -> Integers:
        """The groups of rows of which some have a known label, and the others -1."""
        return np.where(labels < 0, groups, labels)

    @property
    def _has_typicality(self) -> bool:
        return bool(self._density and self._density.offers("surprises"))

    def _typicality(self, rows: Rows) -> Floats:
        assert self._density
        return rows.map(self._density.typicality)

    def _rule(self) -> Rule:
        """How it assigns a row, for export."""
        raise not_exported(f"A model of the kind {self._kind!r}")

    def _refit_options(self) -> dict[str, Any]:
        """The options with which `miscela.fit` fits a model of this form."""
        raise InputError(
            f"--start takes clusters, a plain mixture or a k-means model, not a {self._kind!r} "
            "model. Fit the new rows without it, or assign them with `miscela predict`."
        )

    @property
    def _families(self) -> list[FamilyType]:
        """Each column's."""
        if self._density:
            return self._density.families
        return [default_family(names is not None) for names in self._schema.categories]

    def _evaluate(self, rows: Rows, with_memberships: bool) -> Assignment:
        """Each row's group, and its `_score` in the place of the log density."""
        assert self._density
        return rows.map(partial(self._density.assign, with_memberships))

    def _assess(self, rows: Observations) -> Assignment:
        """As `_evaluate`, with memberships, for rows that come with any predictors."""
        return self._evaluate(self._coded(rows.responses), with_memberships=True)

    def _coded(self, rows: Floats) -> Rows:
        """Rows that it takes as they are, with its categories as codes."""
        return MemoryRows(rows, columns=self._schema)

    def _outputs(self, assignment: Assignment, rows: Observations) -> dict[str, Array]:
        """The columns to write after each row's group."""
        k, shares = len(self.weights), enumerate(np.asarray(assignment.memberships).T)
        columns = {f"p_{group if group < k else 'noise'}": own for group, own in shares}
        columns["uncertainty"] = 1 - assignment.certainty
        return columns | {"log_density": assignment.log_density} if self._is_scored else columns

    def _as_modelled(self, rows: Floats) -> Floats:
        """The rows on the scale of `means`: at length one, for a model of directions."""
        return self._density.as_modelled(rows) if self._density else rows

    def _draw_table(
        self, n_rows: int, rng: np.random.Generator, n_before: int = 0
    ) -> tuple[Any, Integers]:
        """New rows as a Polars frame, to follow so many others, and their groups."""
        assert self._density
        codes, groups = self._density.draw(n_rows, rng)
        return as_table(codes, self._schema, self._families), groups

    def _draw_at(self, rows: Observations, rng: np.random.Generator) -> tuple[Any, Integers]:
        """As `_draw_table`, with one row at the predictors of each of these."""
        raise InputError("--at needs a model with --covariates, --given or --subject. Use -n.")

    @abstractmethod
    def _pictured(self) -> "tuple[Grouping, Sequence[str]]":
        """What plots draw, and the names of its groups."""

    @property
    def _version(self) -> int:
        if not self._density:
            return 1
        versions = (part.family.format_version for part in self._density.parts)
        own = forms.SINCE_FORMAT if self._density.forms else 1 + (self._density.counts is not None)
        return max(own, *versions)

    def _document(self) -> dict[str, Any]:
        """In the oldest format that can hold it."""
        versions, names, tail = [self._version], {}, {}
        if self._schema.missing:
            versions.append(document.READING_SINCE_FORMAT)
        if self._names_since and self._group_names:
            names["group_names"] = self.group_names
            has_nulls = None in self._group_names
            versions.append(document.NAMES_SINCE_FORMAT if has_nulls else self._names_since)
        if self._baseline:
            tail["baseline"] = self._baseline.encode()
            versions.append(baseline.SINCE_FORMAT)
        head = {"format": document.FORMAT, "format_version": max(versions), "kind": self._kind}
        return head | document.encode_columns(self._schema) | names | self._encode() | tail

    def _pickled(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Its document, and any attributes that the document cannot hold."""
        return self._document(), None

    @abstractmethod
    def _encode(self) -> dict[str, Any]:
        """The members of a model file that belong to this kind."""

    @classmethod
    @abstractmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self: ...

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _overview(self) -> TextTable: ...

    @property
    def _size(self) -> str:
        return (
            f"{counted(len(self.weights), *self._noun)} in {counted(len(self._schema), 'column')}"
        )

    def _rows(self, X: Any) -> Rows:
        return as_rows(X, columns=self._schema, one_column=len(self._schema) == 1)

    def __repr__(self) -> str:
        return f"{self._title()}\n{table(self._overview(), sys.maxsize)}"

    def _repr_html_(self) -> str:
        return as_html(self._title(), self._overview())


class Grouping(FittedModel):
    """A model whose groups each have a centre and a spread, which is what reports describe."""

    @property
    @abstractmethod
    def means(self) -> Array: ...

    def _overview(self) -> TextTable:
        labels = [group_label(group, self._group_names) for group in range(len(self.weights))]
        return overview(self.weights, self.means, self._schema, (self._noun[0], "weight"), labels)

    @property
    def _spreads(self) -> Floats:
        """(k, d) standard deviations. A model that has no density has its own."""
        assert self._density
        return np.sqrt(self._density.variances)

    @property
    def _noise_share(self) -> float:
        return self._density.noise.weight if self._density and self._density.noise else 0.0

    @property
    def _covariances(self) -> Floats:
        """(k, d, d)."""
        if self._density:
            return self._density.covariances
        return expand(self._spreads**2, len(self.weights))

    @property
    def _tables(self) -> dict[int, Floats]:
        """For each categorical column's position, (k, categories) probabilities."""
        return dict(self._density.column_attributes("probabilities")) if self._density else {}

    @property
    def _probabilities(self) -> dict[str, dict[str, Array]]:
        """`_tables` by the names of the columns and of their categories."""
        names, categories = self._schema.names, self._schema.categories
        return {
            names[at]: dict(zip(categories[at] or (), frozen(shares.T), strict=True))
            for at, shares in self._tables.items()
        }

    @abstractmethod
    def _marginal(self, kept: Sequence[int]) -> "Grouping":
        """What a picture of these columns shows, which need not be exact."""

    def _cutoffs(self) -> Floats | None:
        """Where the group changes, if there is just one column and it has an order."""
        return None

    @abstractmethod
    def _sentences(self, figures: Mapping[str, Any]) -> Iterator[str]:
        """What the model is and how well it fits, given its entry in the selection."""

    def _record(self) -> dict[str, Any]:
        """The members of an analysis's record that belong to this kind."""
        return {}

    def _are_unlike(self, rows: Rows) -> Mask:
        """Which rows fit none of the groups, as far as it can tell."""
        if self._has_typicality:
            return self._typicality(rows) < UNLIKE
        return np.zeros(len(self.predict(rows)), bool)

    def _among(self, earlier: Self, groups: Integers) -> Self:
        """As these groups of an earlier model, with its names, and its others at a share of 0."""
        raise NotImplementedError

    def _pictured(self) -> tuple[Self, Sequence[str]]:
        return self, self._group_names


def frozen(values: Array) -> NDArray[Any]:
    """A read-only copy. The originals stay writable, or every kernel would be compiled twice."""
    copy = np.array(values)
    copy.flags.writeable = False
    return copy
