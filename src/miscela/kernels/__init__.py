"""Compiled passes over rows: arrays in, arrays out."""
