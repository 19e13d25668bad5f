"""The ways to find groups. A new one is a file here with a `METHOD`, and an entry in the table."""

from importlib import import_module

from miscela.analysis.methods.method import Method
from miscela.analysis.options import Options

_MODULES = {"fit": "mixture", "kmeans": "kmeans", "cluster": "clusters"}


def method_for(options: Options) -> Method:
    """Each is imported on first use, since SciPy's graphs take longer to load than a small fit."""
    module = "conditional" if options.is_conditional else _MODULES[options.verb]
    method: Method = import_module(f"{__name__}.{module}").METHOD
    return method
