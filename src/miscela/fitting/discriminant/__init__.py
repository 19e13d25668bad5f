"""Classifiers: a Gaussian, or a mixture, for each known class."""
