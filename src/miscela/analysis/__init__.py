"""From a table as it was saved to findings: what `miscela.fit` and the command line share."""
