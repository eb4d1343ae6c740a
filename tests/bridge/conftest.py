from in_qgis import project, qgis_app  # noqa: F401
