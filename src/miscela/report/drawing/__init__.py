"""Pictures of a model and some rows, on axes that the caller provides."""
