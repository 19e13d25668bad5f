"""`start=`: a fit to new rows that keeps the numbers and names of an earlier model's groups."""
