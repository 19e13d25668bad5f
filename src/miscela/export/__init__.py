"""Fitted models in forms that run without miscela.

A model states its rule in plain arrays (`rules`), and a module for each target writes that out.
"""
