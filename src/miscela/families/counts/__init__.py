"""Counts that spread more than Poisson's, or have more zeros."""
