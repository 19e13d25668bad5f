"""The values of `method=`. A new one is a file here and an entry in the table."""

from miscela.analysis.methods.kmeans import KMeansMethod
from miscela.analysis.methods.method import Method
from miscela.analysis.methods.mixture import MixtureMethod

METHODS: dict[str, type[Method]] = {"mixture": MixtureMethod, "kmeans": KMeansMethod}
