"""A STAC API on loopback: `rustac serve` behind a server that has the COGs, and injects faults.

As a script, it serves a small series over a lake until its input ends: python stac.py FOLDER
"""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import rasterio
from affine import Affine
from PIL import Image
from rasterio.transform import array_bounds
from rasterio.warp import transform_geom

CRS, LEFT, TOP = "EPSG:32633", 300_000, 4_700_040
COG = "image/tiff; application=geotiff; profile=cloud-optimized"
BANDS = {"blue": "B02", "green": "B03", "red": "B04", "nir": "B08", "swir16": "B11"}
FOREST = {"blue": 300, "green": 550, "red": 350, "nir": 3200, "swir16": 1600}
WATER = {"blue": 350, "green": 400, "red": 250, "nir": 120, "swir16": 60}
DESERT = {"blue": 1900, "green": 2600, "red": 3500, "nir": 4200, "swir16": 5200}


class Request(NamedTuple):
    method: str
    path: str
    query: str
    headers: dict
    time: float


class Server(ThreadingHTTPServer):
    """Serves `folder` under /files by range, and passes other requests on to the port `api`.

    `fault(request)` may return (status, headers, body) to answer with, or "cut" to break off.
    """

    request_queue_size = 512

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.api, self.latency = Path(folder), None, 0.0
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.requests, self.sent, self.fault = [], [], lambda request: None

    def files_asked(self):
        return [r.path.removeprefix("/files/") for r in self.requests if "/files/" in r.path]

    def handle_error(self, *_):
        pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, url.query, dict(self.headers), time.monotonic())
        server.requests.append(request)
        time.sleep(server.latency)
        fault = server.fault(request)
        if isinstance(fault, tuple):
            status, headers, body = fault
        elif url.path.startswith("/files/"):
            status, headers, body = self._file(server.folder / url.path.removeprefix("/files/"))
        else:
            status, headers, body = self._forward(f"{url.path}?{url.query}", body)
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.close_connection = fault == "cut"
        if self.command != "HEAD":
            server.sent.append(len(body))
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_POST = do_GET  # noqa: N815

    def _file(self, path):
        if not path.is_file():
            return 404, {}, b""
        size = path.stat().st_size
        if self.command == "HEAD":
            return 200, {"Content-Length": size, "Accept-Ranges": "bytes"}, b""
        if "Range" not in self.headers:
            return 200, {}, path.read_bytes()
        first, last = map(int, self.headers["Range"].partition("=")[2].split("-"))
        with path.open("rb") as file:
            file.seek(first)
            body = file.read(last - first + 1)
        return 206, {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{size}"}, body

    def _forward(self, path, body):
        connection = HTTPConnection("127.0.0.1", self.server.api, timeout=20)
        connection.request(self.command, path, body, {"Content-Type": "application/json"})
        answer = connection.getresponse()
        found = answer.status, {"Content-Type": "application/json"}, answer.read()
        connection.close()
        return found

    def log_message(self, *_):
        pass


@contextmanager
def file_server(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def stac_api(server, items):
    """Put `rustac serve`, with these items, behind `server`."""
    file, server.api = server.folder / "items.json", free_port()
    file.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    # It reads the process's own arguments, and takes the second for its name.
    command = [sys.executable, "-cimport rustac; rustac.main()", "serve", file]
    command += ["--create-collections", "--addr", server.url, "--bind", f"127.0.0.1:{server.api}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", server.api), 1):
                    break
                assert process.poll() is None, "rustac did not start"
                time.sleep(0.05)
            yield server
        finally:
            process.kill()


def write_cog(path, pixels, transform, crs=CRS, **options):
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = pixels.shape
    options = {"driver": "COG", "compress": "deflate", "predictor": 2, "blocksize": 128, **options}
    shape = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
    with rasterio.open(path, "w", transform=transform, crs=crs, **shape, **options) as file:
        file.write(pixels)


def ground(side=240, radius=40, land=FOREST):
    """Return reflectance times 10,000 at 10 m, by role: textured land around a round lake."""
    rows, columns = np.indices((side, side))
    is_water = np.hypot(rows - side / 2, columns - side / 2) < radius
    texture = 1 + 0.1 * np.sin(rows / 5) * np.cos(columns / 7)
    return {
        r: np.rint(np.where(is_water, WATER[r], land[r] * texture)).astype("uint16") for r in land
    }


def feature(name, collection, day, shape, transform, crs, assets, **properties):
    west, south, east, north = array_bounds(*shape, transform)
    ring = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    geometry = transform_geom(crs, "EPSG:4326", {"type": "Polygon", "coordinates": [ring]})
    corners = np.array(geometry["coordinates"][0])
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "geometry": dict(geometry),
        "bbox": [*corners.min(axis=0), *corners.max(axis=0)],
        "properties": {"datetime": f"{day}T10:00:00Z", **properties},
        "links": [],
        "assets": assets,
    }


def sentinel2(server, collection, day, pixels=None, scl=None, added=0, stated=None, **more):
    """Write a tile's COGs and return its item. The values are `pixels` plus `added`.

    `stated` is the offset in the band metadata, which has no scale either if that is None. `more`
    has properties, and may have the tile's name, crs and corner, and a STAC version.
    """
    pixels = pixels or ground()
    shape, crs = pixels["red"].shape, more.pop("crs", CRS)
    name, (left, top) = more.pop("name", "33TUG"), more.pop("corner", (LEFT, TOP))
    is_new = more.pop("version", "1.0") == "1.1"
    grid = Affine(10, 0, left, 0, -10, top)
    identifier = f"S2A_{name}_{day.replace('-', '')}_{collection}_L2A"
    assets = {}

    def add(key, values, step, **fields):
        path = f"{identifier}/{key}.tif"
        write_cog(server.folder / path, values, grid @ Affine.scale(step), crs)
        assets[key] = {
            "href": f"{server.url}/files/{path}",
            "type": COG,
            "gsd": 10 * step,
            **fields,
        }

    for role, values in pixels.items():
        step = 2 if role == "swir16" else 1
        stored = np.where(values, values + added, 0)[::step, ::step]
        scaling = {} if stated is None else {"scale": 1e-4, "offset": stated}
        if is_new:
            band = {"name": BANDS[role], "eo:common_name": role}
            add(role, stored, step, bands=[band], **{f"raster:{k}": v for k, v in scaling.items()})
        else:
            fields = {"eo:bands": [{"name": BANDS[role], "common_name": role}]}
            fields |= {"raster:bands": [{"nodata": 0, **scaling}]} if scaling else {}
            add(role if scaling else BANDS[role], stored, step, **fields)
    add("SCL", (np.where(pixels["red"], 4, 0) if scl is None else scl).astype("uint8")[::2, ::2], 2)
    colours = np.dstack([pixels[role] for role in ("red", "green", "blue")]) / 4
    colours[np.isin(4 if scl is None else scl, (8, 9)) & np.ones(shape, bool)] = 255
    Image.fromarray(colours.clip(0, 255).astype("uint8")).save(server.folder / f"{identifier}.jpg")
    assets["thumbnail"] = {"href": f"{server.url}/files/{identifier}.jpg", "type": "image/jpeg"}
    properties = {"platform": "sentinel-2a", "grid:code": f"MGRS-{name[:5]}", **more}
    item = feature(identifier, collection, day, shape, grid, crs, assets, **properties)
    return {**item, "stac_version": "1.1.0" if is_new else "1.0.0"}


def lake_series(server, collection="sentinel-2-l2a"):
    """Return six dates of a shrinking lake. The western half of the third is under cloud."""
    cloudy = np.full((240, 240), 4)
    cloudy[:, :120] = 9
    days = ("2020-06-01", "2020-08-10", "2021-06-11", "2021-08-05", "2022-06-06", "2022-08-20")
    return [
        sentinel2(
            server,
            collection,
            day,
            ground(radius=60 - 8 * index),
            cloudy if index == 2 else None,
            added=1000 * (day > "2022"),
            **{"s2:processing_baseline": "04.00" if day > "2022" else "02.14"},
        )
        for index, day in enumerate(days)
    ]


def lasting_catalog(folder):
    """Serve one date until this process ends, and return the fields that make a job fetch it.

    Every search gets the same answer, so no other process has to be ended afterwards.
    """
    server = Server(folder)
    links = [{"rel": "search", "href": f"{server.url}/search"}]
    item = sentinel2(server, "one", "2020-06-01")
    page = json.dumps({"links": links, "features": [item]}).encode()
    server.fault = lambda request: None if "/files/" in request.path else (200, {}, page)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {"catalog": server.url, "extent": item["bbox"]}


if __name__ == "__main__":
    with file_server(sys.argv[1]) as front, stac_api(front, lake_series(front)):
        secret = "Basic dXNlcjpzM2NyZXQ="

        def check_login(request):
            """Under /locked, the landing page needs the login user:s3cret."""
            if request.path == "/locked":
                links = [{"rel": "search", "href": f"{front.url}/search", "method": "POST"}]
                is_allowed = request.headers.get("Authorization") == secret
                return 200 if is_allowed else 401, {}, json.dumps({"links": links}).encode()
            return None

        front.fault = check_login
        sys.stdout.write(front.url + "\n")
        sys.stdout.flush()
        sys.stdin.read()
