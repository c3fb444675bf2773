"""Which requests the page's server accepts."""

import io
import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from browser_helpers import start_server
from helpers import run_cli_expecting_error
from PIL import Image

from caffe_intrinsic.web.app import MAX_UPLOAD_BYTES


def encode_png(*shape):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, shape, np.uint8)).save(file, "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("edit")
    (workspace / "first.png").write_bytes(encode_png(20, 30, 3))
    return workspace


@pytest.fixture(scope="module")
def url(workspace):
    arguments = workspace / "first.png", "--model", "retinex"
    with start_server(*arguments, store=workspace / "store") as address:
        yield urlsplit(address)


@pytest.fixture
def send_request(url):
    def send_request(path, body=None, query=url.query, **headers):
        with closing(HTTPConnection(url.netloc)) as connection:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", f"{path}?{query}", body, headers)
            with connection.getresponse() as response:
                return response.status, response.read()

    return send_request


def test_it_starts_on_loopback_with_the_photo(url, send_request, workspace):
    assert url.hostname == "127.0.0.1" and b"<html" in send_request("/")[1]
    document = json.loads(send_request(f"/api/photos/{url.fragment}")[1])
    assert (document["name"], document["size"]) == ("first.png", [30, 20])
    assert (workspace / "store").stat().st_mode & 0o077 == 0
    assert "cannot listen" in run_cli_expecting_error(
        "edit", "--port", url.port, "--model", "retinex", "--store", workspace / "other"
    )


def test_it_answers_only_its_own_page(url, send_request):
    assert send_request("/api/photos", Origin=f"http://{url.netloc}")[0] == 200
    for path in ("/", "/api/photos"):
        for host in ("example.test", f"127.0.0.1.example.test:{url.port}"):
            assert send_request(path, Host=host)[0] == 403
        for origin in ("http://example.test", "null", "http://127.0.0.1:1"):
            assert send_request(path, Origin=origin)[0] == 403
    for query in ("", "key=%C3%A9"):
        assert send_request("/api/photos", query=query)[0] == 403


def test_no_request_names_a_path(url, send_request, workspace):
    for path in ("/../app.py", "/%2e%2e/app.py", "/api/photos/../original", "/api/photos/%2e%2e"):
        assert send_request(path)[0] == 404

    def get_status(model="retinex", **fields):
        edits = {"model": model, "regions": [{"id": "a", "select": [[1, 1]], **fields}]}
        return send_request(f"/api/photos/{url.fragment}/preview", json.dumps({"edits": edits}))[0]

    assert get_status(recolour="#336699") == 200
    assert get_status(recolour="blue") == get_status(corners=1) == get_status(unknown=1) == 400
    for name in (str(workspace / "first.png"), "../photo.png", "01234567-a/../../photo.png"):
        assert get_status(texture=name) == get_status(mask=name) == 400
    assert get_status(model=str(workspace)) == 422


def test_a_refused_upload_leaves_no_file(url, send_request, workspace):
    paths = set((workspace / "store").rglob("*"))
    assert send_request("/api/photos", b"", Content_Length=MAX_UPLOAD_BYTES + 1)[0] == 413
    for path in ("", f"/{url.fragment}/textures", f"/{url.fragment}/masks"):
        assert send_request(f"/api/photos{path}", b"not an image")[0] == 422
    assert set((workspace / "store").rglob("*")) == paths


def test_an_uploads_name_is_not_a_path(url, send_request, workspace):
    query = f"{url.query}&name=../../up.png"
    photo_id = json.loads(send_request("/api/photos", encode_png(8, 8, 4), query)[1])
    assert json.loads(send_request("/api/photos")[1])[0]["name"] == "up.png"
    assert (workspace / "store" / photo_id / "photo.png").read_bytes() == encode_png(8, 8, 4)
