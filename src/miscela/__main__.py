"""`python -m miscela`."""

from miscela.cli import main

main()
