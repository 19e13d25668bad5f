"""`cluster`: groups found on a draw of the rows, then described by a pass over all of them."""
