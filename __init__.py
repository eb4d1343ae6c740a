"""Finescale: super-resolution for satellite and drone rasters.

In QGIS this is the plugin. Elsewhere, each job is a function:

    import finescale
    finescale.superresolve("scene.tif", "sharp.tif", scale=4)
"""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:  # noqa: N802
    from .plugin import FinescalePlugin

    return FinescalePlugin()


def __getattr__(name: str) -> Any:
    # The API loads on first use, so that the engine is never imported into QGIS.
    if name == "__version__" or not name.startswith("_"):
        from .core.api import PUBLIC

        if name in PUBLIC:
            return PUBLIC[name]
    raise AttributeError(f"module 'finescale' has no attribute {name!r}")
