"""Every algorithm through Python, the command line and qgis_process, ranked against its floor.

    ./dev engine python benchmarks/speed.py [PATTERN...] [--every-form] [--inputs FOLDER]

A pattern such as `degrade`, `stratify.*small` or `jpeg2000` chooses rows. The exit status is 1 if
a row takes over three times as long as its floor, and no reason for that is stated here.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import speed_floor
from interfaces import call_seconds, in_qgis_process, on_command_line
from speed_cases import CASES, OUTPUTS, Case
from speed_inputs import FORMS, Inputs

MAX_RATIO = 3

LARGE = {
    "superresolve": ("sparse",),
    "superresolve best": ("jpeg2000",),
    "superresolve error": ("drone",),
    "superresolve bicubic": ("cube",),
    "degrade": ("jpeg2000",),
    "describescene": ("drone",),
    "tiles": ("drone",),
    "stratify": ("float",),
    "evaluate": ("sparse",),
    "selfcheck": ("drone",),
    "radiometry": ("cube",),
    "attribution": ("cube",),
    "landcoveragreement": ("classes",),
    "detectlakes": ("float", "lakeland"),
    "assesslakes": ("lakes",),
    "lakesizes": ("lakes",),
    "lakechange": ("lakeland",),
    "train": ("cube",),
    "experiment": ("sparse",),
    "importscene": ("sentinel2",),
    "batch": ("chips",),
    "fetchscenes": (),
}
"""Each job runs on its small input, and on these."""

REASONS = {
    "fetchscenes": "loads the STAC client and asks a server, which outweighs one small date.",
    "importscene": "guides Sentinel-2's coarse bands, for which the floor has no part.",
    "detectlakes": "traces, closes and measures each lake, so its time goes by their outlines.",
    "assesslakes": "draws five figures of 14 panels, where the floor draws one empty figure.",
    "lakechange": "spends most of a small job on its report, and then measures each lake.",
    "experiment": "starts as `train` does, reads even empty squares, and scores for a report.",
    "train": "loads PyTorch's optimisers, and gathers and scores chips: seconds beside minutes.",
    "stratify": "sorts pixel pairs in four directions, clusters, and draws four figures.",
    "evaluate": "loads SciPy's statistics and draws its report, which outweighs a small job.",
    "radiometry": "loads SciPy's statistics and draws a histogram for each of up to 12 bands.",
}


class Timing(NamedTuple):
    """One row of the table: seconds for a job on one form of input, by each interface and the
    floor.
    """

    name: str
    form: str
    python: float
    command: float
    qgis: float
    floor: float

    @property
    def ratio(self) -> float:
        """The command line's time as a multiple of the floor's."""
        return self.command / self.floor

    def __str__(self) -> str:
        seconds = " | ".join(f"{value:.2f}" for value in self[2:])
        return f"| {self.name} | {self.form} | {seconds} | {self.ratio:.1f} |"


@contextmanager
def fresh_outputs(case: Case) -> Iterator[dict[str, Any]]:
    """Yield a case's keyword arguments, with its outputs in a new temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        yield {k: Path(folder, v) if k in OUTPUTS else v for k, v in case.fields.items()}


def in_python(case: Case, warm: Executor) -> float:
    """Return the seconds of a call in the process `warm`, which has the libraries loaded."""
    with fresh_outputs(case) as fields:
        return warm.submit(call_seconds, case.job, fields).result()


def floor_seconds(case: Case, fields: dict[str, Any]) -> float:
    """Return the seconds that a bare script takes to do the job's reading, network and writing."""
    outputs = [fields[name] for name in OUTPUTS if name in fields]
    written = [file for path in outputs for file in (path, *path.glob("*"))]
    floor = json.dumps(speed_floor.Floor(case.reads, written, *case.network), default=str)
    start = time.perf_counter()
    preparing = float(subprocess.check_output([sys.executable, speed_floor.__file__, floor]))
    return time.perf_counter() - start - preparing


def time_job(name: str, forms: list[str], inputs: Inputs, warm: Executor) -> Iterator[Timing]:
    """Yield the timing of the case `name` on each form of input."""
    in_python(CASES[name](inputs, "small"), warm)
    for form in forms:
        case = CASES[name](inputs, form)
        python = in_python(case, warm)
        with fresh_outputs(case) as fields:
            command = on_command_line(case.job, **fields).seconds
            floor = floor_seconds(case, fields)
        with fresh_outputs(case) as fields:
            yield Timing(name, form, python, command, in_qgis_process(case.job, **fields), floor)


def chosen_rows(patterns: list[str], every_form: bool) -> dict[str, list[str]]:
    """Return the forms of input to time, by case, whose "case form" matches one of `patterns`."""
    rows = {}
    for name, large in LARGE.items():
        more = FORMS if every_form and large and large[0] in FORMS else ()
        forms = dict.fromkeys(("small", *large, *more))
        rows[name] = [f for f in forms if any(re.search(p, f"{name} {f}") for p in patterns)]
    return {name: forms for name, forms in rows.items() if forms}


def report(timings: list[Timing]) -> bool:
    """Print the table, and return whether every row over the target has a stated reason."""
    print("| Job | Input | Python | Command line | `qgis_process` | Floor | Ratio |")
    print("|---" * 7 + "|")
    print(*sorted(timings, key=lambda timing: -timing.ratio), "", sep="\n")
    over = dict.fromkeys(timing.name for timing in timings if timing.ratio > MAX_RATIO)
    for name in over:
        print(
            f"- `{name}` {REASONS.get(name, f'is over {MAX_RATIO} times its floor, unexplained.')}"
        )
    return all(name in REASONS for name in over)


def main() -> int:
    """Time the chosen rows, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--every-form", action="store_true", help="all forms of imagery for each")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs between runs")
    options = parser.parse_args()
    spawning, timings = multiprocessing.get_context("spawn"), []
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawning, warnings.simplefilter, ("ignore",)) as warm,
    ):
        inputs = Inputs((options.inputs or Path(folder)).resolve())
        for name, forms in chosen_rows(options.patterns, options.every_form).items():
            for timing in time_job(name, forms, inputs, warm):
                print(timing, file=sys.stderr, flush=True)
                timings.append(timing)
    return 0 if report(timings) else 1


if __name__ == "__main__":
    sys.exit(main())
