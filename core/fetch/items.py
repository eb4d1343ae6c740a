"""STAC items of versions 1.0 and 1.1, in the terms of the sensor table."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple
from urllib.parse import urljoin

import shapely.geometry
from pystac.utils import str_to_datetime

from ..jobs.scenes import BAND_NAMES
from ..sources.products.product import band_names, names_by_role
from ..sources.quality_bands import QualityKind, kinds_named
from ..sources.sensors.table import SENSORS, Sensor

Json = Mapping[str, Any]

_BAND_CODE = re.compile(r"(?:^|_)B0?(\d{1,2}A?)(?:_\d+m)?$", re.IGNORECASE)
_TIFF, _JPEG2000 = (
    re.compile(r"^(image|application)/[^/]*tiff|\.tiff?$"),
    re.compile(r"^image/jp2|\.jp2$"),
)
_TILE_KEYS = (
    *("grid:code", "s2:mgrs_tile", "landsat:wrs_path", "landsat:wrs_row"),
    *("mgrs:utm_zone", "mgrs:latitude_band", "mgrs:grid_square", "sentinel:grid_square"),
)
_REVISION_KEYS = ("s2:generation_time", "processing:datetime", "s2:sequence", "updated", "created")
_VALUE_FIELDS = ("scale", "offset", "nodata")
_PICTURE_KEYS = ("thumbnail", "rendered_preview", "preview")
_NAMES_BY_ROLE = names_by_role()


class ItemBand(NamedTuple):
    """A band of the asset with the key `asset`. None is what the item leaves out."""

    asset: str
    index_in_file: int
    code: str
    scale: float | None
    offset: float | None
    nodata: float | None
    metres: float | None


@dataclass(frozen=True, eq=False)
class Item:
    """One tile of one acquisition. Its text comes from a stranger; `id` is safe to show."""

    source: Json
    id: str
    time: datetime
    platform: str
    sensor: Sensor | None
    footprint: Any
    bands: Mapping[str, ItemBand]
    """By `importscene`'s names."""
    quality: tuple[str, QualityKind] | None
    """The key of the asset that flags clouds, and its rules."""

    @classmethod
    def of(cls, source: Json) -> Item:
        """Read a GeoJSON feature. Raises one of `MALFORMED` if it is no usable item."""
        properties = source["properties"]
        time = str_to_datetime(properties.get("datetime") or properties["start_datetime"])
        time = time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
        geometry, sensor = source.get("geometry"), _sensor(source)
        footprint = shapely.geometry.shape(geometry) if geometry else shapely.box(*source["bbox"])
        images = {key: asset for key, asset in source["assets"].items() if _is_of(asset, _TIFF)}
        masks = ((key, kind) for key in images for kind in kinds_named(key)[::-1] if kind.is_mask)
        # Of the kinds that share a name, catalogues hold Collection 2's and HLS's.
        quality = max(
            masks, key=lambda m: (m[1].name in ("SCL", "QA_PIXEL"), bool(m[1].bits)), default=None
        )
        platform = plain_text(properties.get("platform") or "").lower().replace("_", "-")
        bands = _bands(images, properties, sensor)
        return cls(
            source, plain_text(source["id"]), time, platform, sensor, footprint, bands, quality
        )

    @property
    def properties(self) -> Json:
        """The item's properties, as the catalogue gave them."""
        return self.source["properties"]  # type: ignore[no-any-return]

    @property
    def satellite(self) -> str:
        """A name for the platform, such as Sentinel-2B or Landsat 8."""
        name = self.sensor.name if self.sensor else self.platform
        return self.platform.title() if self.platform.startswith("sentinel-2") else name

    @property
    def tile(self) -> tuple[str, ...]:
        """What its reprocessed copies share with it, and its neighbours do not."""
        codes = tuple(str(self.properties[key]) for key in _TILE_KEYS if key in self.properties)
        return codes or tuple(f"{edge:.1f}" for edge in self.footprint.bounds)

    @property
    def baseline(self) -> float | None:
        """Sentinel-2's processing baseline, such as 4.0; None if it is not stated."""
        keys = ("s2:processing_baseline", "sentinel:processing_baseline", "processing:version")
        stated = " ".join(str(self.properties.get(key, "")) for key in keys)
        if found := re.search(r"\d+\.\d+", stated):
            return float(found[0])
        names = (self.properties.get(key) for key in ("s2:product_uri", "sentinel:product_id"))
        found = re.search(r"_N(\d{4})_", " ".join(map(str, (self.id, *names))))
        return int(found[1]) / 100 if found else None

    @property
    def revision(self) -> tuple[Any, ...]:
        """A value that is greater for a later processing of the same acquisition."""
        stamps = (str(self.properties.get(key) or "") for key in _REVISION_KEYS)
        return (self.baseline or 0, *stamps, self.id)

    @property
    def cloud_cover(self) -> float | None:
        """The whole tile's cloud in percent, if the catalogue states it."""
        return _number(self.properties.get("eo:cloud_cover"))

    @property
    def has_jpeg2000(self) -> bool:
        """Whether any asset is a JPEG 2000 file. Those are not among `bands`."""
        return any(_is_of(asset, _JPEG2000) for asset in self.source["assets"].values())

    @property
    def thumbnail(self) -> str | None:
        """The key of the asset that is a small picture of the whole tile."""
        assets = self.source["assets"]
        return next((key for key in _PICTURE_KEYS if key in assets), None)

    def href(self, key: str) -> str | None:
        """Return an asset's address, by HTTPS if it is in S3. None if its reader has to pay."""
        asset = self.source["assets"][key]
        links = self.source.get("links") or ()
        base = next((link.get("href", "") for link in links if link.get("rel") == "self"), "")
        for option in (asset, *(asset.get("alternate") or {}).values()):
            href = str(option.get("href", ""))
            if not href.startswith("s3://"):
                return urljoin(base, href) if base.startswith("http") else href
            schemes = self.properties.get("storage:schemes") or {}
            stores = [schemes.get(name, {}) for name in option.get("storage:refs", ())]
            flags = [entry.get("storage:requester_pays") for entry in (option, self.properties)]
            if not any((*flags, *(store.get("requester_pays") for store in stores))):
                bucket, _, path = href.removeprefix("s3://").partition("/")
                return (
                    f"https://s3.amazonaws.com/{bucket}/{path}"
                    if "." in bucket
                    else (f"https://{bucket}.s3.amazonaws.com/{path}")
                )
        return None


MALFORMED = (LookupError, TypeError, ValueError, AttributeError, shapely.errors.ShapelyError)


def plain_text(value: object) -> str:
    """Return `value` as text of at most 120 characters, safe to show.

    Every character but letters, digits, spaces and `_.+-` becomes an underscore.
    """
    return re.sub(r"[^\w .+-]", "_", str(value))[:120]


def _is_of(asset: Json, file_format: re.Pattern[str]) -> bool:
    """Tell whether an asset's media type, or without one its address, names a format."""
    path = str(asset.get("href", "")).partition("?")[0]
    return bool(file_format.search(str(asset.get("type") or path).lower()))


def _sensor(source: Json) -> Sensor | None:
    known = [sensor for sensor in SENSORS.values() if not sensor.only_on_request]
    properties = source["properties"]
    names = (properties.get("platform"), properties.get("constellation"), source.get("collection"))
    for sensor in known:
        if re.search(sensor.product, str(source["id"]), re.IGNORECASE):
            return sensor
    for name in filter(None, names):
        matches = [sensor for sensor in known if re.search(sensor.words, str(name), re.IGNORECASE)]
        if matches:
            return matches[0]
    return None


def _bands(images: Json, properties: Json, sensor: Sensor | None) -> dict[str, ItemBand]:
    """Return each band from its best asset: data before a picture, then the finest."""
    found: list[tuple[tuple[bool, float], str, ItemBand]] = []
    codes = band_names(sensor.key) if sensor else {}
    for key, asset in images.items():
        roles = {key, *(asset.get("roles") or ())}
        is_picture = bool(roles & {"visual", "overview", "thumbnail"}) and "data" not in roles
        entries = list(_band_entries(asset, properties))
        for index, entry in enumerate(entries):
            labels = [str(entry.get("name", "")), *([key] if len(entries) == 1 else [])]
            code = next((f"B{m[1].upper()}" for m in map(_BAND_CODE.search, labels) if m), "")
            words = [str(word).lower() for word in (entry.get("common_name"), *labels)]
            names = [codes.get(code), *(_NAMES_BY_ROLE.get(word, word) for word in words)]
            if name := next((name for name in names if name in BAND_NAMES), None):
                known = sensor.band(code) if sensor else None
                metres = _number(entry.get("spatial_resolution")) or _number(asset.get("gsd"))
                metres = metres or (known and known.resolution) or _number(entry.get("gsd"))
                scale, offset, nodata = (_number(entry.get(field)) for field in _VALUE_FIELDS)
                band = ItemBand(key, index, code or name, scale, offset, nodata, metres)
                found.append(((is_picture, metres or 0), name, band))
    has_data = any(not rank[0] for rank, _, _ in found)
    found.sort(key=lambda entry: entry[0], reverse=True)
    bands = {name: band for rank, name, band in found if not (has_data and rank[0])}
    # Landsat's near infrared is STAC's nir08.
    if "nir" not in bands and "narrownir" in bands and "narrownir" not in codes.values():
        bands["nir"] = bands.pop("narrownir")
    return bands


def _band_entries(asset: Json, properties: Json) -> Iterator[dict[str, Any]]:
    """Yield the fields of each band without their prefixes, with those that it inherits."""
    lists = [asset.get(key) or () for key in ("eo:bands", "raster:bands", "bands")]
    for index in range(max(1, *map(len, lists))):
        own = [entries[index] for entries in lists if index < len(entries)]
        levels = (properties, asset, *(entry for entry in own if isinstance(entry, dict)))
        yield {
            key.removeprefix("raster:").removeprefix("eo:"): value
            for level in levels
            for key, value in level.items()
        }


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, (int, float)) and abs(value) < 1e300 else None
