"""What miscela raises and warns."""

from collections.abc import Collection


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause and a way forward."""

    __module__ = "miscela"


class FitWarning(UserWarning):
    """The fit finished, but something about it deserves a look."""

    __module__ = "miscela"


class CollapseError(InputError):
    """An update has no finite answer, as when a covariance matrix becomes singular."""

    def __init__(self, message: str, component: int | None = None) -> None:
        super().__init__(message)
        self.component = component


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """The value of an argument or an option that must be one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value
