"""Fitted models: immutable, with no training rows, and one file for each kind."""

import miscela.models.loading  # noqa: F401 (it says how every kind is pickled)
