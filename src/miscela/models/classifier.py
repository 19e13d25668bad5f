"""A generative classifier: a mixture whose groups belong to classes."""

import operator
from collections.abc import Callable
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.covariance import factorize
from miscela.covariance.fisher import Discriminants
from miscela.data.blocks import to_host
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.data.source import library_of
from miscela.errors import InputError
from miscela.export.rules import BayesRule, ClassLabels, python_values
from miscela.fields import Fields
from miscela.kernels.devices import namespace, to_device
from miscela.kernels.mixing import Assignment, Block
from miscela.layout import TextTable
from miscela.models.density import Density
from miscela.models.display import overview
from miscela.models.mixture import MixtureModel
from miscela.models.model import FittedModel, frozen
from miscela.words import counted

_LABEL_TYPES: dict[str, type] = {"text": str, "integer": int, "number": float, "boolean": bool}


class Classifier(FittedModel):
    """Bayes's rule over c classes, each of which has one or more groups of a mixture."""

    _kind, _noun, _names_since = "classifier", ("class", "es"), None
    _density: Density

    def __init__(self, mixture: MixtureModel, classes: Array, group_classes: Integers) -> None:
        self._mixture, self._schema, self._density = mixture, mixture._schema, mixture._density
        self._classes, self._group_classes = np.array(classes), np.array(group_classes)
        self._group_names = tuple(self._classes.tolist())
        self._starts = np.searchsorted(group_classes, np.arange(len(classes)))
        self._has_mixtures = len(classes) < len(group_classes)

    @property
    def classes(self) -> Array:
        """(c,) the labels."""
        return frozen(self._classes)

    @property
    def weights(self) -> Array:
        """(c,) the priors: the probability of each class before a row is seen."""
        return frozen(np.add.reduceat(self._mixture.weights, self._starts))

    @property
    def mixture(self) -> MixtureModel:
        """The distribution of rows of all classes, for `sample`, `impute` and the rest."""
        return self._mixture

    @property
    def group_classes(self) -> Array:
        """(k,) for each group of `mixture`, the position of its class in `classes`; rising."""
        return frozen(self._group_classes)

    @property
    def means(self) -> Array:
        """(c, d) the mean of each class."""
        return frozen(self._pool(self._mixture.means))

    @property
    def covariances(self) -> Array:
        """(c, d, d) the covariance of each class, with the spread between its groups."""
        offsets = self._mixture.means - self.means[self._group_classes]
        return frozen(
            self._pool(self._mixture.covariances + offsets[:, :, None] * offsets[:, None])
        )

    def predict(self, X: Any) -> Array:
        """(n,) the label of each row's likeliest class."""
        if library_of(X) == "pyspark":
            return self._ask(lambda block: self._classes[self._likeliest(block)], X)
        positions = self._ask(self._likeliest, X)
        if library_of(positions) == "dask":
            return positions.map_blocks(self._classes.take, dtype=self._classes.dtype)
        return self._classes[to_host(positions)]

    def predict_proba(self, X: Any) -> Array:
        """(n, c) posterior probabilities."""
        return self._ask(self._posteriors, X)

    def predict_log_proba(self, X: Any) -> Array:
        """(n, c) log posterior probabilities, which stay finite where those underflow."""
        return self._ask(self._log_posteriors, X)

    def log_joint(self, X: Any) -> Array:
        """(n, c) log(prior × density) of each class."""
        return self._ask(self._log_joint, X)

    def transform(self, X: Any) -> Array:
        """(n, min(c − 1, d)) along Fisher's axes, with expected values in the gaps."""
        return self._ask(self._project, X)

    def log_density(self, X: Any) -> Array:
        """(n,) log densities, whatever the class."""
        return self._ask(self._density.log_density, X)

    def typicality(self, X: Any) -> Array:
        """(n,) as `MixtureModel.typicality`: near 0 for a row that is like no class."""
        return self._ask(self._density.typicality, X)

    def _evaluate(self, rows: Rows, with_memberships: bool) -> Assignment:
        shares = self.predict_proba(rows)
        return Assignment(shares.argmax(1), self.log_density(rows), shares.max(1), shares)

    def _draw_table(
        self, n_rows: int, rng: np.random.Generator, n_before: int = 0
    ) -> tuple[Any, Integers]:
        rows, groups = super()._draw_table(n_rows, rng)
        return rows, self._group_classes[groups]

    def _rule(self) -> BayesRule:
        classes = ClassLabels(self._classes, self._group_classes)
        return self._mixture._rule()._replace(classes=classes)

    def _pictured(self) -> tuple[MixtureModel, list[str]]:
        return self._mixture, [str(name) for name in self._classes[self._group_classes]]

    def _pickled(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Labels may be of a type that no model file holds."""
        numbered = Classifier(self._mixture, np.arange(len(self._classes)), self._group_classes)
        return numbered._document(), {"_classes": self._classes, "_group_names": self._group_names}

    def _ask(self, question: Callable[[Block], Array], X: Any) -> Array:
        return self._rows(X).map(partial(_unlabelled, question))

    def _project(self, block: Block) -> Array:
        centre = to_device(self._discriminants.centre, block.rows)
        return (self._density.impute(block) - centre) @ to_device(self._axes, block.rows)

    @property
    def _is_linear(self) -> bool:
        """Whether nothing in the covariance varies between the classes."""
        return "V" not in str(self._mixture.covariance_type)

    @cached_property
    def _axes(self) -> Floats:
        return self._discriminants.axes()

    @cached_property
    def _discriminants(self) -> Discriminants:
        """Under the classes' mean covariance."""
        matrices = self._density.components.covariances.matrices
        if self._has_mixtures:
            matrices = self.covariances
        if len(matrices) > 1:
            matrices = np.tensordot(self.weights, matrices, 1)[None]
        return Discriminants(self.means, self.weights, factorize(matrices, 1).whiteners[0])

    def _likeliest(self, block: Block) -> Array:
        if not self._has_mixtures:
            return self._density.groups(block)
        return namespace(block.rows).argmax(self._posteriors(block), axis=1)

    def _posteriors(self, block: Block) -> Array:
        return self._by_class(operator.add, self._density.memberships(block))

    def _log_joint(self, block: Block) -> Array:
        joint = self._density.log_joint(block)
        return self._by_class(namespace(joint).logaddexp, joint)

    def _log_posteriors(self, block: Block) -> Array:
        xp, joint = namespace(block.rows), self._log_joint(block)
        joint = joint - xp.max(joint, axis=1, keepdims=True)
        return joint - xp.log(xp.sum(xp.exp(joint), axis=1, keepdims=True))

    def _by_class(self, combine: Callable[[Array, Array], Array], values: Array) -> Array:
        if not self._has_mixtures:
            return values
        spans = pairwise([*self._starts.tolist(), len(self._group_classes)])
        columns = [reduce(combine, (values[:, at] for at in range(*span))) for span in spans]
        return namespace(values).stack(columns, axis=1)

    def _pool(self, values: Floats) -> Floats:
        """Average over each class's groups; equally, if its prior is zero."""
        weights = self._mixture.weights + (self.weights == 0)[self._group_classes]
        weights /= np.add.reduceat(weights, self._starts)[self._group_classes]
        return np.add.reduceat((values.T * weights).T, self._starts)

    def _encode(self) -> dict[str, Any]:
        labels = python_values(self._classes)
        for name, kind in _LABEL_TYPES.items():
            if {*map(type, labels)} == {kind}:
                owners = self._group_classes.tolist()
                own = {"class_type": name, "classes": labels, "group_classes": owners}
                return own | self._mixture._encode()
        raise InputError(
            "Only labels that are all text, all numbers or all booleans can be saved, not "
            f"{labels[0]!r}. Convert them, and fit again."
        )

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        mixture = MixtureModel._decode(fields, columns)
        if mixture.noise_density is not None:
            raise fields.complaint("noise", "must be null in a classifier")
        kind = _LABEL_TYPES[fields.choice("class_type", _LABEL_TYPES)]
        # Some JSON tools write 1.0 as 1.
        labels = fields.distinct("classes", *([int, float] if kind is float else [kind]))
        owners = fields.numbers("group_classes", mixture.n_components)
        if (np.diff(owners) < 0).any() or set(owners) != set(range(len(labels))):
            raise fields.complaint("group_classes", "must rise from 0 through all the classes")
        classes = np.array(labels)
        if kind is float and classes.dtype.kind in "iuf":
            classes = classes.astype(np.float64)
        elif classes.tolist() != labels or (kind is int and classes.dtype.kind == "f"):
            classes = np.array(labels, object)  # NumPy would round or trim these
        return cls(mixture, classes, owners.astype(np.intp))

    def _title(self) -> str:
        groups = counted(len(self._group_classes), "group")
        return f"Classifier of {self._size} ({groups}, {self._mixture.covariance_type})"

    def _overview(self) -> TextTable:
        labels = self._classes.tolist()
        return overview(self.weights, self.means, self._schema, ("class", "prior"), labels)


def _unlabelled(question: Callable[[Block], Array], block: Block) -> Array:
    """Rows may carry their true classes, of which a prediction must know nothing."""
    xp = namespace(block.rows)
    # In single precision, a probability and its logarithm would disagree near 1.
    rows = xp.astype(block.rows, xp.float64, copy=False)
    return question(Block(rows, has_missing=block.has_missing))
