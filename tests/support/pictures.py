"""Making folders of plain pictures from the sample's real pixels."""

from functools import cache

import numpy as np
import PIL.Image
from rasters import SAMPLE, read

_CELL = 64


@cache
def _colours():
    pixels = read(SAMPLE)[2::-1].astype(float)
    low, high = np.percentile(pixels, (1, 99))
    return np.moveaxis(((pixels - low) / (high - low)).clip(0, 1) * 255, 0, 2).astype(np.uint8)


def picture(number, rows=40, columns=40):
    """Return an RGB image of up to 64 pixels a side. Each `number` shows other ground."""
    top, left = (_CELL * place for place in divmod(number, _colours().shape[1] // _CELL))
    return PIL.Image.fromarray(_colours()[top : top + rows, left : left + columns])


def save(image, path, **options):
    """Save an image, making its folder if need be, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def class_folders(root, counts, first=0):
    """Write PNG files of several sizes into a subfolder for each class of `counts`."""
    names = [name for name, count in counts.items() for _ in range(count)]
    for number, name in enumerate(names, first):
        save(picture(number, 33 + number % 7, 32 + number % 5 * 3), root / name / f"{number}.png")
    return root
