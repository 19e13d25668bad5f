"""Findings in words and pictures. Only `drawing` imports matplotlib."""
