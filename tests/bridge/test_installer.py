"""The installer with the real uv, against mirrors on loopback that hold stand-ins for libraries."""

import hashlib
import io
import json
import os
import random
import shutil
import signal
import ssl
import subprocess
import sys
import tarfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from mirrors import Mirror, wheel

from finescale.bridge import host, install
from finescale.bridge.installer import build, downloads, parts, requirements, systems, uv
from finescale.bridge.installer.downloads import Download, Downloader, NetworkError
from finescale.bridge.installer.home import EngineHome
from finescale.bridge.installer.sources import find_sources
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.base.feedback import Feedback
from finescale.core.jobs.engine import SYSTEMS, BundleEngine, SetupEngine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are for Linux")

WEIGHTS = random.Random(0).randbytes(900_000)
CPU_WHEEL = "/whl/cpu/torch/torch-2.13.0+cpu-py3-none-any.whl"
VERSION = "{}.{}".format(*sys.version_info)
RELEASES = "https://github.com/astral-sh/python-build-standalone/releases/download"
"""What uv expects a Python's URL to start with. The mirror is asked in its place."""


class Log(Feedback):
    def __init__(self):
        self.shares, self.lines, self.warnings, self.cancelled = [], [], [], False

    def progress(self, share, text):
        self.shares.append(share)
        self.lines.append(text)

    def info(self, text):
        self.lines.append(text)

    def warn(self, text):
        self.warnings.append(text)

    def is_cancelled(self):
        return self.cancelled


@pytest.fixture(scope="module")
def uv_wheel(tmp_path_factory):
    online = parts.OnlineParts(find_sources(os.environ), tmp_path_factory.mktemp("uv"), Log())
    return online.uv_wheel(systems.this_system())


@pytest.fixture
def mirror(uv_wheel):
    """A package index whose PyTorch needs CUDA, and PyTorch's own index beside it."""
    with Mirror() as mirror:
        mirror.add("simple", uv_wheel.name, uv_wheel.read_bytes())
        mirror.add("simple", *wheel("torch", "2.13.0", ["nvidia-cudnn-cu13"]))
        mirror.add("simple", *wheel("nvidia_cudnn_cu13", "9.0"))
        for version in ("3.0", "3.999"):
            mirror.add("simple", *wheel("affine", version))
        mirror.add("whl/cpu", *wheel("torch", "2.13.0+cpu", content=WEIGHTS))
        mirror.add("whl/cu126", *wheel("torch", "2.13.0+cu126"))
        yield mirror


@pytest.fixture
def home(tmp_path):
    return EngineHome(tmp_path / "Zoé's profile")


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def installer(mirror, home, log, tmp_path, monkeypatch):
    """Return an installer whose engine needs two small libraries, from the mirror alone."""

    def check_engine(engine, environment, feedback):
        subprocess.run([engine.python, "-c", "import affine, torch"], env=environment, check=True)
        return "cpu"

    monkeypatch.setattr(requirements, "declared", lambda extras=(): ["affine>=3", "torch==2.13.0"])
    monkeypatch.setattr(build, "check_engine", check_engine)
    monkeypatch.setattr(systems, "cuda_build", lambda: None)
    monkeypatch.setattr(downloads, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(build, "PYTHON_VERSION", VERSION)

    def installer(index=f"{mirror.url}/simple", proxy=None, **variables):
        environment = {k: v for k, v in host.clean_environment().items() if k[:4] != "PIP_"}
        environment["PIP_CONFIG_FILE"] = os.devnull
        environment["FINESCALE_TORCH_INDEX"] = f"{mirror.url}/whl"
        environment["UV_PYTHON_INSTALL_MIRROR"] = f"{mirror.url}/pythons"
        if (tmp_path / "pythons.json").exists():
            environment["UV_PYTHON_DOWNLOADS_JSON_URL"] = str(tmp_path / "pythons.json")
        environment.update(variables)
        return build.Installer(home, find_sources(environment, index, proxy), environment, log)

    return installer


@pytest.fixture
def own_python(mirror, tmp_path):
    """Put an archive on the mirror that unpacks as a Python, and list it for uv."""
    data, config = (
        io.BytesIO(),
        b"# system configuration generated and used by the sysconfig module",
    )
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, content in {
            f"bin/python{VERSION}": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n'.encode(),
            f"lib/python{VERSION}/_sysconfigdata__linux.py": config + b"\nbuild_time_vars = {}\n",
        }.items():
            entry = tarfile.TarInfo(f"python/{name}")
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    mirror.files["/pythons/1/python.tar.gz"] = data.getvalue()
    entry = {
        "name": "cpython",
        "major": 3,
        "minor": sys.version_info.minor,
        "patch": 0,
        "os": "linux",
        "arch": {"family": os.uname().machine},
        "libc": "gnu",
        "url": f"{RELEASES}/1/python.tar.gz",
        "sha256": hashlib.sha256(data.getvalue()).hexdigest(),
    }
    (tmp_path / "pythons.json").write_text(json.dumps({"only": entry}))


def starts_of(mirror, path):
    """Return the byte from which each download of a file began."""
    spans = [h["Range"] for p, h in mirror.requests if h["User-Agent"] == "finescale"
             and p.replace("%2B", "+") == path]  # fmt: skip
    return [int(span[6:-1]) if span else 0 for span in spans if span != "bytes=0-0"]


@pytest.mark.usefixtures("own_python")
def test_the_default_is_its_own_python_the_cpu_build_and_tested_versions(installer, home, log):
    result = installer().set_up(SetupEngine())
    engine = home.current()
    assert result.python == str(engine.python)
    assert engine.libraries() == {"affine": "3.0", "torch": "2.13.0+cpu"}
    assert any(str(engine.folder / "base") in line for line in log.lines)
    assert "MB to download" in log.lines[0]
    told = next(n for n, line in enumerate(log.lines) if line.startswith("The libraries are 1 MB"))
    assert told < log.lines.index("Downloading the libraries (1 MB)")
    assert log.shares == sorted(log.shares)
    assert not log.warnings
    assert {path.name for path in home.folder.iterdir()} == {engine.folder.name, "engine.txt"}
    home.remove()
    assert not list(home.folder.iterdir())


def test_with_only_the_package_index_it_takes_what_there_is(installer, mirror, home, log):
    del mirror.files[CPU_WHEEL]
    installer().set_up(SetupEngine())
    assert home.current().has_cuda()
    assert any("stand-alone Python cannot be downloaded" in line for line in log.lines)
    (warning,) = log.warnings
    assert "its build for CUDA is taken" in warning


def test_a_host_that_never_answers_is_not_waited_for(installer, mirror, home, monkeypatch):
    monkeypatch.setattr(parts, "PATIENCE_SECONDS", 0.1)
    mirror.on_request = lambda path: None if path.startswith("/simple") else time.sleep(50)
    started = time.monotonic()
    installer().set_up(SetupEngine())
    assert time.monotonic() - started < 30
    assert home.current().can_start


def test_a_card_is_offered_then_used_and_kept_by_an_update(installer, home, log, monkeypatch):
    with pytest.raises(FinescaleError, match="No usable NVIDIA card"):
        installer().set_up(SetupEngine(pytorch="cuda"))
    monkeypatch.setattr(systems, "cuda_build", lambda: "cu126")
    for choice, version in (
        ("auto", "2.13.0+cpu"),
        ("cuda", "2.13.0+cu126"),
        ("auto", "2.13.0+cu126"),
    ):
        installer().set_up(SetupEngine(pytorch=choice))
        assert home.current().libraries()["torch"] == version
        assert len(list(home.folder.glob("engine-*"))) == 1
    assert sum("set PYTORCH to cuda" in line for line in log.lines) == 1


def test_a_cancel_keeps_the_download_for_the_next_run(installer, mirror, home, log):
    part = home.downloads / f"{Path(CPU_WHEEL).name}.part"

    def cut_then_cancel(path):
        if path == CPU_WHEEL and part.exists():
            log.cancelled = True
            time.sleep(5)
        return 300_000 if path == CPU_WHEEL and starts_of(mirror, path) else None

    mirror.on_request = cut_then_cancel
    with pytest.raises(CancelledError):
        installer().set_up(SetupEngine())
    assert [path.name for path in home.folder.iterdir()] == ["downloads"]
    mirror.on_request, log.cancelled = lambda path: None, False
    mirror.requests.clear()
    installer().set_up(SetupEngine())
    assert starts_of(mirror, CPU_WHEEL) == [300_000]
    assert next(home.current().folder.rglob("torch/content")).read_bytes() == WEIGHTS


def test_a_full_disk_is_named_before_and_during_the_download(installer, home, monkeypatch):
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(".")._replace(free=2_000_000)
        patch.setattr(shutil, "disk_usage", lambda folder: usage)
        with pytest.raises(FinescaleError, match=r"About 4 MB of disk is needed.*2 MB free"):
            installer().set_up(SetupEngine())
    (home.downloads / f"{Path(CPU_WHEEL).name}.part").symlink_to("/dev/full")
    with pytest.raises(FinescaleError, match="nothing was changed: the disk is full"):
        installer().set_up(SetupEngine())
    assert home.current() is None


def test_no_network_is_named_without_the_password(installer, home):
    with Mirror() as stopped:
        index = stopped.url.replace("//", "//me:hush@")
    with pytest.raises(
        FinescaleError, match=r"127.0.0.1 cannot be reached.*offline bundle"
    ) as told:
        installer(index).set_up(SetupEngine())
    assert "hush" not in str(told.value)
    assert not list(home.folder.iterdir())


def test_every_request_goes_through_the_proxy_with_its_login(installer, mirror, home):
    with Mirror() as direct:
        proxy = mirror.url.replace("//", "//me:p%40ss@")
        behind = {"FINESCALE_TORCH_INDEX": f"{direct.url}/whl", "no_proxy": "", "NO_PROXY": ""}
        behind["UV_PYTHON_INSTALL_MIRROR"] = direct.url
        installer(f"{direct.url}/simple", proxy, **behind).set_up(SetupEngine())
    assert not direct.requests
    assert {headers["Proxy-Authorization"] for _, headers in mirror.requests} == {
        "Basic bWU6cEBzcw=="
    }
    assert home.current().libraries()["torch"] == "2.13.0+cpu"


def test_pips_settings_name_a_mirror_with_a_login_and_its_own_authority(
    installer, mirror, home, tmp_path
):
    def openssl(*arguments):
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *arguments]
        subprocess.run(request, cwd=tmp_path, capture_output=True, check=True)

    openssl(
        "-subj",
        "/CN=Office",
        "-keyout",
        "ca.key",
        "-out",
        "ca.pem",
        "-addext",
        "keyUsage=keyCertSign",
    )
    names = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    openssl(
        "-subj",
        "/CN=m",
        "-CA",
        "ca.pem",
        "-CAkey",
        "ca.key",
        "-keyout",
        "m.key",
        "-out",
        "m.pem",
        *names,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "m.pem", tmp_path / "m.key")
    with Mirror(tls) as private:
        private.files, private.login = mirror.files, "me:p@ss"
        settings = f"[global]\nindex-url = {private.url.replace('//', '//me:p%40ss@')}/simple\n"
        (tmp_path / "pip.conf").write_text(settings)
        variables = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
        variables.update(PIP_EXTRA_INDEX_URL=" ", PIP_FIND_LINKS=" ")
        with pytest.raises(FinescaleError, match="certificate verify failed"):
            installer(None, **variables).set_up(SetupEngine())
        installer(None, PIP_CERT=str(tmp_path / "ca.pem"), **variables).set_up(SetupEngine())
    assert "affine" in home.current().libraries()
    assert not any(headers["Authorization"] for _, headers in mirror.requests)


@pytest.mark.usefixtures("own_python")
def test_a_bundle_installs_with_no_network(installer, mirror, home, log, tmp_path):
    bundle = tmp_path / "bundle.zip"
    installer().make_bundle(BundleEngine(systems.this_system().name, bundle))
    assert not list(home.folder.iterdir())
    mirror.requests.clear()
    log.lines.clear()
    installer().set_up(SetupEngine(bundle=bundle))
    engine = home.current()
    assert engine.libraries() == {"affine": "3.0", "torch": "2.13.0+cpu"}
    assert any(str(engine.folder / "base") in line for line in log.lines)
    assert not mirror.requests

    content = bundle.read_bytes()
    for damaged in (content[:-99], content.replace(WEIGHTS[:9], bytes(9))):
        bundle.write_bytes(damaged)
        with pytest.raises(FinescaleError, match=r"bundle\.zip is damaged"):
            installer().set_up(SetupEngine(bundle=bundle))
    assert home.current() == engine


def test_a_bundle_holds_the_named_systems_wheels(installer, mirror, log, tmp_path, monkeypatch):
    name, content = wheel("uv", systems.UV_VERSION, tag="py3-none-win_amd64")
    windows = replace(systems.SYSTEMS["windows"], uv_sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(systems.SYSTEMS, "windows", windows)
    mirror.add("simple", name, content)
    mirror.add("simple", *wheel("torch", "2.13.0", tag="py3-none-win_amd64"))
    del mirror.files["/simple/torch/torch-2.13.0-py3-none-any.whl"]
    bundle = installer().make_bundle(BundleEngine("windows", tmp_path / "b.zip")).output
    with zipfile.ZipFile(bundle) as archive:
        assert {name, "torch-2.13.0-py3-none-win_amd64.whl"} < set(archive.namelist())
    assert log.warnings == [
        f"The bundle holds no Python, so the other computer needs Python {VERSION}."
    ]
    with pytest.raises(FinescaleError, match="is for windows; make one for linux"):
        installer().set_up(SetupEngine(bundle=bundle))


def test_a_program_is_not_waited_for_once_only_its_child_is_left(log, monkeypatch):
    monkeypatch.setattr(uv, "_LAST_OUTPUT_SECONDS", 0.2)
    pid = int(uv.run(["sh", "-c", "sleep 60 & echo $!"], os.environ, log))
    assert Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"sleep")
    os.kill(pid, signal.SIGKILL)


def test_qgiss_own_list_of_authorities_does_not_hide_the_systems(monkeypatch):
    monkeypatch.setenv("OSGEO4W_ROOT", "/OSGeo4W")
    monkeypatch.setenv("SSL_CERT_FILE", "/OSGeo4W/bin/curl-ca-bundle.crt")
    monkeypatch.setenv("SSL_CERT_DIR", "/office/certificates")
    environment = host.clean_environment()
    assert "SSL_CERT_FILE" not in environment
    assert environment["SSL_CERT_DIR"] == "/office/certificates"


def test_an_engine_that_is_running_a_job_outlives_its_update(installer, home):
    installer().set_up(SetupEngine())
    earlier = home.current()
    installer().set_up(SetupEngine(), release=lambda: False)
    assert home.current() != earlier
    assert earlier.can_start
    home.remove()
    assert not list(home.folder.iterdir())


def test_the_systems_proxy_is_taken_when_no_other_is_set(monkeypatch):
    """Qt finds it in a configuration script on Windows and macOS, and in a variable on Linux."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    without = host.clean_environment()
    assert not install._installer("http://mirror.test/simple", Log())._sources.proxy
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:3128")
    monkeypatch.setattr(host, "clean_environment", lambda: without)
    sources = install._installer("http://mirror.test/simple", Log())._sources
    assert sources.proxy == "http://127.0.0.1:3128"


def test_wheels_are_read_from_a_network_share(log, tmp_path):
    """Linux reads //tmp/a as /tmp/a, so the first folder stands in for Windows's server."""
    name, content = wheel("affine", "3.0")
    (tmp_path / name).write_bytes(content)
    downloader = Downloader(find_sources({"PIP_CONFIG_FILE": os.devnull}), log)
    share = tmp_path.as_uri().replace("///", "//")
    assert [link.name for link in downloader.links(share)] == [name]
    (copy,) = downloader.fetch([Download(f"{share}/{name}")], tmp_path / "to", "it", (0, 1))
    assert copy.read_bytes() == content


def test_a_file_of_authorities_that_holds_none_is_named(installer, tmp_path):
    (tmp_path / "office.cer").write_bytes(b"\x30\x82")
    with pytest.raises(FinescaleError, match=r"office\.cer holds no certificate in PEM format"):
        installer(PIP_CERT=str(tmp_path / "office.cer")).set_up(SetupEngine())


def test_a_second_set_up_is_refused_while_one_runs(installer, home):
    with home.locked(), pytest.raises(FinescaleError, match="being set up already"):
        installer().set_up(SetupEngine())


@pytest.fixture
def fetch(mirror, log, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "_RETRY_SECONDS", 0)
    content = mirror.files[CPU_WHEEL]
    file = Download(mirror.url + CPU_WHEEL, len(content), hashlib.sha256(content).hexdigest())
    downloader = Downloader(find_sources({"PIP_CONFIG_FILE": os.devnull}), log)
    return lambda: downloader.fetch([file], tmp_path, "it", (0, 1))[0].read_bytes()


def test_a_connection_that_keeps_being_cut_goes_on_from_where_it_was(mirror, fetch, log):
    mirror.on_request = lambda path: 150_000
    assert fetch() == mirror.files[CPU_WHEEL]
    assert starts_of(mirror, CPU_WHEEL) == list(range(0, 900_001, 150_000))
    assert log.shares[-1] == 1


def test_a_server_that_cannot_resume_sends_the_whole_file_again(mirror, fetch):
    mirror.allows_ranges = False
    mirror.on_request = lambda path: 150_000 if len(mirror.requests) == 1 else None
    assert fetch() == mirror.files[CPU_WHEEL]


def test_a_damaged_file_is_never_kept(mirror, fetch, tmp_path):
    mirror.damaged = [CPU_WHEEL]
    with pytest.raises(NetworkError, match="arrives damaged"):
        fetch()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("capability", "driver", "expected"),
    [
        (8.6, 581, "cu130"),
        (8.6, 560, "cu126"),
        (6.1, 581, "cu126"),
        (12, 570, None),
        (3.5, 470, None),
    ],
)
def test_a_card_gets_a_build_that_has_its_kernels(capability, driver, expected):
    assert systems.build_for_card(capability, driver) == expected


def test_systems_are_recognised_or_refused_before_any_download():
    assert tuple(systems.SYSTEMS) == tuple(systems.DOWNLOAD_MB) == SYSTEMS
    assert systems.system_of("Darwin", "x86_64", "23.1.0", "RELEASE_ARM64_T8103").name == "macos"
    with pytest.raises(FinescaleError, match="Intel Macs"):
        systems.system_of("Darwin", "x86_64", "23.1.0", "RELEASE_X86_64")
    with pytest.raises(FinescaleError, match="macOS 14 or later"):
        systems.system_of("Darwin", "arm64", "22.6.0", "RELEASE_ARM64_T8103")


def test_the_requirements_are_those_of_the_project_and_each_has_a_tested_version(root):
    project = pytest.importorskip("tomllib").loads((root / "pyproject.toml").read_text())["project"]
    extras = ("research", "gpu", "cluster")
    lines = [line for extra in extras for line in project["optional-dependencies"][extra]]
    assert requirements.declared(extras) == project["dependencies"] + lines
    tested = set(map(requirements.name_of, requirements.TESTED_VERSIONS.read_text().split()))
    assert set(map(requirements.name_of, requirements.declared(extras))) - tested == {"torch"}


def test_the_installer_imports_no_qt():
    code = "import sys, finescale.bridge.installer.build;"
    code += "print([name for name in sys.modules if 'qgis' in name or 'Qt' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
