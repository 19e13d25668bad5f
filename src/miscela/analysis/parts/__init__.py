"""`by=`: one analysis for each value of a column."""
