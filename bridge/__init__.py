"""The QGIS side of the engine: find it, install it, start it, send jobs, relay progress."""
