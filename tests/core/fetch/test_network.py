import json
import traceback
from itertools import count
from urllib.request import urlopen

import pytest
from stac import free_port

from finescale import CancelledError, FinescaleError, PartlyFailedError

ONE_DAY = {"dates": "2020-06-01"}


def everything_written(folder, feedback):
    files = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return files.decode("latin-1") + " ".join([*feedback.infos, *feedback.warnings])


@pytest.mark.parametrize("fault", [(429, {}, b""), (503, {}, b""), "cut"], ids=str)
def test_passing_faults_are_retried(fetch, server, fault):
    seen = set()

    def every_first_attempt(request):
        key = request.path, request.headers.get("Range")
        return None if key in seen else seen.add(key) or fault

    server.fault = every_first_attempt
    assert fetch(**ONE_DAY).fetched == 1


def test_retry_after_is_obeyed(fetch, server):
    server.fault = lambda _: (429, {"Retry-After": "1"}, b"") if len(server.requests) == 1 else None
    fetch(**ONE_DAY)
    assert server.requests[1].time - server.requests[0].time >= 1


def test_a_failed_date_leaves_the_others_and_is_fetched_next_time(fetch, server):
    server.fault = lambda r: (500, {}, b"") if "20200810" in r.path and "B04" in r.path else None
    with pytest.raises(PartlyFailedError, match=r"1 of 2 dates failed.*HTTP 500") as caught:
        fetch(end="2020")
    assert caught.value.result.fetched == 1
    server.reset()
    assert fetch(end="2020").fetched == 1


def test_a_token_that_expires_is_renewed_and_kept_secret(fetch, server, tmp_path, feedback):
    tokens, reads = [], count(1)

    def check_token(request):
        if request.path == "/api/sas/v1/token/sentinel-2-l2a":
            tokens.append(f"sig=s3cret{len(tokens)}")
            return 200, {}, json.dumps({"token": tokens[-1]}).encode()
        is_expired = "/files/" in request.path and next(reads) > 5 and len(tokens) == 1
        is_wrong = "/files/" in request.path and request.query != tokens[-1]
        return (403, {}, b"") if is_expired or is_wrong else None

    server.fault = check_token
    assert fetch("sentinel2-pc", end="2020").fetched == 2
    assert len(tokens) == 2
    assert "s3cret" not in everything_written(tmp_path, feedback)


def test_links_that_expire_are_asked_for_again(fetch, server):
    with urlopen(f"{server.url}/search?collections=presigned") as answer:
        renewed = answer.read().replace(b"sig=old", b"sig=new")

    def expire(request):
        if request.path == "/search" and server.files_asked():
            return 200, {}, renewed
        return (403, {}, b"") if request.query == "sig=old" else None

    server.fault = expire
    assert fetch("presigned").fetched == 1


@pytest.mark.parametrize("collection", ["elsewhere", "sentinel2"])
def test_a_login_reaches_only_the_catalogue(fetch, server, other, tmp_path, feedback, collection):
    server.fault = lambda r: (
        (302, {"Location": other.url + r.path}, b"") if "/files/" in r.path else None
    )
    address = server.url.replace("//", "//user:s3cret@") + "?key=s3cret"
    fetch(collection, catalog=address, connection={"headers": {"X-Key": "s3cret"}}, **ONE_DAY)
    for request in server.requests:
        assert (request.query, request.headers["X-Key"]) == ("key=s3cret", "s3cret")
        assert request.headers["Authorization"].startswith("Basic ")
    assert other.requests
    assert not any("s3cret" in str(r) or "Authorization" in r.headers for r in other.requests)
    assert "s3cret" not in everything_written(tmp_path, feedback)


def test_no_network_is_explained_without_the_login(fetch):
    address = f"http://user:s3cret@127.0.0.1:{free_port()}/?key=s3cret"
    with pytest.raises(FinescaleError, match="cannot be reached; check the network") as caught:
        fetch(catalog=address)
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_the_proxy_is_used_unless_the_address_is_exempt(fetch, server, other):
    other.api = server.api
    fetch(connection={"proxy": other.url}, **ONE_DAY)
    assert other.files_asked()
    assert not server.requests
    fetch(connection={"proxy": other.url, "no_proxy": [server.url]}, **ONE_DAY)
    assert server.requests


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        ("/", (401, {}, b""), "give its login"),
        ("/", (200, {}, b"<html>"), "does not answer as a STAC API"),
        ("/", (429, {"Retry-After": "3600"}, b""), "run again in 60 minutes"),
        ("/", (302, {"Location": "/"}, b""), "redirects without end"),
        ("/", (302, {"Location": "file:///items.json"}, b""), "no http or https address"),
        (".tif", (403, {}, b"cannot invoke requests against Requester Pays"), "requester-pays"),
        (".tif", (200, {}, bytes(99_999)), "cannot send parts of a file"),
        (".tif", (206, {}, b"<VRTDataset/>"), "no georeferenced GeoTIFF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lasting_faults_are_explained(fetch, server, path, answer, message):
    server.fault = lambda request: answer if request.path.endswith(path) else None
    with pytest.raises(FinescaleError, match=message):
        fetch(**ONE_DAY)


def test_a_next_page_cannot_be_a_local_file_or_go_round(fetch, server):
    with urlopen(f"{server.url}/search?collections=names") as answer:
        page = json.load(answer)
    local = (server.folder / "items.json").as_uri()
    for href, message in ((local, "no http"), (f"{server.url}/search", "the same page again")):
        body = json.dumps({**page, "links": [{"rel": "next", "href": href}]}).encode()
        server.fault = lambda r, body=body: (200, {}, body) if r.path == "/search" else None
        with pytest.raises(FinescaleError, match=message):
            fetch()


def test_an_id_chooses_no_path(fetch, tmp_path):
    fetch("names")
    files = {p.relative_to(tmp_path).as_posix() for p in tmp_path.rglob("*") if p.is_file()}
    assert files == {"out/2020-06-01.tif", "out/fetch_summary.csv", "out/.fetch_covers.json"}


def test_a_cancel_ends_the_wait_for_a_busy_server(fetch, server, feedback, monkeypatch):
    server.fault = lambda _: (503, {"Retry-After": "100"}, b"")
    monkeypatch.setattr(feedback, "is_cancelled", lambda: bool(server.requests))
    with pytest.raises(CancelledError):
        fetch()
    assert len(server.requests) == 1
