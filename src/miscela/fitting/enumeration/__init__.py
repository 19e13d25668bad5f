"""Choosing the number of groups as a paper does: the fit table, and the tests that go in it."""
