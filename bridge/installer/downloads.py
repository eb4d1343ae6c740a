"""Downloads that report their progress, stop on a cancel and go on where they broke off."""

from __future__ import annotations

import base64
import hashlib
import html
import http.client
import importlib.util
import netrc
import os
import re
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from ...core.base.errors import FinescaleError
from ...core.base.feedback import Feedback, Progress
from ...core.base.files import move
from ..children import POLL_SECONDS
from .sources import Sources

Result = TypeVar("Result")

PATIENCE_SECONDS = 10.0
"""How long a host that set-up can do without is given to answer."""
_TIMEOUT_SECONDS = 60
_ATTEMPTS = 4
"""A download is given up after this many attempts in a row that bring it no further."""
_RETRY_SECONDS = 1.0
_CONNECTIONS = 6
_CHUNK_BYTES = 1 << 18


class NetworkError(FinescaleError):
    """A host did not answer, refused, or sent a damaged file. `status` is HTTP's, or 0."""

    def __init__(self, url: str, cause: object, status: int = 0) -> None:
        super().__init__(f"{urlsplit(url).hostname or url} cannot be reached ({cause})")
        self.status = status


@dataclass(frozen=True)
class Download:
    """A file to fetch. An unknown `size` is 0, and an unknown `sha256` is empty."""

    url: str
    size: int = 0
    sha256: str = ""

    @property
    def name(self) -> str:
        """The file's name, with no folder."""
        return re.split(r"[/\\:]", unquote(urlsplit(self.url).path))[-1]


class Downloader:
    """Fetches pages and files through the proxy, with the certificates and logins of `sources`.

    Every wait for the network ends at once when `feedback` is cancelled.
    """

    def __init__(self, sources: Sources, feedback: Feedback) -> None:
        self._sources, self._feedback = sources, feedback
        self._context = _tls_context(sources)

    def links(self, page: str, patience: float | None = None) -> list[Download]:
        """Return a `Download` for each link on an index's `page`, or each wheel in a local folder.

        `page` is a URL. Raises `NetworkError` if it has not come after `patience` seconds.
        """
        if page.startswith("file:"):
            folder = Path(urllib.request.url2pathname(_file_path(page)))
            if (folder / "index.html").is_file():
                page = (folder / "index.html").as_uri()
            elif not folder.is_file():
                return [Download(path.as_uri()) for path in folder.glob("*.whl")]

        def read() -> list[Download]:
            with self._open(page, Accept="text/html") as response, _as_network_error(page):
                text, base = response.read().decode(errors="replace"), response.url
            links = re.findall(r"""href=["']([^"']+)""", text)
            urls = (urldefrag(urljoin(base, html.unescape(link))) for link in links)
            return [Download(url, 0, "".join(re.findall(r"sha256=(\w+)", f))) for url, f in urls]

        return self._wait([read], patience=patience, url=page)[0]

    def with_sizes(
        self, files: Sequence[Download], patience: float | None = None
    ) -> list[Download]:
        """Return the files with each unknown size filled in, where its host tells it."""

        def measure(file: Download) -> Download:
            if file.size:
                return file
            # Unlike HEAD, every mirror and proxy allows this.
            with self._open(file.url, Range="bytes=0-0") as response:
                return replace(file, size=_whole_size(response))

        tasks = [partial(measure, file) for file in files]
        return self._wait(tasks, patience=patience, url=files[0].url if files else "")

    def fetch(
        self, files: Sequence[Download], folder: Path, what: str, span: tuple[float, float]
    ) -> list[Path]:
        """Download what `folder` lacks of the files, and return their paths.

        `what` names them in the progress, which fills `span`. A broken download stays as a .part
        file, from which the next call goes on.
        """
        folder.mkdir(parents=True, exist_ok=True)
        total = max(bytes_missing(files, folder), 1)
        stage = f"Downloading {what} ({format_size(total)})"
        progress, stop = Progress(self._feedback, total, stage, span), threading.Event()
        left = total

        def report() -> None:
            nonlocal left
            before, left = left, min(bytes_missing(files, folder), left)
            progress.advance(before - left)

        largest_first = sorted(files, key=lambda file: -file.size)
        try:
            self._wait([partial(self._fetch, file, folder, stop) for file in largest_first], report)
        finally:
            stop.set()
        return [folder / file.name for file in files]

    def _fetch(self, file: Download, folder: Path, stop: threading.Event) -> None:
        final, part = folder / file.name, folder / f"{file.name}.part"
        if final.exists() and _is_intact(final, file):
            return
        final.unlink(missing_ok=True)
        failures, furthest = 0, _size(part)
        while not stop.is_set():
            try:
                self._append(file, part, stop)
                if stop.is_set():
                    return
                if _is_intact(part, file):
                    move(part, final)
                    return
                part.unlink()
                raise NetworkError(file.url, f"{file.name} arrives damaged")
            except NetworkError as error:
                failures = 1 if _size(part) > furthest else failures + 1
                furthest = max(furthest, _size(part))
                if failures == _ATTEMPTS or error.status in (401, 403, 404, 407):
                    raise
                stop.wait(_RETRY_SECONDS * (failures - 1) ** 2)

    def _append(self, file: Download, part: Path, stop: threading.Event) -> None:
        """Fetch the rest of a file into `part`. Raises `NetworkError` if the connection breaks."""
        start = _size(part)
        try:
            response = self._open(file.url, **({"Range": f"bytes={start}-"} if start else {}))
        except NetworkError as error:
            if error.status == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            raise
        is_resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
        with response:
            if stop.is_set():
                return
            with part.open("ab" if is_resumed else "wb") as output:
                while True:
                    with _as_network_error(file.url):
                        chunk = response.read1(_CHUNK_BYTES)
                    if stop.is_set() or not chunk:
                        break
                    output.write(chunk)
                    output.flush()
        if _size(part) < _whole_size(response):
            raise NetworkError(file.url, "the connection was cut")

    def _open(self, url: str, **headers: str) -> Any:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https", "file"):
            raise NetworkError(url, "the address must start with https:// or http://")
        host = parts.netloc.rpartition("@")[2]
        address = url.replace(parts.netloc, host, 1)
        if parts.scheme == "file":
            address = f"file://{_file_path(url)}"
        request = urllib.request.Request(address, headers={"User-Agent": "finescale", **headers})
        if login := self._login(url):
            token = base64.b64encode(login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        context = self._context
        if {host, parts.hostname} & set(self._sources.trusted_hosts):
            context = ssl.create_default_context()
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        proxy, direct = self._sources.proxy, self._sources.no_proxy.split(",")
        proxies = {"http": proxy, "https": proxy} if proxy else None
        is_direct = any(f".{parts.hostname}".endswith(f".{name.strip(' .')}") for name in direct)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({} if is_direct else proxies),
            urllib.request.HTTPSHandler(context=context),
        )
        with _as_network_error(url):
            return opener.open(request, timeout=_TIMEOUT_SECONDS)

    def _login(self, url: str) -> str:
        """Return `user:password` for the URL's host, from the sources or .netrc; "" if none."""
        sources, target = self._sources, urlsplit(url)
        known = (url, *sources.indexes, *sources.find_links, sources.torch_index)
        for parts in map(urlsplit, known):
            is_same = (parts.hostname, parts.port) == (target.hostname, target.port)
            if parts.username and is_same and parts.scheme == target.scheme:
                return f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        with suppress(OSError, netrc.NetrcParseError, KeyError):
            user, _, password = netrc.netrc().hosts[target.hostname or ""]
            return f"{user}:{password}"
        return ""

    def _wait(
        self,
        tasks: Sequence[Callable[[], Result]],
        report: Callable[[], None] = lambda: None,
        patience: float | None = None,
        url: str = "",
    ) -> list[Result]:
        """Return the tasks' results, or raise on the first error, a cancel or after `patience`."""
        futures, started = _start(tasks), time.monotonic()
        try:
            while True:
                done, pending = wait(futures, POLL_SECONDS, FIRST_EXCEPTION)
                self._feedback.check()
                for future in done:
                    future.result()
                report()
                if not pending:
                    return [future.result() for future in futures]
                if patience is not None and time.monotonic() - started > patience:
                    raise NetworkError(url, "it does not answer")
        finally:
            for future in futures:
                future.cancel()


def bytes_missing(files: Sequence[Download], folder: Path) -> int:
    """Return how many bytes of the files are not yet in `folder`, whole or in part."""
    held = (_size(folder / f"{file.name}.part") or _size(folder / file.name) for file in files)
    return sum(max(file.size - count, 0) for file, count in zip(files, held))


def format_size(count: float) -> str:
    """Return `count` bytes as text, such as "320 MB" or "3.1 GB"."""
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def file_sha256(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _tls_context(sources: Sources) -> ssl.SSLContext:
    """Return a context that trusts the system's authorities, certifi's and those of `sources`."""
    context = ssl.create_default_context()
    # Python 3.13 turns this on, and so refuses many offices' authorities that pip and uv accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Windows fetches a public authority only once a program of its own has needed it.
    certifi = importlib.util.find_spec("certifi")
    public = Path(certifi.origin).with_name("cacert.pem") if certifi and certifi.origin else ""
    for file in filter(os.path.isfile, (sources.certificate_file, str(public))):
        try:
            context.load_verify_locations(file)
        except ssl.SSLError:
            text = f"{file} holds no certificate in PEM format; correct pip's setting 'cert'."
            raise FinescaleError(text) from None
    for certificate in sources.certificates:
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=certificate)
    return context


def _file_path(url: str) -> str:
    """Return the quoted path of a file: URL. That of a network share starts with //server."""
    parts = urlsplit(url)
    return parts.path if parts.netloc in ("", "localhost") else f"//{parts.netloc}{parts.path}"


def _start(tasks: Sequence[Callable[[], Result]]) -> list[Future[Result]]:
    """Start tasks in a few threads. Unlike an executor's, these do not hold up QGIS's exit."""
    futures: list[Future[Result]] = [Future() for _ in tasks]
    queue = iter(list(zip(tasks, futures)))

    def work() -> None:
        for task, future in queue:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(task())
                # The waiting thread raises it.
                except Exception as error:  # noqa: BLE001
                    future.set_exception(error)

    for _ in tasks[:_CONNECTIONS]:
        threading.Thread(target=work, daemon=True).start()
    return futures


@contextmanager
def _as_network_error(url: str) -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        error.close()
        raise NetworkError(url, f"{error.code} {error.reason}", error.code) from None
    except (http.client.InvalidURL, ValueError):
        # Their texts would quote the address, with any password in it.
        raise NetworkError(url, "its address or the proxy's is not valid") from None
    except (OSError, http.client.HTTPException) as error:
        raise NetworkError(url, getattr(error, "reason", error)) from None


def _whole_size(response: Any) -> int:
    """Return the size of the whole file that a response is all or part of; 0 if it is not told."""
    size = response.headers.get("Content-Range") or response.headers.get("Content-Length") or ""
    size = size.rpartition("/")[2]
    return int(size) if size.isdecimal() else 0


def _is_intact(path: Path, file: Download) -> bool:
    if file.sha256:
        return file_sha256(path) == file.sha256
    return not file.size or _size(path) == file.size


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
