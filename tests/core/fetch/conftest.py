import copy

import numpy as np
import pytest
from affine import Affine
from pyproj import Transformer
from rasters import Recorder
from stac import (
    COG,
    CRS,
    DESERT,
    LEFT,
    TOP,
    feature,
    file_server,
    ground,
    lake_series,
    sentinel2,
    stac_api,
    write_cog,
)

import finescale
from finescale.core.fetch import session

BASELINE, FLAG = "s2:processing_baseline", "earthsearch:boa_offset_applied"


def conventions(server):
    """The same ground in each catalogue's convention, one a day."""
    desert = ground(land=DESERT, radius=0)
    cases = [
        {"stated": 0, BASELINE: "03.01"},
        {"stated": -0.1, BASELINE: "04.00", FLAG: True},
        {"stated": -0.1, BASELINE: "05.11", FLAG: False},
        {"stated": -0.1, BASELINE: "04.00", FLAG: False, "added": 1000},
        {"stated": -0.1, BASELINE: "05.00", "added": 1000},
        {BASELINE: "02.12"},
        {BASELINE: "04.00", "added": 1000},
        {"stated": -0.1, BASELINE: "05.11", "added": 1000, "version": "1.1"},
        {"stated": -0.1, BASELINE: "05.11", "version": "1.1"},
        {"added": 1000},
    ]
    bright = {role: values.copy() for role, values in ground().items()}
    for role in bright:
        bright[role][:60] = desert[role][:60]
    return [
        *(
            sentinel2(server, "offsets", f"2022-03-{n:02}", **case)
            for n, case in enumerate(cases, 1)
        ),
        *(sentinel2(server, "bright", f"2022-03-{n:02}", bright, **cases[n]) for n in (1, 2, 3, 6)),
        sentinel2(server, "desert", "2022-03-01", desert, **cases[2]),
    ]


def tiles(server):
    """Halves of one pass: in one zone with a stale copy and unlike offsets, and in two zones."""
    whole = ground()
    west, east = ({r: v[:, part] for r, v in whole.items()} for part in (np.s_[:150], np.s_[120:]))
    stale = {role: values + 77 for role, values in west.items()}
    new = {BASELINE: "05.00", "added": 1000}
    x, y = Transformer.from_crs(CRS, "EPSG:32632", always_xy=True).transform(
        LEFT + 1900, TOP - 1200
    )
    flat = {role: np.full((300, 180), values[0, 0]) for role, values in whole.items()}
    corner = round((x - 800) / 60) * 60, round((y + 1500) / 60) * 60
    day = "2021-05-05"
    return [
        sentinel2(server, "tiles", day, stale, name="33TUG_0", **{BASELINE: "02.14"}),
        sentinel2(server, "tiles", day, west, name="33TUG_1", **{BASELINE: "03.00"}),
        sentinel2(server, "tiles", day, east, name="33TVG", corner=(LEFT + 1200, TOP), **new),
        sentinel2(server, "zones", day, west),
        sentinel2(server, "zones", day, flat, name="32TQM", crs="EPSG:32632", corner=corner),
    ]


def other_sensors(server):
    def asset(name, pixels, grid, **fields):
        write_cog(server.folder / name, pixels, grid)
        return {"href": f"{server.url}/files/{name}", "type": COG, **fields}

    coarse, fine = Affine(30, 0, LEFT, 0, -30, TOP), Affine(1, 0, LEFT, 0, -1, TOP)
    flags = np.full((80, 80), 21824, "uint16")
    flags[:8] = 22280
    landsat = {"qa_pixel": asset("qa.tif", flags, coarse)}
    for key, code, value in (("red", "OLI_B4", 9000), ("nir08", "OLI_B5", 20000)):
        bands = {"eo:bands": [{"name": code, "common_name": key}]}
        landsat[key] = asset(f"{key}.tif", np.full((80, 80), value, "uint16"), coarse, **bands)
    photo = np.random.default_rng(0).integers(1, 256, (4, 200, 200), "uint8")
    photo[3, :5] = 0
    names = {"eo:bands": [{"common_name": name} for name in ("red", "green", "blue", "nir")]}
    naip = {"image": asset("naip.tif", photo, fine, roles=["data"], **names)}
    product = "LC08_L2SP_191031_20210505_02_T1"
    return [
        feature(product, "landsat-c2-l2", "2021-05-05", (80, 80), coarse, CRS, landsat),
        feature("va_m_3707_ne_18_060", "naip", "2021-05-05", (200, 200), fine, CRS, naip, gsd=1),
    ]


def altered(item, collection, href, name=None, **fields):
    item = {**copy.deepcopy(item), "collection": collection, "id": name or collection}
    for asset in item["assets"].values():
        asset.update(href=href(asset["href"]), **fields)
    return item


@pytest.fixture(scope="package")
def servers(tmp_path_factory):
    """The catalogue, and another host that has the same files."""
    folder = tmp_path_factory.mktemp("stac")
    with file_server(folder) as server, file_server(folder) as other:
        series = lake_series(server)
        first, pays = series[0], {"storage:requester_pays": True}

        def local(href):
            return href.replace(f"{server.url}/files", str(folder))

        items = [*series, *conventions(server), *tiles(server), *other_sensors(server)]
        items += [
            altered(first, "elsewhere", lambda href: href.replace(server.url, other.url)),
            altered(first, "presigned", lambda href: f"{href}?sig=old"),
            altered(first, "names", str, "../../=escape\n"),
            altered(first, "paying", lambda href: "s3://bucket/b.tif", **pays),
            altered(first, "jpeg2000", lambda href: f"{href}.jp2", type="image/jp2"),
            altered(first, "file", lambda href: f"file://{local(href)}"),
            altered(first, "vsi", lambda href: f"/vsigzip/{local(href)}"),
        ]
        with stac_api(server, items):
            yield server, other


@pytest.fixture
def server(servers, monkeypatch):
    monkeypatch.setattr(session, "FIRST_DELAY_SECONDS", 0.002)
    for each in servers:
        each.reset()
    return servers[0]


@pytest.fixture
def other(servers):
    return servers[1]


@pytest.fixture
def feedback():
    return Recorder()


@pytest.fixture
def fetch(server, tmp_path, feedback):
    """Runs fetchscenes on the loopback catalogue, for the whole tile unless told otherwise."""

    def call(collection="sentinel2", start="2020", end="2022", **options):
        extent = None if "area" in options else (LEFT, TOP - 2400, LEFT + 2400, TOP)
        usual = {
            "catalog": server.url,
            "extent": extent,
            "extent_crs": CRS,
            "resampling": "nearest",
        }
        options = {**usual, "collection": collection, "feedback": feedback, **options}
        return finescale.fetchscenes(start, end, tmp_path / "out", **options)

    return call
