"""Opening, masking, cutting and writing rasters."""
