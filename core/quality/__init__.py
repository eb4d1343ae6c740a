"""How close a super-resolved raster is to the truth, and where."""
