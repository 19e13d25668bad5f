"""What is public is kept for good: public_names.txt lists it, and may only grow.

Run this file as a script to add new names to the list.
"""

import inspect
import json
import warnings
from pathlib import Path

import numpy as np
import typer

import miscela
from miscela.analysis.options import Options
from miscela.cli import app

PINNED = Path(__file__).parents[1] / "public_names.txt"


def arguments(name, function):
    """A line for each, so that an optional argument can be added but none changed."""
    parameters = inspect.signature(function).parameters.values()
    for place, parameter in enumerate(each for each in parameters if each.name != "self"):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        where = "*" if parameter.kind is parameter.KEYWORD_ONLY else place
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({where}: {parameter.name}{default})"


def is_ours(member):
    return (getattr(member, "__module__", None) or "").startswith("miscela")


def members(name, owner):
    for base in filter(is_ours, owner.__mro__):
        for key in filter(lambda key: key[0] != "_", [*vars(base), *inspect.get_annotations(base)]):
            yield f"{name}.{key}"
            if inspect.isfunction(member := getattr(owner, key, None)) and is_ours(member):
                yield from arguments(f"{name}.{key}", member)


def exported(module):
    for key in module.__all__:
        member, name = getattr(module, key), f"{module.__name__}.{key}"
        yield name
        if inspect.ismodule(member):
            yield from exported(member)
        elif inspect.isclass(member):
            yield from members(name, member)
            if hasattr(member, "get_params"):
                yield from arguments(name, member)
        else:
            yield from arguments(name, member)


def fitted():
    """What exists only after a fit: attributes, the members of models, and the keys of records."""
    classes = np.repeat([0, 1], 30)
    X = np.random.default_rng(0).normal(8.0 * classes[:, None], size=(60, 2))
    for estimator in (
        miscela.GaussianMixture(2),
        miscela.StudentMixture(2),
        miscela.Mixture(2),
        miscela.BayesianGaussianMixture(n_components=2),
        miscela.KMeans(2),
        miscela.Clustering(),
        miscela.DiscriminantAnalysis(),
    ):
        with warnings.catch_warnings(action="ignore", category=miscela.FitWarning):
            estimator.fit(X, classes)
        name = f"miscela.{type(estimator).__name__}"
        yield from (f"{name}.{key}" for key in vars(estimator) if key[0] != "_" and key[-1] == "_")
        yield from members(type(estimator.model_).__name__, type(estimator.model_))
        for row in getattr(estimator, "selection_", ()):
            yield from (f"{name}.selection_[{json.dumps(key)}]" for key in row)
    for method in ("mixture", "kmeans"):
        checks = {"intervals": True, "unusual": 0.2} if method == "mixture" else {}
        analysis = miscela.fit(X, k="1-2", method=method, holdout=0.2, **checks)
        yield from keys(f"{method} record", analysis.to_dict())
        yield from (f"{method} assign()[{json.dumps(name)}]" for name in analysis.assign().columns)
    found = miscela.cluster(X)
    yield from members("miscela.cluster()", type(found))
    yield from keys("cluster record", found.to_dict())
    yield from (f"cluster assign()[{json.dumps(name)}]" for name in found.assign().columns)
    evaluated = miscela.GaussianMixture(2).fit(X).model_.evaluate(X)
    yield from (f"MixtureModel.evaluate().{name}" for name in evaluated._fields)


def keys(name, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{name}[{json.dumps(key)}]"
            yield from keys(f"{name}[{json.dumps(key)}]", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from keys(f"{name}[]", inner)


def keywords_of_fit():
    return (f"miscela.fit(*: {name}={value!r})" for name, value in Options().items() if name != "k")


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            for spelling in [*parameter.opts, *parameter.secondary_opts]:
                yield f"$ miscela {name} {spelling}"


def public_names():
    return {*exported(miscela), *fitted(), *keywords_of_fit(), *commands()}


def pinned_names():
    return set(PINNED.read_text("utf-8").splitlines())


def test_the_public_names_are_those_pinned():
    names, pinned = public_names(), pinned_names()
    assert not pinned - names, "Programs rely on these, so they must stay."
    assert not names - pinned, "Make these private, or pin them for good."


if __name__ == "__main__":
    PINNED.write_text("\n".join(sorted(pinned_names() | public_names())) + "\n", "utf-8")
