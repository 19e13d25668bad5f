"""The model that a refit starts from, and the options that it settles."""

import os
from dataclasses import replace
from typing import Any

from miscela.analysis.applying import match_columns
from miscela.analysis.options import Options
from miscela.covariance.forms import structures_named
from miscela.errors import InputError
from miscela.models.centres import Centres
from miscela.models.loading import load
from miscela.models.mixture import MixtureModel
from miscela.models.model import FittedModel, Grouping
from miscela.tables import TableStream

# For columns that were fitted apart, as censored ones are, and now may share a matrix.
_AXIS_ALIGNED = {None: "VVI", "V": "VVI", "E": "EEI"}


def load_start(start: Any) -> Grouping:
    """From a model, its file, or the analysis or estimator that has it."""
    model = load(start) if isinstance(start, str | os.PathLike) else start
    model = getattr(model, "model_", getattr(model, "model", model))
    if not isinstance(model, FittedModel):
        raise InputError(
            f"start must be a fitted model or its file, and this {type(start).__name__} is not one."
        )
    if not isinstance(model, MixtureModel | Centres):
        raise InputError(
            f"--start takes a plain mixture or a k-means model, not a {model._kind!r} model. "
            "Fit the new rows without it, or assign them with `miscela predict`."
        )
    return model


def with_settings_of(model: Grouping, options: Options) -> Options:
    """An option may repeat what the model settles, but not contradict it."""
    k = len(model.weights)
    _check(k in (options.counts() or [k]), "-k", f"{k} groups")
    if isinstance(model, Centres):
        _check(options.metric in ("auto", model.metric), "--metric", f"the {model.metric} metric")
        return replace(options, k=k, method="kmeans", metric=model.metric)
    assert isinstance(model, MixtureModel)
    if options.method != "mixture":
        raise InputError("K-means cannot start from a mixture. Refit it with `miscela fit`.")
    noise, shape = model.noise_density is not None, model.covariance_type
    _check(noise or not options.noise, "--noise", "no noise component")
    n_factors: int | str = "auto"
    if (loadings := model.loadings) is not None:
        n_factors = q = loadings.shape[2]
        _check(q in (options.ranks() or [q]), "--n-factors", f"{q} factors")
    n_columns = sum(family.has_covariance for family in model._families)
    if shape and "auto" not in (names := options.covariances()):
        ranks = [n_factors] if isinstance(n_factors, int) else []
        asked = [each for name in names for each in structures_named(name, n_columns, ranks)]
        own = structures_named(shape, n_columns, ranks)[0]
        _check(own in asked, "--covariance", f"the covariance {shape}")
    if shape is None or n_columns < [*model.families.values()].count("gaussian"):
        shape = _AXIS_ALIGNED.get(shape, shape)
    return replace(options, k=k, covariance=str(shape), n_factors=n_factors, noise=noise)


def with_columns_of(
    model: Grouping, file: TableStream, options: Options
) -> tuple[TableStream, Options]:
    """The table's columns that stand for the model's, read as the model has them."""
    stream = match_columns(model, file, options).stream
    families = dict(zip(stream.names, model._families, strict=True))
    options = replace(options, columns=stream.names)
    if isinstance(model, Centres):
        return stream.file, options
    general, own = options.families()
    for name, asked in zip(stream.file.head.find(own), own.values(), strict=True):
        _check(name in families, "--family", f"no column {name!r}")
        has = families[name].name
        _check(asked.name == has, "--family", f"the {has} family for {name!r}")
    if general:
        is_used = any(family.name == general.name for family in families.values())
        _check(is_used, "--family", f"no {general.name} column")
    known = zip(families.items(), model._schema.categories, strict=True)
    orders = {name: order for (name, x), order in known if order and x.domain.is_ordered}
    options = replace(options, family={name: family.name for name, family in families.items()})
    return stream.file.with_orders(orders), options


def _check(agrees: bool, flag: str, has: str) -> None:
    if not agrees:
        raise InputError(f"The model of --start has {has}, which a refit keeps. Leave out {flag}.")
