"""The zip that QGIS installs."""

from __future__ import annotations

import sys
from configparser import ConfigParser
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

_SHIPPED = (
    "*.py",
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "metadata.txt",
    "pyproject.toml",
    "resources.qrc",
    *(
        f"{folder}/**/*"
        for folder in ("bridge", "core", "icons", "processing_provider", "sample", "ui")
    ),
)
_REPOSITORY_LIMIT = 25_000_000


def write_zip(root: Path, folder: Path) -> Path:
    metadata = ConfigParser(interpolation=None)
    metadata.read(root / "metadata.txt", encoding="utf-8")
    folder.mkdir(exist_ok=True)
    target = folder / f"finescale-{metadata['general']['version']}.zip"
    with ZipFile(target, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(path for pattern in _SHIPPED for path in root.glob(pattern)):
            name = path.relative_to(root)
            litter = any(part.startswith((".", "__pycache__")) for part in name.parts)
            if path.is_file() and not litter and not path.name.endswith(".aux.xml"):
                archive.write(path, "finescale" / name)
    if target.stat().st_size > _REPOSITORY_LIMIT:
        sys.exit(f"dev: {target} is over the plugin repository's 25 MB.")
    return target
