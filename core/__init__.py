"""The engine. It imports no QGIS and no Qt."""
