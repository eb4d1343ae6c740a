"""Pack training imagery as arrays: `python -m finescale.core.training.shipped.pack FOLDER FILE`."""

from __future__ import annotations

import argparse
import csv
import sys
from pathlib import Path

from ...jobs.values import RasterInput
from ...sources.reader import open_raster
from ..data.batches import FineImage
from .imagery import place_of
from .packed import write_packed


def read_folder(folder: Path) -> tuple[list[FineImage], str]:
    """Return every GeoTIFF in the folder, and their credits from the MANIFEST.csv beside it."""
    with (folder.parent / "MANIFEST.csv").open(encoding="utf-8-sig", newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["path"].startswith(folder.name)]
    credit = "\n".join(sorted({f"{row['credit']} [{row['licence']}]" for row in rows}))
    return [_read_image(file) for file in sorted(folder.glob("*.tif"))], credit


def _read_image(file: Path) -> FineImage:
    with open_raster(RasterInput(str(file))) as raster:
        pixels = raster.read(raster.grid.window, raster.data_bands).with_nan()
    return FineImage(place_of(file), pixels, raster.encoding.is_integer)


def main() -> None:
    """Pack the folder that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="GeoTIFFs named SENSOR_PLACE[_...].tif")
    parser.add_argument("file", type=Path, help="the .npz file to write")
    options = parser.parse_args()
    images, credit = read_folder(options.folder)
    if not images:
        parser.error(f"{options.folder} holds no .tif file")
    share = write_packed(options.file, images, credit) / sum(i.pixels.size for i in images)
    size = options.file.stat().st_size / 2**20
    sys.stderr.write(
        f"Packed {share:.0%} of the pixels of {len(images)} images in {size:.1f} MiB\n"
    )


if __name__ == "__main__":
    main()
