"""What the strata dock hands to the compare dock."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from qgis.core import QgsMapLayer, QgsReferencedRectangle


@dataclass(frozen=True)
class Tile:
    """A place to look at, and the layers to compare there where they are known."""

    box: QgsReferencedRectangle
    layer: QgsMapLayer | None = None
    reference: QgsMapLayer | None = None
    result: QgsMapLayer | None = None
    model: dict[str, Any] = field(default_factory=dict)
    """The state of a `ModelField`."""
