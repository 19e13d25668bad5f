"""Where the rows are, and where a pass over them runs."""
