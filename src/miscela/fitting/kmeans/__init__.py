"""K-means: starts, the search for the best optimum, and the choice of k."""

from miscela.fitting.kmeans.fit import KMeansFit, fit_kmeans
from miscela.fitting.kmeans.search import partition, seed_centres
from miscela.fitting.kmeans.settings import KMeansSettings

__all__ = ["KMeansFit", "KMeansSettings", "fit_kmeans", "partition", "seed_centres"]
