"""Find the groups in data."""
