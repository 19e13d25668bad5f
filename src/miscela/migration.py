"""Opening the pickles of release 0.1, which name private modules and classes that are gone.

Each of those classes gets a stand-in that keeps what it is given. A model's stand-in then writes
the model's document and loads that, and an estimator's state is put into today's plain form.
"""

from abc import ABC
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_RETIRED = (
    "miscela.distributions",
    "miscela.covariance.structures",
    "miscela.families.prior",
    "miscela.fitting.criteria",
    "miscela.fitting.mixture",
    "miscela.fitting.online",
    "miscela.fitting.runs",
    "miscela.kernels.shapes",
)
# Modules that still exist, with the names that they have lost. A retired module always comes first.
_LOST = {
    "covariance.forms": ["Covariances"],
    "families.family": ["Flaw"],
    "families.poisson": ["Tallies"],
    "kernels.nearest": ["Tally"],
    "models.mixture": ["MixtureEM", "MixtureParams", "MixtureStats"],
}


class _StandIn(tuple[Any, ...]):
    """Holds a named tuple's or a constructor's arguments, and an object's attributes."""

    def __new__(cls, *arguments: Any) -> Any:
        made = super().__new__(cls, arguments)
        return _centres(*made) if cls.__name__ == "Centres" else made


class _OldModel(ABC):  # noqa: B024 (to change class, it needs the same base)
    """Turns into the model that it was stored as."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        from miscela.models.classifier import Classifier

        if "_mixture" in state:
            model = Classifier(state["_mixture"], state["_classes"], state["_group_classes"])
        else:
            model = _mixture(state["_density"], state["_schema"], state.get("_group_names"))
        self.__class__, self.__dict__ = type(model), vars(model)  # type: ignore[assignment]


def _stand_in(name: str) -> type:
    if name.startswith("_") or name.islower():
        raise AttributeError(name)
    return type(name, (_OldModel if name in ("MixtureModel", "Classifier") else _StandIn,), {})


class RetiredModules:
    """An import hook, asked only for what no other has found."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_retired = any(f"{name}.".startswith(f"{each}.") for each in _RETIRED)
        return ModuleSpec(name, self, is_package=True) if is_retired else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        for home, names in _LOST.items():
            vars(import_module(f"miscela.{home}")).update(
                zip(names, map(_stand_in, names), strict=True)
            )

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _stand_in


def _centres(*arguments: Any) -> Any:
    from miscela.models.centres import Centres

    return Centres(*arguments)


def _mixture(density: Any, columns: Any, names: Any) -> Any:
    from miscela.covariance import structure_named
    from miscela.models.document import FORMAT, encode_columns
    from miscela.models.loading import load

    weights, parts, noise = density
    document = {"format": FORMAT, "format_version": 1, "kind": "mixture", "weights": weights}
    document |= encode_columns(columns) | ({"group_names": names} if names else {})
    document |= {"noise": noise and {"weight": noise[0], "widths": noise[1]}, "parts": []}
    for positions, stored in parts:
        family = type(stored).__name__.removesuffix("Law").lower()
        if isinstance(stored[0], _StandIn):
            old, means, matrices, dofs = stored
            members = structure_named(old.name, len(positions)).encode(matrices)
            members |= {"covariance_type": old.name, "means": means}
            members |= {} if dofs is None else {"dofs": dofs}
        else:
            members = {"rates" if len(stored) == 2 else "probabilities": stored[0]}
        document["parts"].append(
            {"family": family, "columns": columns.select(positions).names} | members
        )
    return load(document)  # type: ignore[arg-type]


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes as they are stored today."""
    if "_columns" not in state:
        return state
    texts = (row["status"] for row in state.get("selection_", ()) if "n_components" in row)
    state = state | {"_statuses": {text: text.split(":")[0] for text in texts}}
    del state["_columns"]
    if "_tally" in state:
        state["_totals"] = tuple(state.pop("_tally"))
    if "_online" in state:
        state["_online"] = _stepwise(vars(state["_online"]))
    return state


def _stepwise(old: dict[str, Any]) -> dict[str, Any]:
    from miscela.trees import leaves

    fit, settings = vars(old["fit"]), _arguments(old["settings"])
    settings["start"] = settings["start"] and tuple(settings["start"])
    if (dof := settings.pop("dof")) is not None:
        settings |= {"dof": dof, "families": "student"}
    floored, current = (_arguments(em) for em in (fit["guarded"], old["model"]))
    floored["family"], options = _options(floored["family"]), _options(current["family"])
    return {
        **{name: old[name] for name in ("weight", "n_rows", "n_searched")},
        "settings": settings,
        "structure": fit["chosen"].structure.name,
        "floored": floored,
        "is_floored": any(each.get("floored") or each.get("pseudo_count") for each in options),
        "params": leaves(old["params"]),
        "stats": leaves(old["stats"]),
        "early_rows": old["early_rows"] and tuple(old["early_rows"]),
    }


def _options(family: Any) -> list[dict[str, Any]]:
    if hasattr(family, "parts"):
        return [each for part in family.parts for each in _options(part.family)]
    options = {n.replace("guarded", "floored"): x for n, x in _arguments(family).items()}
    options.pop("descriptions", None)
    if options.get("prior") is not None:
        options["prior"] = tuple(vars(options["prior"]).values())
    return [options | {"dof": "estimate"} if options.get("dof", 1) is None else options]


def _arguments(record: Any) -> dict[str, Any]:
    """A dataclass's fields, without what it had cached."""
    cached = "counts", "structure_names", "held"
    return {n: value for n, value in vars(record).items() if n[0] != "_" and n not in cached}
