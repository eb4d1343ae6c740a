"""The part of `./dev test-windows` that runs in the imitation of QGIS's Python.

python wine_set_up.py PROFILE
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from finescale.bridge.children import environment_without
from finescale.bridge.installer.build import Installer
from finescale.bridge.installer.home import EngineHome
from finescale.bridge.installer.sources import find_sources
from finescale.core.base.feedback import Feedback
from finescale.core.base.files import MAX_PATH
from finescale.core.jobs.engine import SetupEngine


class Printed(Feedback):
    """Prints the log."""

    def info(self, text: str) -> None:
        print(text, flush=True)

    warn = info


def main(profile: Path) -> None:
    """Update an engine that is in the profile, and check where the new one and its Python are."""
    home, earlier = EngineHome(profile), profile / "engine-earlier"
    earlier.mkdir(parents=True)
    home.pointer.write_text(earlier.name, encoding="utf-8")
    environment = environment_without(os.environ["OSGEO4W_ROOT"])
    print(Installer(home, find_sources(environment), environment, Printed()).set_up(SetupEngine()))
    engine = home.current()
    assert engine is not None
    assert not earlier.exists()
    assert f"home = {engine.folder}" in (engine.folder / "pyvenv.cfg").read_text("utf-8")
    is_from_uv = (engine.folder / "base/Lib/EXTERNALLY-MANAGED").exists()
    assert is_from_uv == environment["UV_PYTHON_INSTALL_MIRROR"].endswith("mirror")
    longest = max(len(str(path)) for path in engine.folder.rglob("*"))
    print(f"The longest path has {longest} characters.")
    assert longest <= MAX_PATH


if __name__ == "__main__":
    main(Path(sys.argv[1], "finescale"))
