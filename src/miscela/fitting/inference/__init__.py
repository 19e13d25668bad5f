"""What a paper reports beside a fit: the fit table, the bootstrap test and intervals."""
