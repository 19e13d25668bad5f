"""Fitted models: immutable distributions that know their columns, and their JSON form."""
