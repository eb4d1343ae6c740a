"""Making rasters finer and coarser."""
