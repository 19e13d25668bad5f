"""Fitted models in forms that run without miscela.

A model states its rule in plain arrays (`rules`), and a module for each target writes that out.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from miscela.errors import InputError


@contextmanager
def needing(package: str, extra: str) -> Iterator[None]:
    """Around the import of a writer whose library is optional."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This export needs {package}. Install it with: pip install 'miscela[{extra}]'"
        ) from error
