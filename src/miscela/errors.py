"""What miscela raises and warns."""


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause and a way forward."""


class FitWarning(UserWarning):
    """The fit finished, but something about it deserves a look."""
