"""Bringing back a model of any kind, from a file or a pickle."""

import copyreg
from typing import Any

from miscela.files import AnyPath
from miscela.models import document
from miscela.models.baseline import Baseline
from miscela.models.centres import Centres
from miscela.models.classifier import Classifier
from miscela.models.clusters import Clusters
from miscela.models.conditional import CovariateModel, GrowthModel, RegressionModel, TransitionModel
from miscela.models.mixture import MixtureModel
from miscela.models.model import FittedModel
from miscela.models.rules import Rules

_KINDS = (
    MixtureModel,
    Centres,
    Classifier,
    Clusters,
    Rules,
    CovariateModel,
    RegressionModel,
    GrowthModel,
    TransitionModel,
)


def load(path: AnyPath) -> Any:
    """Read the mixture, regressions, clusters, centres, rules or classifier that `save` wrote.

    The file is plain JSON, and nothing in it is run. One that is cut short, edited or from a
    newer format raises `InputError`.
    """
    if isinstance(path, dict):
        return _decode(path | {"checksum": None}, "The pickled model")
    return _decode(document.read(path), path)


def loads(text: str | bytes) -> Any:
    """As `load`, from the text that `dumps` gave."""
    return _decode(document.read_text(text), "The text")


def _decode(members: dict[str, Any], source: AnyPath) -> FittedModel:
    kinds = {kind._kind: kind for kind in _KINDS}
    with document.checked(members, source) as fields:
        kind = kinds[fields.choice("kind", kinds)]
        model = kind._decode(fields, columns := document.decode_columns(fields))
        if model._names_since and "group_names" in fields:
            model._group_names = document.decode_names(fields, len(model.weights))
        if "baseline" in fields:
            n_groups = len(model.weights)
            model._baseline = Baseline.decode(fields.record("baseline"), columns, n_groups)
    return model


def _reduce(model: FittedModel) -> tuple[Any, ...]:
    """A pickle holds the model's document, so that it names nothing that may be moved."""
    members, state = model._pickled()
    return load, (members,), state


load.__module__ = "miscela"
for _kind in _KINDS:
    copyreg.pickle(_kind, _reduce)
