"""The values of `method=`. A new one is a file here and an entry in the table."""

from miscela.analysis.methods.conditional import ConditionalMethod
from miscela.analysis.methods.kmeans import KMeansMethod
from miscela.analysis.methods.method import Method
from miscela.analysis.methods.mixture import MixtureMethod
from miscela.analysis.options import Options, check_option

METHODS: dict[str, type[Method]] = {"mixture": MixtureMethod, "kmeans": KMeansMethod}


def method_for(options: Options) -> type[Method]:
    check_option("method", options.method, METHODS)
    return ConditionalMethod if options.is_conditional else METHODS[options.method]
