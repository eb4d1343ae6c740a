"""An XYZ layer's tiles, pixel for pixel.

QGIS rounds each tile's place outwards and resamples it to fit. That shifts and blurs it by up to
a pixel, in a pattern that a model would sharpen into a grid.
"""

from __future__ import annotations

import math
import traceback
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsDataSourceUri,
    QgsNetworkAccessManager,
    QgsRasterBlock,
    QgsRasterInterface,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEventLoop, QRect, Qt, QUrl
from qgis.PyQt.QtGui import QImage, QPainter
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from ..resources import log_warning

_HALF_WORLD = math.pi * 6378137
_CONNECTIONS = 6
_TRIES = 3
_TileIndex = tuple[int, int]


class XyzTileReader(QgsRasterInterface):
    """Reads one zoom level of an XYZ layer, in place of the provider in a `QgsRasterPipe`.

    Blocks must lie on that level's pixels, whose side is `size` in Web Mercator metres.
    """

    def __init__(self, uri: QgsDataSourceUri, size: float, zoom: int) -> None:
        super().__init__()
        self._uri, self._size, self._zoom = uri, size, zoom
        self._side = round(2 * _HALF_WORLD / 2**zoom / size)

    @classmethod
    def of(cls, layer: QgsRasterLayer, size: float) -> XyzTileReader | None:
        """Return a reader of the level with pixels of `size`; None if QGIS must read the layer."""
        uri = QgsDataSourceUri()
        uri.setEncodedUri(layer.source())
        if uri.param("type") != "xyz" or uri.param("interpretation") or uri.username():
            return None
        coarser = sum(level > 1.5 * size for level in layer.dataProvider().nativeResolutions())
        return cls(uri, size, int(uri.param("zmin") or 0) + coarser)

    def bandCount(self) -> int:  # noqa: N802
        """Return 1: QGIS holds a picture as one band of colours."""
        return 1

    def dataType(self, band: int) -> Qgis.DataType:  # noqa: N802
        """Return the type of that band, 32-bit ARGB."""
        return Qgis.DataType.ARGB32

    def block(
        self, band: int, box: QgsRectangle, columns: int, rows: int, feedback: Any = None
    ) -> QgsRasterBlock:
        """Download tiles, and return `columns` x `rows` ARGB pixels from the top left of `box`.

        `box` is in Web Mercator, on this zoom level's pixels. The tiles are not resampled to it.
        """
        left = round((box.xMinimum() + _HALF_WORLD) / self._size)
        top = round((_HALF_WORLD - box.yMaximum()) / self._size)
        indices = list(product(self._tile_range(left, columns), self._tile_range(top, rows)))
        image, side = QImage(columns, rows, QImage.Format.Format_ARGB32), self._side
        image.fill(0)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            try:
                for (x, y), tile in self._download(indices, feedback):
                    painter.drawImage(QRect(x * side - left, y * side - top, side, side), tile)
            # QGIS would go on and leave the block blank, whereas a logged warning fails the copy.
            except Exception:  # noqa: BLE001
                log_warning(traceback.format_exc())
        block = QgsRasterBlock(self.dataType(band), columns, rows)
        block.setImage(image)
        return block

    def _tile_range(self, first: int, count: int) -> range:
        return range(first // self._side, (first + count - 1) // self._side + 1)

    def _download(
        self, indices: list[_TileIndex], feedback: Any
    ) -> Iterator[tuple[_TileIndex, QImage]]:
        """Yield tiles as they come. One that keeps failing is logged, as a provider would."""
        tries, loop = Counter[_TileIndex](), QEventLoop()
        in_flight: dict[QNetworkReply, _TileIndex] = {}
        feedback.canceled.connect(loop.quit, Qt.ConnectionType.QueuedConnection)
        while (indices or in_flight) and not feedback.isCanceled():
            while indices and len(in_flight) < _CONNECTIONS:
                reply = QgsNetworkAccessManager.instance().get(self._request(indices[-1]))
                reply.finished.connect(loop.quit)
                in_flight[reply] = indices.pop()
            if not any(reply.isFinished() for reply in in_flight):
                loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
            for reply in [reply for reply in in_flight if reply.isFinished()]:
                index, tile = in_flight.pop(reply), QImage.fromData(reply.readAll())
                tries[index] += 1
                if reply.error() == QNetworkReply.NetworkError.NoError and not tile.isNull():
                    yield index, tile
                elif tries[index] < _TRIES:
                    indices.append(index)
                else:
                    _log_failure(reply)
                _delete(reply)
        for reply in in_flight:
            reply.abort()
            _delete(reply)

    def _request(self, index: _TileIndex) -> QNetworkRequest:
        request = QNetworkRequest(QUrl(tile_url(self._uri.param("url"), *index, self._zoom)))
        policy = QNetworkRequest.RedirectPolicy.NoLessSafeRedirectPolicy
        request.setAttribute(QNetworkRequest.Attribute.RedirectPolicyAttribute, policy)
        self._uri.httpHeaders().updateNetworkRequest(request)
        if login := self._uri.authConfigId():
            _, request = QgsApplication.authManager().updateNetworkRequest(request, login)
        return request


def _delete(reply: QNetworkReply) -> None:
    """Delete a finished reply, without the signal that PyQt would handle on the GUI thread.

    That arrives late, and marks whichever reply has the same address by then as deleted.
    """
    reply.destroyed.disconnect()
    sip.delete(reply)


def _log_failure(reply: QNetworkReply) -> None:
    is_answered = reply.error() == QNetworkReply.NetworkError.NoError
    text = f"{reply.url().toString()} is no image." if is_answered else reply.errorString()
    log_warning(text)


def tile_url(template: str, x: int, y: int, zoom: int) -> str:
    """Return a tile's URL, with {x}, {y}, {-y}, {z} and the quadkey {q} of `template` filled in."""
    quadkey = "".join(str((x >> bit & 1) + 2 * (y >> bit & 1)) for bit in reversed(range(zoom)))
    fields = {"x": x, "y": y, "-y": 2**zoom - 1 - y, "z": zoom, "q": quadkey, "usage": "export"}
    for name, value in fields.items():
        template = template.replace(f"{{{name}}}", str(value))
    return template
