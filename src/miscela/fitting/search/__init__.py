"""Looking for the best optimum of one model."""
