"""Mapping lakes, scoring a map against a reference, and the distribution of lake sizes."""
