"""Reading a model file of any kind."""

from functools import partial
from typing import Any

from miscela.distributions import document
from miscela.distributions.centres import Centres
from miscela.distributions.classifier import Classifier
from miscela.distributions.mixture import MixtureModel
from miscela.distributions.model import Model
from miscela.files import AnyPath

_KINDS: tuple[type[Model], ...] = (MixtureModel, Centres, Classifier)


def load(path: AnyPath) -> Any:
    """Read the mixture, k-means model or classifier that `save` wrote.

    The file is plain JSON, and nothing in it is run. One that is cut short, edited or from a
    newer format raises `InputError`.
    """
    return document.read(path, {kind._kind: partial(_decode, kind) for kind in _KINDS})


def _decode(kind: type[Model], fields: document.Fields) -> Model:
    return kind._decode(fields, document.decode_columns(fields))
