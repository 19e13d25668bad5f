"""Findings in words and pictures. The words never load matplotlib."""
