"""HTTP requests with retries, whose credentials go to one host and into no message."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter

from ..base.errors import FinescaleError, Message
from ..base.feedback import Feedback

CONNECTIONS = 48
"""The most files, and the most further blocks of them, that are being read at once."""
ATTEMPTS = 6
FIRST_DELAY_SECONDS = 0.5
_CONNECT_ATTEMPTS = 3
_MAX_DELAY_SECONDS = 120.0
_TIMEOUT_SECONDS = (15, 60)
_MAX_REDIRECTS = 5
_MAX_BODY_BYTES = 100 * 10**6
_ERROR_BODY_BYTES = 4096
_JITTER = random.SystemRandom()

Origin = tuple[str, str, int]


@dataclass(frozen=True, repr=False)
class Connection:
    """A login for the catalogue, as `headers` and `query` parameters, and the proxy to use."""

    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    proxy: str | None = None
    """Its address. None leaves the choice to the environment."""
    no_proxy: Sequence[str] = ()
    """The beginnings of addresses that are reached without it."""


class Response(NamedTuple):
    """A successful answer."""

    status: int
    body: bytes


class RefusedError(FinescaleError):
    """A server answered with a `status` that trying again would not change."""

    def __init__(self, host: str, status: int, body: bytes) -> None:
        self.status, self.is_requester_pays = status, b"requester" in body.lower()
        advice = (
            "give its login as {AUTHENTICATION}, or check that the login is still valid"
            if status in (401, 403)
            else "check {CATALOG} and {COLLECTION}, or try again later"
        )
        super().__init__(Message(f"{{}} refused the request (HTTP {{}}); {advice}.", host, status))


def origin_of(url: str) -> Origin:
    """Return the scheme, host and port of a web address. Raise for any other kind of link."""
    with suppress(ValueError):
        parts = urlsplit(url)
        # Parsers disagree about which host is meant if there is a backslash.
        if parts.scheme in ("http", "https") and parts.hostname and "\\" not in parts.netloc:
            return parts.scheme, parts.hostname, parts.port or (80, 443)[parts.scheme == "https"]
    raise FinescaleError(
        Message("A link of the catalogue is no http or https address; check {CATALOG}.")
    )


class Session:
    """Connections to a catalogue and to the hosts of its assets. Any thread may use it.

    A login or a query in the address `catalog` is taken out of it, and sent to that host only.
    """

    def __init__(self, catalog: str, connection: Connection, feedback: Feedback) -> None:
        self._origin, parts = origin_of(catalog), urlsplit(catalog)
        host = parts.netloc.rpartition("@")[2]
        self.catalog = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        """The catalogue's address, without secrets."""
        self._query = {**dict(parse_qsl(parts.query)), **connection.query}
        login = (unquote(part or "").encode() for part in (parts.username, parts.password))
        self._login = tuple(login) if parts.username else None
        self._connection, self._feedback = connection, feedback
        self._adapter = HTTPAdapter(pool_maxsize=2 * CONNECTIONS)
        self._settings: dict[Origin, dict[str, Any]] = {}
        self._paused_until: dict[Origin, float] = {}
        self._unreachable: dict[Origin, str] = {}

    def close(self) -> None:
        """Close every connection."""
        self._adapter.close()

    def read_range(self, url: str, start: int, length: int) -> bytes:
        """Return `length` bytes of a file from `start`, or fewer if it ends before that."""
        headers = {"Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}
        return self.request(url, headers=headers, max_bytes=length).body

    def request(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        max_bytes: int = _MAX_BODY_BYTES,
        **content: Any,
    ) -> Response:
        """Send a request, with retries and following redirects, and return its status and body.

        `content` is `params` or `json`, as in requests. Raises FinescaleError if the body is over
        `max_bytes`, and `RefusedError` for a status such as 404.
        """
        headers = dict(headers or {})
        for _ in range(_MAX_REDIRECTS):
            answer, body = self._retried(url, method, headers, max_bytes, content)
            status, host = answer.status_code, origin_of(url)[1]
            if not answer.is_redirect:
                if status >= 300:
                    raise RefusedError(host, status, body)
                if len(body) > max_bytes:
                    cause = "cannot send parts of a file" if "Range" in headers else "sent too much"
                    raise FinescaleError(f"{host} {cause}; choose another catalogue.")
                return Response(status, body)
            target = urljoin(url, answer.headers["Location"])
            if origin_of(target) != origin_of(url):
                headers = {k: v for k, v in headers.items() if k in ("Range", "Accept-Encoding")}
            url, content = target, {k: v for k, v in content.items() if k != "params"}
            if status == 303:
                method, content = "GET", {}
        raise FinescaleError(f"{origin_of(url)[1]} redirects without end; try again later.")

    def _retried(
        self, url: str, method: str, headers: dict[str, str], max_bytes: int, content: Any
    ) -> tuple[requests.Response, bytes]:
        """Repeat a request after 429, 5xx or a broken connection, with exponential back-off."""
        origin = origin_of(url)
        for attempt in range(ATTEMPTS):
            self._wait(origin, attempt)
            if origin in self._unreachable:
                raise FinescaleError(self._unreachable[origin])
            try:
                answer, body = self._send(url, method, headers, max_bytes, content)
            # No error of `requests` is passed on or chained, since its text holds the address.
            except requests.RequestException as error:
                problem = _connection_problem(error, origin[1])
                is_refused = "NewConnection" in repr(error) or "NameResolution" in repr(error)
                is_final = is_refused or isinstance(error, _LASTING_ERRORS)
                if is_final and attempt + 1 >= _CONNECT_ATTEMPTS:
                    self._unreachable[origin] = problem
                    break
                continue
            if answer.status_code not in (408, 429) and answer.status_code < 500:
                return answer, body
            problem = f"{origin[1]} is busy or down (HTTP {answer.status_code}); run again later."
            pause = _retry_after(answer.headers.get("Retry-After", ""))
            if pause > _MAX_DELAY_SECONDS:
                problem = f"{origin[1]} asks for a pause; run again in {pause / 60:.0f} minutes."
                self._unreachable[origin] = problem
                break
            until = time.monotonic() + pause
            self._paused_until[origin] = max(until, self._paused_until.get(origin, 0))
        raise FinescaleError(problem)

    def _wait(self, origin: Origin, failures: int) -> None:
        """Back off after `failures`, and for as long as the host has asked all requests to."""
        until = time.monotonic()
        if failures:
            until += FIRST_DELAY_SECONDS * 2 ** (failures - 1) * _JITTER.uniform(1, 1.5)
        self._feedback.check()
        while (left := max(until, self._paused_until.get(origin, 0)) - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))
            self._feedback.check()

    def _send(
        self, url: str, method: str, headers: dict[str, str], max_bytes: int, content: Any
    ) -> tuple[requests.Response, bytes]:
        origin = origin_of(url)
        headers = {"User-Agent": "Finescale", "Accept-Encoding": "gzip", **headers}
        request = requests.Request(method, url, headers, **content)
        if origin == self._origin:
            present = dict(parse_qsl(urlsplit(url).query))
            added = {key: value for key, value in self._query.items() if key not in present}
            request.params, request.auth = {**request.params, **added}, self._login
            request.headers.update(self._connection.headers)
        settings = self._transport(url, origin)
        with self._adapter.send(request.prepare(), timeout=_TIMEOUT_SECONDS, **settings) as answer:
            chunks, size = [], 0
            for chunk in answer.iter_content(4 << 20):
                chunks.append(chunk)
                size += len(chunk)
                if size > (max_bytes if answer.ok else _ERROR_BODY_BYTES):
                    break
                self._feedback.check()
            return answer, b"".join(chunks)

    def _transport(self, url: str, origin: Origin) -> dict[str, Any]:
        """Return the proxies and certificates for a host: QGIS's proxy, or the environment's."""
        if origin not in self._settings:
            with requests.Session() as session:
                found = dict(session.merge_environment_settings(url, {}, True, True, None))
            self._settings[origin] = found
        if proxy := self._connection.proxy:
            is_direct = url.startswith(tuple(filter(None, self._connection.no_proxy)))
            return {**self._settings[origin], "proxies": {} if is_direct else {"all": proxy}}
        return self._settings[origin]


_LASTING_ERRORS = (
    requests.exceptions.SSLError,
    requests.exceptions.ProxyError,
    requests.exceptions.ConnectTimeout,
)


def _connection_problem(error: Exception, host: str) -> str:
    if isinstance(error, requests.exceptions.ProxyError):
        return f"The proxy does not connect to {host}; check it under Settings > Options > Network."
    if isinstance(error, requests.exceptions.SSLError):
        return (
            f"The certificate of {host} is not trusted; if your network inspects traffic, set "
            "REQUESTS_CA_BUNDLE to its certificate."
        )
    return (
        f"{host} cannot be reached; check the network, and the proxy under Settings > Options > "
        "Network, then run again."
    )


def _retry_after(text: str) -> float:
    """Return the seconds that a Retry-After header asks for, as a number or a date; else 0."""
    if text.strip().isdecimal():
        return float(text)
    try:
        return parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0.0
