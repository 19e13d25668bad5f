"""The optional packages, and how to install them."""

from collections.abc import Iterator
from contextlib import contextmanager

from miscela.errors import InputError

EXTRAS = {
    "dask": "dask[array,dataframe,distributed]>=2025.1",
    "delta": "deltalake>=1.4.2",
    "gpu": "array-api-compat>=1.12",
    "onnx": "onnx>=1.18",
    "spark": "pyspark[sql]>=4.0",
    "sql": "sqlglot>=30.10",
}
"""As in pyproject.toml. Advice names these, since miscela itself is not on PyPI."""


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around an import that needs an extra."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f'{purpose} needs a further package. Install it with: pip install "{EXTRAS[extra]}"'
        ) from error
