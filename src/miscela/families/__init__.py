"""Kinds of mixture component."""
