"""Running uv, which resolves and installs the libraries and unpacks the engine's Python."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess  # nosec B404
import time
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...core.base.errors import FinescaleError
from ...core.base.feedback import Feedback
from ...core.base.files import move
from .. import children
from .downloads import Download
from .requirements import TESTED_VERSIONS
from .sources import Sources
from .systems import OLDEST_MACOS, System

_LAST_OUTPUT_SECONDS = 3.0
_KEPT_VARIABLES = ("UV_PYTHON_DOWNLOADS_JSON_URL",)
_OTHER_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")


class ProgramError(FinescaleError):
    """A program failed. The text is its output, with any login taken out of URLs."""


def run(
    command: Sequence[str | Path],
    environment: Mapping[str, str],
    feedback: Feedback,
    folder: Path | None = None,
) -> str:
    """Run a program in `folder`, and return its standard output and error as one text.

    Raises `ProgramError` if its exit code is not 0. A cancel kills it.
    """
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    process, lines = children.start(list(map(str, command)), environment, cwd=folder, **streams)
    output, deadline = [], math.inf
    try:
        # A program that this one started may outlive it, and hold its output open.
        while (line := children.next_line(lines)) != b"" and (line or time.monotonic() < deadline):
            feedback.check()
            output.append(line or b"")
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + _LAST_OUTPUT_SECONDS)
        text = b"".join(output).decode(errors="replace")
        if code := process.wait():
            text = re.sub(r"(?<=://)[^/\s]*@", "", text.strip())
            raise ProgramError(text or f"{Path(command[0]).name} ended with the code {code}")
        return text
    finally:
        process.kill()
        process.wait()


class Uv:
    """The program in uv's `wheel`, unpacked in the folder `work`, which also takes its cache.

    It sees `environment`, less the user's own settings for uv and other environments.
    """

    def __init__(
        self, wheel: Path, work: Path, environment: Mapping[str, str], feedback: Feedback
    ) -> None:
        self._work, self._feedback = work, feedback
        self._program = work / ("uv.exe" if os.name == "nt" else "uv")
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (n for n in archive.namelist() if n.endswith(f"scripts/{self._program.name}"))
            self._program.write_bytes(archive.read(name))
        self._program.chmod(0o700)
        self._environment = {
            name: value
            for name, value in environment.items()
            if name in _KEPT_VARIABLES or not name.startswith(("UV_", *_OTHER_ENVIRONMENTS))
        }
        # Unpacked libraries take gigabytes, which a temporary folder held in memory may not take.
        self._environment.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(work)))
        self._environment.update(UV_CACHE_DIR=str(work / "c"), UV_NO_CONFIG="1", NO_COLOR="1")

    def python_download(self, system: System, version: str, mirror: str) -> Download | None:
        """Return the archive of the newest stand-alone Python of a version such as 3.12, if any."""
        everywhere = ("--only-downloads", "--all-platforms", "--all-arches", "--offline")
        listing = self._run("python", "list", version, *everywhere, "--output-format=json")
        for entry in json.loads(listing[listing.index("[{") :] if "[{" in listing else "[]"):
            if re.fullmatch(rf"cpython-[\d.]+-{system.python_key}", entry["key"]):
                url = entry["url"]
                return Download("/".join([mirror, *url.split("/")[-2:]]) if mirror else url)
        return None

    def install_python(self, archive: Path, release: str, version: str, target: Path) -> None:
        """Unpack the archive of a stand-alone Python as the folder `target`.

        uv checks it against the checksum that it knows. `release` is the folder in its URL.
        """
        mirror, unpacked = self._work / "mirror", self._work / "python"
        (mirror / release).mkdir(parents=True)
        (mirror / release / archive.name).write_bytes(archive.read_bytes())
        options = ("--no-bin", "--no-registry", "--install-dir", unpacked)
        self._run("python", "install", version, *options, "--mirror", mirror.as_uri())
        move(next(unpacked.glob(f"cpython-{version}.*")), target)

    def resolve(
        self,
        requirements: Sequence[str],
        python: str,
        sources: Sources,
        system: System | None = None,
    ) -> list[Download]:
        """Return the wheels that meet `requirements` for `python`, or its version on `system`."""
        (self._work / "wanted.txt").write_text("\n".join(requirements), encoding="utf-8")
        (self._work / "tested.txt").write_bytes(TESTED_VERSIONS.read_bytes())
        lock = self._work / "pylock.toml"
        lock.unlink(missing_ok=True)
        options = ["--constraints=tested.txt", "--only-binary=:all:", f"--python={python}"]
        # As pip does, take the best version of all indexes.
        options += ["--index-strategy=unsafe-best-match", "--no-python-downloads"]
        options += [f"--python-platform={system.uv_platform}"] if system else []
        options += [] if sources.indexes else ["--no-index"]
        variables = _network_variables(sources)
        if system:
            variables["MACOSX_DEPLOYMENT_TARGET"] = f"{OLDEST_MACOS}.0"
        self._run("pip", "compile", "-q", "wanted.txt", "-o", lock.name, *options, **variables)
        packages = lock.read_text(encoding="utf-8").split("[[packages]]")[1:]
        return [self._best_wheel(package) for package in packages]

    def create_environment(self, python: str, folder: Path) -> None:
        """Make `folder` a virtual environment of `python`. That needs no `ensurepip`."""
        self._run("venv", "--offline", "--allow-existing", f"--python={python}", folder)

    def install(self, wheels: Sequence[Path], python: Path) -> None:
        """Install exactly these wheels in the environment of `python`."""
        listing = "\n".join(wheel.as_uri() for wheel in wheels)
        (self._work / "wheels.txt").write_text(listing, encoding="utf-8")
        options = ("--offline", "--no-index", "--no-deps", f"--python={python}")
        self._run("pip", "install", "-q", *options, "--requirements=wheels.txt")

    def _run(self, *arguments: str | Path, **variables: str) -> str:
        environment = {**self._environment, **variables}
        return run([self._program, *arguments], environment, self._feedback, self._work)

    def _best_wheel(self, package: str) -> Download:
        """Return one wheel of a package's entry in pylock.toml. All that it lists would install."""
        wheels = []
        for key, quoted, rest in re.findall(
            r"""\{ (?:name = \S+, )?(url|path) = (".*?"|'.*?')(.*)""", package
        ):
            place = json.loads(quoted) if quoted.startswith('"') else quoted[1:-1]
            url = place if key == "url" else (self._work / place).resolve().as_uri()
            size, digest = re.search(r"size = (\d+)", rest), re.search(r'sha256 = "(\w+)"', rest)
            wheels.append(Download(url, int(size[1]) if size else 0, digest[1] if digest else ""))
        # A compiled wheel is faster than a pure one, and a local one needs no download.
        return min(
            wheels, key=lambda w: (w.name.endswith("-any.whl"), not w.url.startswith("file:"))
        )


def _network_variables(sources: Sources) -> dict[str, str]:
    """Return uv's variables for `sources`. Unlike options, they keep passwords from other users."""
    variables = {
        "UV_SYSTEM_CERTS": "1",
        "UV_HTTP_TIMEOUT": "120",
        "UV_DEFAULT_INDEX": " ".join(sources.indexes[:1]),
        "UV_INDEX": " ".join(sources.indexes[1:]),
        "UV_FIND_LINKS": ",".join(sources.find_links),
        "UV_INSECURE_HOST": " ".join(sources.trusted_hosts),
        "SSL_CERT_FILE": sources.certificate_file,
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), sources.proxy),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), sources.no_proxy),
    }
    # Windows's variables know no case, and must not be given twice.
    return {k.upper() if os.name == "nt" else k: v for k, v in variables.items() if v}
