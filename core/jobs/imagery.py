"""The parameters of every job that reads imagery, and the job that describes a scene."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .job import Job
from .parameters import Kind, declare
from .values import RasterInput

SENSOR_TABLE = Path(__file__).parents[1] / "sources" / "sensors" / "sensors.json"
AUTOMATIC, OTHER_SENSOR = "auto", "other"
SENSOR_NAMES = {key: row["name"] for key, row in json.loads(SENSOR_TABLE.read_bytes()).items()}
SENSOR_CHOICES = (AUTOMATIC, *SENSOR_NAMES, OTHER_SENSOR)


class SceneOptions(NamedTuple):
    """What the user says about a scene. It overrides what Finescale finds."""

    sensor: str = AUTOMATIC
    nodata: float | None = None
    mask: str | None = None
    """A raster or a polygon layer that marks what to leave out."""
    bands: tuple[int, ...] | None = None
    """The bands to use, counted from 1."""

    @classmethod
    def of(cls, job: Job) -> SceneOptions:
        """Return the options that a job was given. Those that it lacks keep their defaults."""
        return cls(**{name: getattr(job, name) for name in cls._fields if hasattr(job, name)})


def sensor_field() -> Any:
    """Declare SENSOR."""
    return declare(
        Kind.CHOICE,
        "Sensor",
        "What took the imagery, which says what its bands are and how its values become "
        "reflectance. auto finds it from names, metadata and values; other assumes nothing.",
        AUTOMATIC,
        choices=SENSOR_CHOICES,
        advanced=True,
    )


def nodata_field() -> Any:
    """Declare NODATA."""
    return declare(
        Kind.NUMBER,
        "Nodata value",
        "A stored value that is no measurement, beside the file's own nodata value. By default, "
        "untagged fill is found from the values.",
        None,
        advanced=True,
    )


def mask_field() -> Any:
    """Declare MASK."""
    return declare(
        Kind.LAYER,
        "Mask of what to leave out",
        "Polygons, or a raster that is not 0, over the ground to leave out, such as clouds. A "
        "quality raster, such as SCL, QA_PIXEL or UDM2, is read by its own codes.",
        None,
        advanced=True,
    )


def bands_field() -> Any:
    """Declare BANDS, for a job that has no more particular use for it."""
    return declare(
        Kind.BAND,
        "Bands",
        "The bands to use. All by default. Other band numbers still count the input's bands.",
        None,
        many=True,
        advanced=True,
    )


@dataclass(frozen=True)
class SceneDescription:
    """What `describescene` found."""

    sensor: str = declare(Kind.TEXT, "Sensor")
    date: str | None = declare(Kind.TEXT, "Date")
    observed_share: float = declare(Kind.NUMBER, "Share of the pixels that was observed")
    summary: str = declare(Kind.TEXT, "Summary")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")


@dataclass(frozen=True)
class DescribeScene(Job):
    """Show what Finescale understands about a raster, and why.

    It gives the sensor and the date; each band's role, wavelength, real pixel size and way to
    reflectance; and which pixels are fill or cloud. Every other algorithm reads the raster in the
    same way. If something is wrong, correct it with SENSOR, NODATA, MASK or BANDS, here and there.
    """

    name = "describescene"
    title = "Describe a scene"
    runner = "sources.describe:describe_scene"
    result = SceneDescription
    reads_whole_raster = False

    input: RasterInput = declare(Kind.RASTER, "Input raster", "The imagery to describe.")
    report: str | None = declare(
        Kind.REPORT_OUTPUT, "Report", "The findings with their evidence and a picture.", None
    )
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
