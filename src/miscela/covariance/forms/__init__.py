"""The structures by name. A new form is a file here and a line in the table."""

from miscela.covariance.forms.diagonal import Diagonal
from miscela.covariance.forms.full import Full
from miscela.covariance.forms.tied import Tied
from miscela.covariance.structure import Structure
from miscela.diagnostics import worded
from miscela.errors import InputError

_TABLE = (
    Diagonal("EII", "spherical, equal volume"),
    Diagonal("VII", "spherical, varying volume"),
    Diagonal("EEI", "axis-aligned, equal volume and shape"),
    Diagonal("VEI", "axis-aligned, equal shape"),
    Diagonal("EVI", "axis-aligned, equal volume"),
    Diagonal("VVI", "axis-aligned, varying volume and shape"),
    Tied("EEE", "ellipsoidal, equal volume, shape and orientation"),
    Full("VEE", "ellipsoidal, equal shape and orientation"),
    Full("EVE", "ellipsoidal, equal volume and orientation"),
    Full("VVE", "ellipsoidal, equal orientation"),
    Full("EEV", "ellipsoidal, equal volume and shape"),
    Full("VEV", "ellipsoidal, equal shape"),
    Full("EVV", "ellipsoidal, equal volume"),
    Full("VVV", "ellipsoidal, varying volume, shape and orientation"),
)
STRUCTURES = {structure.name: structure for structure in _TABLE}
_ONE_COLUMN = {"E": Diagonal("E", "equal variance"), "V": Diagonal("V", "varying variance")}
_ALIASES = {"FULL": "VVV", "TIED": "EEE", "DIAG": "VVI", "SPHERICAL": "VII"}


def structure_named(name: str, n_columns: int) -> Structure:
    """Look up a name of mclust's or scikit-learn's. One column has only a volume: E or V."""
    letters = str(name).upper()
    letters = _ALIASES.get(letters, letters)
    if letters not in STRUCTURES and letters not in _ONE_COLUMN:
        template = (
            "Unknown {covariance_type} {name!r}. Use 'full', 'tied', 'diag', 'spherical', "
            "or one of {known} (E or V for one column)."
        )
        raise InputError(worded(template, name=name, known=", ".join(STRUCTURES)))
    if n_columns == 1:
        return _ONE_COLUMN[letters[0]]
    if letters in _ONE_COLUMN:
        template = (
            "{covariance_type} {name!r} is for one column, but there are {d}. "
            "Use {other!r}, or another name of three letters."
        )
        raise InputError(worded(template, name=name, d=n_columns, other=letters * 3))
    return STRUCTURES[letters]


def structure_within(structure: Structure, n_columns: int) -> Structure:
    """That of fewer columns. Only proportion between matrices, and being diagonal, survive."""
    lasts = structure.name in ("EII", "VII", "EEI", "VEI", "EEE", "VEE")
    name = structure.name if lasts else "VVI" if structure.is_diagonal else "VVV"
    return structure_named(name, n_columns)


def describe_structure(name: str) -> str:
    """A covariance structure's name, and what it means."""
    return f"{name}: {structure_named(name, len(name)).description}"
