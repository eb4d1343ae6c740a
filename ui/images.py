"""Images for a paper: on white, at 300 dots an inch."""

from __future__ import annotations

from pathlib import Path

from qgis.PyQt.QtCore import QBuffer, QIODevice, QSaveFile, QSize, Qt
from qgis.PyQt.QtGui import QImage

from ..core.jobs.errors import FinescaleError
from ..resources import tr

IMAGE_KINDS = "PNG (*.png);;JPEG (*.jpg *.jpeg);;TIFF (*.tif *.tiff)"
_DOTS_PER_METRE = 11811


def blank_image(size: QSize) -> QImage:
    image = QImage(size, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.white)
    return image


def save_image(image: QImage, path: str) -> None:
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    image.setDotsPerMeterX(_DOTS_PER_METRE)
    image.setDotsPerMeterY(_DOTS_PER_METRE)
    encoded = QBuffer()
    if not image.save(encoded, Path(path).suffix[1:]):
        text = tr("{name} has no ending of an image; use .png, .jpg or .tif.")
        raise FinescaleError(text.format(name=Path(path).name))
    save_bytes(bytes(encoded.data()), path)


def save_bytes(content: bytes, path: str) -> None:
    """Replace the file only once all of it is written."""
    file = QSaveFile(path)
    if file.open(QIODevice.OpenModeFlag.WriteOnly):
        file.write(content)
    if not (file.isOpen() and file.commit()):
        text = tr("{name} cannot be written ({cause}); choose another name or folder.")
        raise FinescaleError(text.format(name=Path(path).name, cause=file.errorString()))
