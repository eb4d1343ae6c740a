"""What each job takes and returns. QGIS imports this too, so it needs only Python 3.9."""
