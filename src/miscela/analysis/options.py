"""The options of an analysis, which are the same in Python and on the command line."""

import difflib
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from miscela.covariance.forms import is_factor
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.families.registry import FAMILIES
from miscela.files import AnyPath
from miscela.fitting.settings import CRITERIA
from miscela.models.centres import METRICS
from miscela.tables import ReadOptions

_MOST_COUNTS = 200
_LISTS = ("covariates", "given", "outcomes", "by")
_OPPOSITES = {"header": "--no-header", "day_first": "--month-first"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `miscela.fit`, where they are described."""

    CONDITIONS: ClassVar[tuple[str, ...]] = ("given", "covariates", "subject")

    method: str = "mixture"
    k: int | str | Iterable[int] = "auto"
    columns: str | Sequence[str] | None = None
    covariance: str | Sequence[str] = "auto"
    n_factors: int | str | Iterable[int] = "auto"
    family: str | Mapping[str, str] = "auto"
    metric: str = "auto"
    criterion: str = "bic"
    noise: bool = False
    weights: str | None = None
    labels: str | None = None
    covariates: str | Sequence[str] | None = None
    given: str | Sequence[str] | None = None
    subject: str | None = None
    outcomes: str | Sequence[str] | None = None
    start: Any = None
    by: str | Sequence[str] | None = None
    keep_typos: bool = False
    unusual: float | None = None
    holdout: float | None = None
    holdout_by: str | None = None
    day_first: bool | None = None
    intervals: bool = False
    lrt: bool = False
    seed: int = 0
    effort: str = "normal"
    time_limit: float | None = None
    n_jobs: int | None = None
    stream: bool = False
    scheduler: str | None = None
    checkpoint: AnyPath | None = None
    out: AnyPath | None = None
    save: AnyPath | None = None
    report: AnyPath | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    @staticmethod
    def of(keywords: Mapping[str, Any], function: str = "fit") -> "Options":
        """From flat keywords. None stands for an option's default."""
        known = list(dict(Options().items()))
        for name in keywords.keys() - known:
            nearest = difflib.get_close_matches(name, known, 1, 0.7)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(known)}."
            raise TypeError(f"miscela.{function} has no option {name!r}. {hint}")
        given = {
            name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            for name, value in keywords.items()
            if value is not None
        }
        reading = {f.name: given.pop(f.name) for f in fields(ReadOptions) if f.name in given}
        return Options(**given, reading=ReadOptions(**reading))

    def __post_init__(self) -> None:
        for name in ("k", "columns", "covariance", "n_factors", *_LISTS):
            value = getattr(self, name)
            if isinstance(value, Iterable) and not isinstance(value, str | range):
                object.__setattr__(self, name, list(value))
        for name in _LISTS:
            if getattr(self, name) in ([], ""):
                object.__setattr__(self, name, None)
        check_option("--criterion", self.criterion, CRITERIA)
        check_option("--metric", self.metric, ("auto", *METRICS))
        check_share("--holdout", self.holdout)
        check_share("--unusual", self.unusual)
        check_seed(self.seed)
        for name in ("weights", "labels", "holdout_by", "subject"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} must be the name of a column of the table.")
        for name in ("columns", "covariance", *_LISTS):
            if not isinstance(value := getattr(self, name), str | Sequence | None):
                raise InputError(f"{name} must be a name or a list, not {value!r}.")
        if self.holdout_by is not None and self.holdout is None:
            raise InputError("--holdout-by needs --holdout, such as --holdout 0.1.")
        if self.holdout is not None and self.scheduler is not None:
            raise InputError("--holdout cannot be combined with --scheduler. Use --stream.")
        if self.time_column is not None and self.stream:
            raise InputError(
                "--holdout-by a column needs the whole table in memory. Leave out --stream, or "
                "sort the file by time and leave out --holdout-by."
            )
        self.counts()
        self.families()
        if self.ranks() and not any(map(is_factor, self.covariances())):
            raise InputError("--n-factors needs --covariance factor.")

    @property
    def time_column(self) -> str | None:
        return None if self.holdout_by in ("order", "random") else self.holdout_by

    @property
    def is_conditional(self) -> bool:
        return any(getattr(self, name) is not None for name in self.CONDITIONS)

    @property
    def related_columns(self) -> list[str | Sequence[str]]:
        """Those that the groups depend on, are compared with or are fitted by, for each option."""
        options = (*self.CONDITIONS, "outcomes", "by")
        return [names for name in options if (names := getattr(self, name))]

    def counts(self) -> list[int] | None:
        """The numbers of groups to choose among, or None to leave them open."""
        return _numbers("-k", self.k)

    def ranks(self) -> list[int] | None:
        """The numbers of factors to choose among, or None to leave them open."""
        return _numbers("--n-factors", self.n_factors)

    def covariances(self) -> list[str]:
        names = self.covariance
        return [str(x).strip() for x in (names.split(",") if isinstance(names, str) else names)]

    def families(self) -> tuple[FamilyType | None, dict[str, FamilyType]]:
        """The family of columns in general, if any, and those that are given one of their own."""
        family = self.family
        if isinstance(family, Mapping):
            own = dict(family)
        else:
            pairs = (each.rpartition("=") for each in str(family).split(","))
            own = {column.strip(): name.strip().lower() for column, _, name in pairs}
        general = own.pop("", "auto")
        check_option("--family", general, ("auto", *FAMILIES))
        for name in own.values():
            check_option("--family", name, FAMILIES)
        return FAMILIES.get(general), {column: FAMILIES[name] for column, name in own.items()}

    def items(self) -> Iterator[tuple[str, Any]]:
        """As flat keywords."""
        for record in (self, self.reading):
            names = (each.name for each in fields(record) if each.name != "reading")
            yield from ((name, getattr(record, name)) for name in names)

    def in_use(self, verb: str) -> dict[str, str]:
        """What was asked for, as `check_combinations` takes it."""
        defaults = dict(Options().items())
        names = [name for name, value in self.items() if value != defaults[name]]
        flags = {name: f"--{name}" for name in (*names, f"criterion {self.criterion}")}
        return flags | {verb: verb, self.method: self.method}

    def command(self, source: Any, verb: str) -> str:
        """What repeats the analysis: a shell command for a file, and otherwise a Python call."""
        defaults = dict(Options().items())
        given = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in self.items()
            if value != defaults[name]
        }
        has_model = not isinstance(given.get("start", ""), str)
        if has_model or not isinstance(source, str | os.PathLike):
            shown = {
                n: "model" if n == "start" and has_model else repr(v) for n, v in given.items()
            }
            function = "fit" if verb == "kmeans" else verb
            return f"miscela.{function}(data{''.join(f', {n}={v}' for n, v in shown.items())})"
        given.pop("method", None)
        words = [word for name, value in given.items() for word in _words(name, value)]
        path = re.sub("^-(?=.)", "./-", os.fspath(source))
        return " ".join(map(_quoted, ["miscela", verb, path, *words]))


def _quoted(word: str) -> str:
    """For a shell. A character that a page cannot show is spelt out, which plain quotes cannot."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"


def _numbers(flag: str, k: Any) -> list[int] | None:
    if isinstance(k, str) and k.strip().lower() == "auto":
        return None
    spans: list[Any] = [k] if not isinstance(k, list) else k
    if isinstance(k, str):
        found = [re.fullmatch(r" *(\d{1,18}) *(?:- *(\d{1,18}) *)?", x) for x in k.split(",")]
        spans = [span and range(int(span[1]), int(span[2] or span[1]) + 1) for span in found]
    spans = [range(int(x), int(x) + 1) if isinstance(x, Integral) else x for x in spans]
    if not spans or not all(isinstance(x, range) and x and min(x[0], x[-1]) > 0 for x in spans):
        raise InputError(
            f"{flag} must be a whole number from 1, a range such as 2-6, or auto, not {k!r}."
        )
    if sum(map(len, spans)) > _MOST_COUNTS:
        raise InputError(
            f"{flag} can name at most {_MOST_COUNTS} numbers to choose among. Narrow the range, "
            f"or list a few, as in {flag} 50,100,200."
        )
    return sorted({count for span in spans for count in span})


def check_share(option: str, share: Any) -> None:
    if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
        raise InputError(f"{option} must be a number between 0 and 1, such as 0.1, not {share!r}.")


def check_seed(seed: Any) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"--seed must be a whole number from 0, not {seed!r}.")


def check_option(option: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")


def _words(name: str, value: Any) -> list[str]:
    flag = "-k" if name == "k" else "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return [flag if value else _OPPOSITES[name]]
    if name == "missing":
        return [f"{flag}={text}" for text in value]
    if isinstance(value, Mapping):
        value = [f"{column}={family}" for column, family in value.items()]
    is_many = isinstance(value, list | range)
    return [flag, ",".join(map(str, value)) if is_many else str(value)]
