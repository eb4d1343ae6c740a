"""What the engine must know about a QGIS layer."""

from __future__ import annotations

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsProviderRegistry, QgsRasterLayer

from ..core.jobs.errors import FinescaleError
from ..core.jobs.values import RasterInput
from ..resources import tr


def raster_input(layer: QgsRasterLayer) -> RasterInput:
    """Return the layer's source, with any CRS or nodata values that the user has set on it."""
    if layer.providerType() != "gdal":
        raise FinescaleError(
            tr("{name} is not a file; save it with Export > Save As, and use that copy.").format(
                name=layer.name()
            )
        )
    provider = layer.dataProvider()
    ranges = {
        (float(span.min()), float(span.max()))
        for band in range(1, layer.bandCount() + 1)
        for span in provider.userNoDataValues(band)
    }
    return RasterInput(
        _gdal_name(layer.source()),
        layer.name(),
        crs_text(layer.crs()) if layer.crs() != provider.crs() else None,
        tuple(sorted(ranges)),
        provider.useSourceNoDataValue(1) or not provider.sourceHasNoDataValue(1),
    )


def crs_text(crs: QgsCoordinateReferenceSystem) -> str | None:
    return str(crs.toWkt(Qgis.CrsWktVariant.Preferred)) if crs.isValid() else None


def _gdal_name(source: str) -> str:
    """Leave out what only QGIS understands, such as `|option:` endings."""
    if "|" not in source:
        return source
    registry = QgsProviderRegistry.instance()
    parts = registry.decodeUri("gdal", source)
    kept = ("path", "layerName", "vsiPrefix", "vsiSuffix")
    return str(registry.encodeUri("gdal", {key: parts[key] for key in kept if parts.get(key)}))
