"""Choosing how each column shows its Gaussian, and fitting behind those forms."""
