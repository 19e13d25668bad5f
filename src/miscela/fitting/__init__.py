"""Starts, search and selection: from rows and settings to a fitted model."""
