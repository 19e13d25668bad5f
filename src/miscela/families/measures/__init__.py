"""Continuous columns that are independent within a component, and may be censored."""
