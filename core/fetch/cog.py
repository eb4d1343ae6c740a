"""Reading windows of a remote GeoTIFF by byte ranges.

GDAL never sees an address. It gets tags and single blocks in memory, so a file cannot lead it to
another, and retries and signatures stay with the caller.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from isal import igzip_lib
from numpy.typing import NDArray
from rasterio import Env
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from ..base.errors import FinescaleError
from ..raster.grid import Grid
from ..raster.windows import Window

_HEADER_BYTES = 16 << 10
_MAX_TAG_BYTES, _MAX_BLOCK_BYTES, _MAX_DIRECTORIES = 32 << 20, 256 << 20, 32
_PREFIX_MARGIN = 0.03
"""How much more of a block is requested than the needed rows' share, as rows compress unevenly."""

_SUBFILE, _WIDTH, _HEIGHT, _BITS, _COMPRESSION = 254, 256, 257, 258, 259
_STRIP_OFFSETS, _SAMPLES, _STRIP_ROWS, _STRIP_BYTES, _PLANAR = 273, 277, 278, 279, 284
_PREDICTOR, _TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_BYTES = 317, 322, 323, 324, 325
_PHOTOMETRIC, _EXTRA_SAMPLES, _SAMPLE_FORMAT = 262, 338, 339
_CODEC_TAGS: tuple[int, ...] = (
    _BITS,
    _COMPRESSION,
    _PHOTOMETRIC,
    _SAMPLES,
    _PREDICTOR,
    _EXTRA_SAMPLES,
)
_CODEC_TAGS += (_SAMPLE_FORMAT, 347, 530, 532, 50674)
"""With JPEG's tables and colour space, and LERC's parameters."""
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113)
"""GeoTIFF's, and GDAL's metadata and nodata."""
_DEFLATE = (8, 32946)
_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "u8", 7: "u1", 12: "f8", 16: "u8"}
_LONG = 4


class _Tag(NamedTuple):
    kind: int
    data: bytes


class Header(NamedTuple):
    """What a file says about its pixels. `scales` and `offsets` have an entry for each band."""

    grid: Grid
    dtype: np.dtype[Any]
    nodata: float | None
    scales: tuple[float, ...]
    offsets: tuple[float, ...]


class RemoteTiff:
    """One image of a TIFF that `read(start, length)` gives the bytes of.

    It is the full image, or with `overview` the smallest. `label` names the file in messages.
    """

    def __init__(
        self, read: Callable[[int, int], bytes], label: str, overview: bool = False
    ) -> None:
        self._read, self._label = read, label
        self._chunks = {0: read(0, _HEADER_BYTES)}
        with self._explained():
            images = self._images()
            self._tags = first = next(images)
            width, height = self._number(_WIDTH), self._number(_HEIGHT)
            for self._tags in images if overview else ():
                pass
            described = {k: v for k, v in first.items() if k in (*_CODEC_TAGS, *_GEO_TAGS)}
            header = _describe(_single_block_tiff(self._order, described, 1, 1, b""))
            shape = self._number(_HEIGHT), self._number(_WIDTH)
            transform = header.grid.affine @ Affine.scale(width / shape[1], height / shape[0])
            self.header = header._replace(grid=Grid(*shape, transform, header.grid.crs))
            self._lay_out_blocks(*shape)

    def blocks(self, window: Window) -> list[Window]:
        """Cut `window`, which must lie inside the image, at the edges of the file's blocks."""
        rows, columns = self._block_shape
        top, left = window.top // rows * rows, window.left // columns * columns
        whole = Window(top, left, window.bottom, window.right).tiles(rows, columns)
        return [block.intersection(window) for block in whole]

    def read_block(self, window: Window) -> NDArray[Any]:
        """Download `window`, and return its stored values as (bands, rows, columns).

        It must lie within one block of the file, as each window from `blocks` does.
        """
        rows, columns = self._block_shape
        row, column = window.top // rows, window.left // columns
        inside = window.shifted(-row * rows, -column * columns)
        height = rows if self._is_tiled else min(rows, self.header.grid.height - row * rows)
        indexes = range(row * self._across + column, len(self._starts), self._per_plane)
        with self._explained():
            return np.concatenate([self._decoded(index, inside, height) for index in indexes])

    def _lay_out_blocks(self, height: int, width: int) -> None:
        self._is_tiled = is_tiled = _TILE_OFFSETS in self._tags
        self._block_shape = rows, columns = (
            self._number(_TILE_HEIGHT)
            if is_tiled
            else min(self._number(_STRIP_ROWS, height), height),
            self._number(_TILE_WIDTH) if is_tiled else width,
        )
        self._starts = self._numbers(_TILE_OFFSETS if is_tiled else _STRIP_OFFSETS)
        self._lengths = self._numbers(_TILE_BYTES if is_tiled else _STRIP_BYTES)
        self._across = -(-width // columns)
        self._per_plane = self._across * -(-height // rows)
        bands = self._number(_SAMPLES, 1)
        self._samples = bands if self._number(_PLANAR, 1) == 1 else 1
        size = rows * columns * self._samples * self.header.dtype.itemsize
        is_complete = len(self._starts) == self._per_plane * bands // self._samples
        if not is_complete or max(size, self._lengths.max()) > _MAX_BLOCK_BYTES:
            raise ValueError

    def _decoded(self, index: int, window: Window, height: int) -> NDArray[Any]:
        start, length = int(self._starts[index]), int(self._lengths[index])
        dtype, columns = self.header.dtype, self._block_shape[1]
        if not length:
            return np.full((self._samples, *window.shape), self.header.nodata or 0, dtype)
        predictor = self._number(_PREDICTOR, 1)
        is_plain = dtype.kind != "f" and self._number(_BITS) == 8 * dtype.itemsize
        if not (is_plain and self._number(_COMPRESSION, 1) in _DEFLATE and predictor <= 2):
            return self._decoded_by_gdal(self._bytes(start, length), window, height)
        # A deflated block is a stream of rows, so those below the window need not be fetched.
        size = window.bottom * columns * self._samples * dtype.itemsize
        prefix = min(int(length * (window.bottom / height + _PREFIX_MARGIN)) + 1024, length)
        stream = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
        raw = stream.decompress(self._bytes(start, prefix), size)
        if len(raw) < size and prefix < length:
            raw += stream.decompress(self._bytes(start + prefix, length - prefix), size - len(raw))
        values = np.frombuffer(raw, dtype.newbyteorder(self._order))  # type: ignore[arg-type]
        rows = values.reshape(window.bottom, columns, self._samples)[window.top :]
        values = rows[:, window.left : window.right].astype(dtype)
        if predictor == 2:
            values[:, 0] += rows[:, : window.left].sum(axis=1, dtype=dtype)
            values = values.cumsum(axis=1, dtype=dtype)
        return values.transpose(2, 0, 1)

    def _decoded_by_gdal(self, block: bytes, window: Window, height: int) -> NDArray[Any]:
        tags = {code: tag for code, tag in self._tags.items() if code in _CODEC_TAGS}
        if self._samples < self._number(_SAMPLES, 1):
            for code in tags.keys() & {_BITS, _SAMPLE_FORMAT}:
                tags[code] = tags[code]._replace(data=tags[code].data[:2])
            for code in (_SAMPLES, _EXTRA_SAMPLES):
                tags.pop(code, None)
            tags[_PHOTOMETRIC] = _Tag(3, struct.pack(self._order + "H", 1))
        # Without georeferencing, rasterio warns.
        tags |= {code: tag for code, tag in self._geo_tags.items() if code < 34735}
        file = _single_block_tiff(self._order, tags, height, self._block_shape[1], block)
        with Env(), MemoryFile(file) as memory, memory.open(driver="GTiff") as dataset:
            return np.array(dataset.read()[(slice(None), *window.slices)])

    def _images(self) -> Iterator[dict[int, _Tag]]:
        """Yield the tags of the full image and of each overview, without those of masks."""
        start = self._chunks[0]
        self._order = order = {b"II": "<", b"MM": ">"}[start[:2]]
        is_big = {42: False, 43: True}[struct.unpack_from(order + "H", start, 2)[0]]
        formats = ("Q", "HHQ8s", "Q") if is_big else ("H", "HHI4s", "I")
        counter, entry, pointer = (struct.Struct(order + text) for text in formats)
        (position,) = pointer.unpack_from(start, pointer.size)
        for number in range(_MAX_DIRECTORIES):
            (count,) = counter.unpack(self._tag_bytes(position, counter.size))
            table = self._tag_bytes(position + counter.size, count * entry.size + pointer.size)
            tags = {}
            for code, kind, length, value in entry.iter_unpack(table[: -pointer.size]):
                if kind in _TYPES:
                    size = length * np.dtype(_TYPES[kind]).itemsize
                    is_inline = size <= pointer.size
                    data = value if is_inline else self._tag_bytes(pointer.unpack(value)[0], size)
                    tags[code] = _Tag(kind, data[:size])
            if not number:
                self._geo_tags = {code: tag for code, tag in tags.items() if code in _GEO_TAGS}
            if not number or (_SUBFILE in tags and self._numbers(_SUBFILE, tags)[0] == 1):
                yield tags
            (position,) = pointer.unpack(table[-pointer.size :])
            if not position:
                return

    def _tag_bytes(self, start: int, length: int) -> bytes:
        if length > _MAX_TAG_BYTES:
            raise ValueError
        if self._cached(start, length) is None:
            self._chunks[start] = self._read(start, length + _HEADER_BYTES)
        return self._bytes(start, length)

    def _bytes(self, start: int, length: int) -> bytes:
        data = self._cached(start, length)
        data = self._read(start, length) if data is None else data
        if len(data) != length:
            raise ValueError
        return data

    def _cached(self, start: int, length: int) -> bytes | None:
        for first, chunk in self._chunks.items():
            if first <= start and start + length <= first + len(chunk):
                return chunk[start - first : start - first + length]
        return None

    def _numbers(self, code: int, tags: Mapping[int, _Tag] | None = None) -> NDArray[Any]:
        kind, data = (tags or self._tags)[code]
        return np.frombuffer(data, self._order + _TYPES[kind])

    def _number(self, code: int, default: int = 0) -> int:
        return int(self._numbers(code)[0]) if code in self._tags else default

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _DECODING_ERRORS:
            raise FinescaleError(
                f"{self._label} is damaged, or is no georeferenced GeoTIFF; run again, or choose "
                "another collection."
            ) from None


_DECODING_ERRORS: tuple[Any, ...] = (
    *(ValueError, LookupError, ArithmeticError, EOFError),
    *(struct.error, igzip_lib.IsalError, RasterioError),
)


@lru_cache(256)
def _describe(file: bytes) -> Header:
    """Have GDAL read the tags of a one-pixel file. All dates of a tile have the same."""
    with Env(), MemoryFile(file) as memory, memory.open(driver="GTiff") as dataset:
        if not dataset.crs or dataset.transform.is_degenerate:
            raise ValueError
        grid, dtype = Grid(1, 1, dataset.transform, dataset.crs), np.dtype(dataset.dtypes[0])
        return Header(grid, dtype, dataset.nodata, dataset.scales, dataset.offsets)


def _single_block_tiff(
    order: str, tags: Mapping[int, _Tag], height: int, width: int, block: bytes
) -> bytes:
    """Return a TIFF with these tags, whose one strip is `block`."""
    layout = {_WIDTH: width, _HEIGHT: height, _STRIP_ROWS: height, _STRIP_OFFSETS: 8}
    layout[_STRIP_BYTES] = len(block) or 1
    tags = {**tags, **{k: _Tag(_LONG, struct.pack(order + "I", v)) for k, v in layout.items()}}
    body, entries = bytearray(block or bytes(64)), []
    for code, (kind, data) in sorted(tags.items()):
        body += bytes(len(body) % 2)
        value = data if len(data) <= 4 else struct.pack(order + "I", 8 + len(body))
        count = len(data) // np.dtype(_TYPES[kind]).itemsize
        entries.append(struct.pack(order + "HHI4s", code, kind, count, value))
        body += data
    body += bytes(len(body) % 2)
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return b"".join((start, body, struct.pack(order + "H", len(entries)), *entries, bytes(4)))
