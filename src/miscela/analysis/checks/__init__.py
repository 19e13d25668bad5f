"""What a reader should be told about a finished fit, and about the data behind it."""
