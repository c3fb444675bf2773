"""Downloads from a loopback server that mocks the services at their documented paths."""

import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import requests
from helpers import run_cli, run_cli_expecting_error

from caffe_intrinsic.system import download
from caffe_intrinsic.zoo.cards import read_card
from caffe_intrinsic.zoo.urls import resolve_download_url

GIST = "034c6ac3865563b69e60"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = self.path[1:].partition("?")[0]
        response = self.server.pages.get(url, 404)
        if isinstance(response, list):  # consecutive responses
            response = response.pop(0)
        if url.startswith("zenodo") and "python" in self.headers["User-Agent"].lower():
            response = 403
        if callable(response):
            return response(self)
        self.send_response({bytes: 200, str: 302}.get(type(response), response))
        if isinstance(response, str):
            self.send_header("Location", f"https://{response}")
        self.end_headers()
        self.wfile.write(response if isinstance(response, bytes) else b"<html>")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def routes(monkeypatch, empty_cache):
    """Map host and path to bytes, a status code, a redirect URL, or a list of those in order."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.pages = {}
    send = requests.adapters.HTTPAdapter.send

    def send_to_loopback(adapter, request, **options):
        local = request.copy()
        local.url = f"http://127.0.0.1:{server.server_port}/{request.url.partition('://')[2]}"
        return send(adapter, local, **options | {"proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_to_loopback)
    monkeypatch.setattr(download, "RETRY_DELAYS", (0, 0, 0))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server.pages
    server.shutdown()
    server.server_close()


def exported(directory, *options):
    run_cli("zoo", "export", "paper-shading", "-o", directory, *options)
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("deposit"))


def publish_model(routes, files):
    content = "zenodo.org/api/records/12/files/{}/content"
    listing = [{"key": n, "links": {"self": f"https://{content.format(n)}"}} for n in files]
    routes["zenodo.org/api/records/12"] = json.dumps({"files": listing}).encode()
    routes["zenodo.org/api/records/11/versions/latest"] = "zenodo.org/api/records/12"
    routes["zenodo.org/api/records/10"] = b'{"files": []}'  # an older version
    routes["zenodo.org/api/records/10/versions/latest"] = "zenodo.org/api/records/12"
    gist = {}
    for k, (name, data) in enumerate(files.items()):
        routes[content.format(name)] = routes[f"zenodo.org/records/12/files/{name}"] = data
        routes[f"zenodo.org/record/12/files/{name}"] = f"zenodo.org/records/12/files/{name}"
        routes[storage_url := f"storage.test/{k}"] = data
        for directory in (
            "releases/download/v1",
            "releases/latest/download",
            "raw/main/m",
            "raw/HEAD",
        ):
            routes[f"github.com/ann/net/{directory}/{name}"] = storage_url
        for directory in ("main", "v1/m"):
            routes[
                f"huggingface.co/ann/net/resolve/{directory}/{name.replace('readme', 'README')}"
            ] = storage_url
        routes[f"plain.test/{name}"] = routes[f"plain.test/m/{name}"] = data
        name = name.replace("deploy", "NET_deploy")
        routes[raw := f"gist.githubusercontent.com/ann/{GIST}/raw/{k:040}/{name}"] = data
        gist[name] = {"raw_url": f"https://{raw}"}
    routes[f"api.github.com/gists/{GIST}"] = json.dumps({"files": gist}).encode()


@pytest.mark.parametrize(
    "url",
    [
        "https://zenodo.org/records/12",
        "https://zenodo.org/record/12#.Yabc",
        "https://zenodo.org/records/11",
        "https://doi.org/10.5281/zenodo.12",
        "10.5281/zenodo.11",
        "https://zenodo.org/doi/10.5281/zenodo.11",
        "https://zenodo.org/badge/DOI/10.5281/zenodo.12.svg",
        "https://doi.org/10.5281%2Fzenodo.12",
        "https://zenodo.org/records/10/latest",
        "https://zenodo.org/api/records/10/versions/latest",
        "https://zenodo.org/records/12/files/readme.md?download=1",
        "https://zenodo.org/record/12/files/paper-shading.caffemodel",
        "https://zenodo.org/records/12/preview/readme.md?include_deleted=0",
        "https://zenodo.org/api/records/12",
        "https://zenodo.org/api/records/12/files/readme.md/content",
        "https://github.com/ann/net/releases/tag/v1",
        "https://github.com/ann/net/releases/latest",
        "https://github.com/ann/net/releases/",
        "https://github.com/ann/net/releases/download/v1/readme.md",
        "https://github.com/ann/net/releases/download/v1/paper-shading.caffemodel",
        "https://github.com/ann/net/blob/main/m/readme.md?plain=1",
        "https://github.com/ann/net/blob/main/m/deploy.prototxt#L3",
        "https://github.com/ann/net/tree/main/m",
        "https://github.com/ann/net.git",
        "https://plain.test",
        "https://plain.test/readme.md?a=b/c",
        "https://plain.test/m/",
        f"https://gist.github.com/ann/{GIST}#file-readme-md",
        f"https://gist.github.com/{GIST}",
        "https://huggingface.co/ann/net",
        "https://huggingface.co/ann/net/tree/v1/m",
        "https://huggingface.co/ann/net/blob/main/README.md",
        "https://huggingface.co/ann/net/resolve/main/paper-shading.caffemodel?download=true",
    ],
)
def test_service_page_urls_are_resolved(url, routes, files, empty_cache):
    publish_model(routes, files)
    run_cli("zoo", "download", url, "--name", "mine")
    weights = empty_cache / "models/mine/weights.caffemodel"
    assert weights.read_bytes() == files["paper-shading.caffemodel"]


@pytest.mark.parametrize(
    "page",
    [
        "https://zenodo.org/records/12",
        "https://github.com/ann/net/releases/tag/v1",
        "https://huggingface.co/ann/net/blob/main/paper-shading.caffemodel",
    ],
)
def test_a_page_url_locates_the_weights(page, routes, tmp_path):
    publish_model(routes, files := exported(tmp_path / "m", "--url", page))
    card = read_card(tmp_path / "m/readme.md")
    assert (
        requests.get(card.fields["caffemodel_url"], headers=download.HEADERS).content
        == files[card.fields["caffemodel"]]
    )
    card.fields["caffemodel_url"] = page
    (tmp_path / "m/readme.md").write_text(card.text(), "utf-8")
    (tmp_path / "m/paper-shading.caffemodel").unlink()
    run_cli("zoo", "download", tmp_path / "m", "--name", "mine")


def test_a_token_is_sent_only_with_its_url():
    page = "https://zenodo.org/records/12/preview/a%20b.caffemodel?token=x#top"
    assert (
        resolve_download_url(page, "")
        == "https://zenodo.org/records/12/files/a%20b.caffemodel?token=x"
    )


@pytest.mark.parametrize("url", ["https://", "ftp://127.0.0.1/readme.md"])
def test_an_invalid_url_is_a_one_line_error(url, routes):
    assert "only http" in run_cli_expecting_error("zoo", "download", url)


def send_truncated_body(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", "9999")
    handler.end_headers()


def test_transient_errors_are_retried(routes, files, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 2)
    publish_model(routes, files)
    card, weights = (
        f"zenodo.org/records/12/files/{n}" for n in ("readme.md", "paper-shading.caffemodel")
    )
    routes[card] = [429, 503, routes[card]]
    routes[weights] = [send_truncated_body, lambda handler: time.sleep(2.5), routes[weights]]
    run_cli("zoo", "download", f"https://{card}", "--name", "mine")


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        ([503] * 4, "HTTP 503"),
        ([403], "HTTP 403, access is denied"),
        ([401], "HTTP 401, it does not exist, or it is private"),
        ([b"<html>"], "did not answer with a list of files"),
        ([b'{"files": [{"key": "m.zip", "links": {"self": "x"}}]}'], "no readme.md; it has m.zip"),
        ([b'{"files": [{"key": "readme.md", "links": {"self": "/a/path"}}]}'], "no readme.md"),
        ([b" " * (2**24 + 1)], "exceeds the limit"),
    ],
)
def test_permanent_errors_are_one_line(responses, message, routes):
    routes["zenodo.org/api/records/12"] = responses
    assert message in run_cli_expecting_error("zoo", "download", "https://zenodo.org/records/12")
    assert not responses


def make_response(status_code, headers):
    def send_response_body(handler):
        handler.send_response(status_code)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()

    return send_response_body


@pytest.fixture
def delays(monkeypatch):
    """Record the delays that `download_file` requests, with the clock fixed at 1000 seconds."""
    requested = []
    monkeypatch.setattr(
        download, "time", SimpleNamespace(time=lambda: 1000, sleep=requested.append)
    )
    return requested


@pytest.mark.parametrize(
    ("status_code", "headers", "expected"),
    [
        (429, {"RateLimit": '"resolvers";r=0;t=250'}, 251),
        (503, {"RateLimit": '"resolvers";r=2999;t=250'}, 0),
        (429, {"Retry-After": "90"}, 90),
        (503, {"Retry-After": formatdate(1020, usegmt=True)}, 20),
        (403, {"Retry-After": "60"}, 60),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1030"}, 31),
    ],
)
def test_a_retry_waits_as_long_as_the_server_asks(
    status_code, headers, expected, routes, delays, tmp_path
):
    routes["plain.test/file"] = [make_response(status_code, headers), b"content"]
    download.download_file("https://plain.test/file", tmp_path / "file")
    assert delays == [expected] and (tmp_path / "file").read_bytes() == b"content"


def test_a_long_rate_limit_is_reported_with_its_delay(routes, delays):
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "3999"}
    routes[f"api.github.com/gists/{GIST}"] = make_response(403, headers)
    message = run_cli_expecting_error("zoo", "download", f"https://gist.github.com/{GIST}")
    assert "rate limit is reached; try again in 3000 seconds" in message and not delays
