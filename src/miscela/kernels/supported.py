"""Importing this refuses a release of Numba that the kernels are not known to compile with.

The compiler and the cache extend Numba's private classes, which any release may change.
"""

import numba

FIRST, LAST = 65, 68  # minor versions, as in pyproject.toml

if not (0, FIRST) <= tuple(map(int, numba.__version__.split(".")[:2])) <= (0, LAST):
    raise ImportError(
        f"miscela works with Numba 0.{FIRST} to 0.{LAST}, but {numba.__version__} is installed. "
        f"Upgrade miscela, or run: pip install 'numba==0.{LAST}.*'",
        name=__name__,
    )
