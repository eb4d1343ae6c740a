"""Scoring models on folders of plain pictures, by class."""
