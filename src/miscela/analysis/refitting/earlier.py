"""The model that a refit starts from, and the options that it settles."""

import os
from dataclasses import replace
from typing import Any

from miscela.analysis.applying import match_columns
from miscela.analysis.conditions import families_asked, named
from miscela.analysis.options import Options
from miscela.covariance.forms import structures_named
from miscela.errors import InputError
from miscela.models.loading import load
from miscela.models.model import FittedModel
from miscela.tables import TableStream

# For columns that were fitted apart, as censored ones are, and now may share a matrix.
_AXIS_ALIGNED = {"auto": "VVI", "V": "VVI", "E": "EEI"}


def with_settings_of_start(options: Options) -> Options:
    """The options with the model itself as `start`. They may repeat it, but not contradict it."""
    model = _model_of(options.start)
    k, settings = len(model.weights), model._refit_options()
    _check(k in (options.counts() or [k]), "-k", f"{k} groups")
    own = replace(options, start=model, k=k, **settings)
    if (options.verb == "cluster") != (own.verb == "cluster"):
        raise InputError(
            f"The model of --start was made by `miscela {own.verb}`. Refit it with that command."
        )
    if options.verb not in ("fit", own.verb):
        raise InputError("K-means cannot start from a mixture. Refit it with `miscela fit`.")
    _check(options.metric in ("auto", own.metric), "--metric", f"the {own.metric} metric")
    _check(own.noise or not options.noise, "--noise", "no noise component")
    if ranks := own.ranks() or []:
        _check(ranks[0] in (options.ranks() or ranks), "--n-factors", f"{ranks[0]} factors")
    if "covariance" not in settings:
        return own
    shape, n_columns = settings["covariance"], sum(x.has_covariance for x in model._families)
    if shape != "auto" and "auto" not in (names := options.covariances()):
        asked = [each for name in names for each in structures_named(name, n_columns, ranks)]
        has = structures_named(shape, n_columns, ranks)[0]
        _check(has in asked, "--covariance", f"the covariance {shape}")
    if shape == "auto" or n_columns < sum(x.name == "gaussian" for x in model._families):
        return replace(own, covariance=_AXIS_ALIGNED.get(shape, shape))
    return own


def _model_of(start: Any) -> FittedModel:
    """From a model, its file, or the analysis or estimator that has it."""
    model = load(start) if isinstance(start, str | os.PathLike) else start
    model = getattr(model, "model_", getattr(model, "model", model))
    if not isinstance(model, FittedModel):
        raise InputError(
            f"start must be a fitted model or its file, and this {type(start).__name__} is not one."
        )
    return model


def with_columns_of_start(file: TableStream, options: Options) -> tuple[TableStream, Options]:
    """The table's columns that stand for the model's, read as the model has them."""
    model: FittedModel = options.start
    dataset = match_columns(model, file, options)
    families = {name: x.name for name, x in zip(dataset.names, model._families, strict=True)}
    for name in named(dataset.file.head, options, "exclude"):
        _check(name not in families, "--exclude", f"the column {name!r}")
    general, own = families_asked(dataset.file.head, options)
    for name, asked in own.items():
        _check(name in families, "--family", f"no column {name!r}")
        _check(
            asked.name == families[name], "--family", f"the {families[name]} family for {name!r}"
        )
    if general:
        _check(general.name in families.values(), "--family", f"no {general.name} column")
    known = zip(families, model._families, model._schema.categories, strict=True)
    orders = {name: order for name, x, order in known if order and x.domain.is_ordered}
    options = replace(options, columns=dataset.names, family=families)
    return dataset.file.with_orders(orders), options


def _check(agrees: bool, flag: str, has: str) -> None:
    if not agrees:
        raise InputError(f"The model of --start has {has}, which a refit keeps. Leave out {flag}.")
