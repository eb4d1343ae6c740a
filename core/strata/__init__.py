"""Tiles, and their classes of greenness, woody structure and texture."""
