"""What every fitted model shares: columns, a file form and a display."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from miscela.arrays import Array
from miscela.data.columns import Columns
from miscela.data.inputs import as_rows
from miscela.data.rows import Rows
from miscela.files import AnyPath
from miscela.models import document
from miscela.models.display import Overview


class FittedModel(ABC):
    """An immutable model that holds no training rows and matches a table's columns by name.

    Members with a leading underscore are for the whole package, but not for its users.
    """

    _kind: ClassVar[str]
    _schema: Columns

    @property
    def columns(self) -> list[str]:
        """The names of the columns: x0, x1, ... if the data had none."""
        return list(self._schema.names)

    def save(self, path: AnyPath) -> None:
        """Write the model as JSON for `miscela.load`. The file appears whole or not at all."""
        document.write(path, self._kind, document.encode_columns(self._schema) | self._encode())

    @abstractmethod
    def _encode(self) -> dict[str, Any]:
        """The members of a model file that belong to this kind."""

    @classmethod
    @abstractmethod
    def _decode(cls, fields: document.Fields, columns: Columns) -> Self: ...

    @abstractmethod
    def _overview(self) -> Overview: ...

    def _rows(self, X: Any) -> Rows:
        return as_rows(X, columns=self._schema, one_column=len(self._schema) == 1)

    def __repr__(self) -> str:
        return self._overview().text()

    def _repr_html_(self) -> str:
        return self._overview().html()


def frozen(values: Array) -> Array:
    """A read-only copy. The originals stay writable, or every kernel would be compiled twice."""
    copy = np.array(values)
    copy.flags.writeable = False
    return copy
