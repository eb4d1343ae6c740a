"""Impossible jobs are refused before their pixels are read, and a cancel ends any job promptly."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from rasters import Recorder, imagery, write

import finescale

REFUSALS = """
import json, sys, time, finescale
for name, arguments in json.loads(sys.argv[1]):
    started = time.process_time()
    try:
        getattr(finescale, name)(*arguments)
    except finescale.FinescaleError as error:
        print(json.dumps([str(error), time.process_time() - started]))
"""


def empty_vrt(path, side, metres):
    """A raster with no valid pixel, which a search for one would have to read whole."""
    band = '<VRTRasterBand dataType="UInt16"><NoDataValue>0</NoDataValue></VRTRasterBand>'
    place = f"<SRS>EPSG:32618</SRS><GeoTransform>0,{metres},0,0,0,-{metres}</GeoTransform>"
    size = f'rasterXSize="{side}" rasterYSize="{side}"'
    path.write_text(f"<VRTDataset {size}>{place}{band}</VRTDataset>")
    return str(path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps memory")
def test_impossible_jobs_are_refused_under_caps_on_time_and_memory(tmp_path):
    huge = empty_vrt(tmp_path / "huge.vrt", 1_000_000, 0.1)
    large = empty_vrt(tmp_path / "large.vrt", 100_000, 10)
    small = empty_vrt(tmp_path / "small.vrt", 100, 1000)
    fine = empty_vrt(tmp_path / "fine.vrt", 10_000, 10)
    jobs = [
        ("evaluate", [huge, huge]),
        ("evaluate", [small, huge]),
        ("evaluate", [[small, huge], small]),
        ("evaluate", [large, large]),
        ("evaluate", [fine, fine, small]),
        ("selfcheck", [huge]),
        ("selfcheck", [large, "bicubic"]),
        ("radiometry", [[fine, huge], [fine, small]]),
        ("radiometry", [fine, small]),
        ("landcoveragreement", [huge, small]),
        ("landcoveragreement", [small, huge]),
    ]

    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1500 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "FINESCALE_THREADS": "2"}
    command = [sys.executable, "-c", REFUSALS, json.dumps(jobs)]
    lines = subprocess.check_output(command, env=environment, preexec_fn=cap).splitlines()
    for job, (message, seconds) in zip(jobs, map(json.loads, lines), strict=True):
        assert "over the limit" in message, job
        assert seconds < 5, job


class Stopwatch(Recorder):
    """Keeps the longest processor time that passed without a chance to cancel."""

    longest, last = 0.0, None

    def is_cancelled(self):
        now = time.process_time()
        self.longest, self.last = max(self.longest, now - (self.last or now)), now
        return super().is_cancelled()


@pytest.mark.parametrize("name", ["evaluate", "selfcheck", "radiometry", "landcoveragreement"])
def test_a_cancel_is_heard_within_a_second_and_leaves_nothing(scene, tmp_path, name):
    classes = (imagery(256, 4096, 1) // 200).astype(np.uint8)
    arguments = {
        "evaluate": [scene.sharp, scene.fine, scene.low, scene.strata],
        "selfcheck": [scene.fine],
        "radiometry": [[scene.sharp] * 3, [scene.low] * 3],
        "landcoveragreement": [write(tmp_path / "classes.tif", classes)] * 2 + [12],
    }[name]
    report, before = tmp_path / "report.html", set(tmp_path.iterdir())
    for cancel_at in (0.05, 0.85):
        with pytest.raises(finescale.CancelledError):
            getattr(finescale, name)(*arguments, report=report, feedback=Recorder(cancel_at))
        assert set(tmp_path.iterdir()) == before
    feedback = Stopwatch()
    getattr(finescale, name)(*arguments, report=report, feedback=feedback)
    assert feedback.longest < 1
