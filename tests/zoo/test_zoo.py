import hashlib
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
from helpers import ROOT, run_cli, run_cli_expecting_error, run_in_caffe
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from caffe_intrinsic import Decomposer, decompose
from caffe_intrinsic.formats.caffemodel import read_binary
from caffe_intrinsic.system import download
from caffe_intrinsic.zoo.cards import Card, compute_sha1, read_card
from caffe_intrinsic.zoo.catalogue import find_model, list_bundled_names, sanitise_name


def test_the_five_models_are_bundled_with_matching_cards():
    assert list_bundled_names() == [
        "paper-albedo",
        "paper-geometry",
        "paper-shading",
        "unet-large",
        "unet-small",
    ]
    listing = run_cli("zoo", "list")
    for files in map(find_model, list_bundled_names()):
        fields = read_card(files.card).fields
        assert fields["sha1"] == compute_sha1(files.weights) and fields["summary"] in listing
        assert files.weights.stat().st_size < 25e6


@pytest.mark.parametrize("size", [(150, 100), (512, 340)])
@pytest.mark.parametrize("name", list_bundled_names())
def test_the_cards_snippet_runs_in_caffe_alone(caffe, name, size, tmp_path):
    photo = np.asarray(Image.fromarray(skimage.data.coffee()).resize(size))
    run_cli("zoo", "export", name, "-o", tmp_path)
    assert 'net: "train_val.prototxt"' in (tmp_path / "solver.prototxt").read_text()
    Image.fromarray(photo).save(tmp_path / "photo.png")
    geometry = {"depth": photo[..., 0] / 50.0, "normals": photo / 400.0}
    for key, values in geometry.items():
        np.save(tmp_path / key, values)
    run_in_caffe(
        caffe,
        re.search("```python\n(.*?)```", (tmp_path / "readme.md").read_text(), re.DOTALL)[1],
        tmp_path,
    )
    expected = Decomposer(name, exact=True)(photo, **geometry)
    with np.load(tmp_path / "result.npz") as result:
        np.testing.assert_allclose(result["albedo"], expected.albedo, atol=1e-3)
        np.testing.assert_allclose(result.get("highlights", 0), expected.highlights, atol=1e-3)


def test_the_card_of_a_fine_tuned_model_names_its_starting_weights(shards, tmp_path):
    weights = find_model("paper-shading").weights
    options = "--data", shards, "--iterations", 1, "--engine", "torch", "--weights", weights
    run_cli("train", "paper-shading", "-o", tmp_path / "run", *options)
    run_cli("zoo", "export", tmp_path / "run", "-o", tmp_path / "deposit")
    sha256 = hashlib.sha256(weights.read_bytes()).hexdigest()
    card = (tmp_path / "deposit/readme.md").read_text()
    assert f"Fine-tuned from `paper-shading` (sha256 {sha256})" in card
    assert (tmp_path / "deposit/NOTICE").read_bytes() == (ROOT / "NOTICE").read_bytes()


@pytest.mark.parametrize("url", ["", "/moved/deposit"])
def test_export_serve_download_decompose(url, server, empty_cache, photo):
    options = ["--url", server.url + url] if url else []
    run_cli("zoo", "export", "unet-small", "-o", server.directory / "deposit", *options)
    run_cli("zoo", "download", f"{server.url}/moved/deposit/readme.md", "--name", "mine")
    assert "mine" in run_cli("zoo", "list")
    np.testing.assert_array_equal(
        decompose(photo, "mine").albedo, Decomposer("unet-small", exact=True)(photo).albedo
    )


def test_an_export_contains_every_required_file(tmp_path):
    assert "needs --author" in run_cli("zoo", "export", "unet-large", "-o", tmp_path)
    assert "needs" not in run_cli("zoo", "export", "unet-large", "-o", tmp_path, "--author", "Ö, A")
    metadata = json.loads((tmp_path / "zenodo.json").read_bytes())
    assert (metadata["creators"], metadata["license"]) == ([{"name": "Ö, A"}], "bsd-2-clause")
    assert {"title", "description", "upload_type"} < set(metadata)
    assert "Soumith Chintala" in (tmp_path / "NOTICE").read_text("utf-8")
    assert (tmp_path / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()


def test_an_export_replaces_only_its_own_files(tmp_path):
    export = ["zoo", "export", "paper-shading", "-o", tmp_path]
    run_cli(*export)
    (tmp_path / "readme.md").write_text("mine")
    assert "has been changed" in run_cli_expecting_error(*export)
    run_cli(*export, "--overwrite")
    assert "another model" in run_cli_expecting_error(
        "zoo", "export", "paper-albedo", "-o", tmp_path, "--overwrite"
    )
    onto_itself = ["zoo", "onnx", tmp_path, "-o", tmp_path / "deploy.prototxt", "--overwrite"]
    assert "one of the inputs" in run_cli_expecting_error(*onto_itself)


def test_an_export_of_nvidias_weights_is_for_any_caffe(tmp_path, empty_cache):
    files = find_model("paper-shading")
    net = read_binary(files.weights, "NetParameter")
    for blob in (blob for layer in net.layer for blob in layer.blobs):
        blob.raw_data = np.float64(blob.data).tobytes()
        blob.raw_data_type = 0
        blob.ClearField("data")
    (tmp_path / "w.caffemodel").write_bytes(net.SerializeToString())
    (tmp_path / "deploy.prototxt").write_bytes(files.deploy.read_bytes())
    run_cli("zoo", "export", tmp_path, "-o", tmp_path / "m")
    assert find_model(tmp_path / "m").weights.read_bytes() == files.weights.read_bytes()
    run_cli("zoo", "download", tmp_path / "m")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("caffemodel_url", "{url}/gone", "HTTP 404"),
        ("caffemodel_url", "{url}/cut/weights", "cut"),
        ("caffemodel_url", "file:///weights", "only http"),
        ("sha1", "0" * 40, "does not have the sha1"),
        ("deploy_sha1", "0" * 40, "does not have the sha1"),
        ("sha1", "", "no valid sha1"),
        ("caffemodel", "../outside.caffemodel", "plain file name"),
        ("name", "unet-large", "already called"),
    ],
)
def test_a_bad_download_leaves_nothing(field, value, message, server, empty_cache, monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAYS", (0,))
    run_cli("zoo", "export", "paper-shading", "-o", server.directory / "m")
    card = read_card(server.directory / "m/readme.md")
    card.fields |= {"name": "mine", field: value.format(url=server.url)}
    (server.directory / "m/readme.md").write_text(card.text())
    assert message in run_cli_expecting_error("zoo", "download", f"{server.url}/m/readme.md")
    assert not list((empty_cache / "models").iterdir())


def test_a_card_cannot_execute_code(empty_cache, tmp_path):
    run_cli("zoo", "export", "paper-shading", "-o", tmp_path / "m")
    card = tmp_path / "m/readme.md"
    malicious_fields = f"name: ../../up\ntrap: !!python/object/apply:os.mkdir ['{tmp_path}/ran']\n"
    card.write_text(
        re.sub("name: .*\n", malicious_fields, card.read_text(), count=1),
        "utf-8-sig",
        newline="\r\n",
    )
    run_cli("zoo", "download", card)
    assert (empty_cache / "models/up/deploy.prototxt").exists() and not (tmp_path / "ran").exists()


@given(st.text())
@example("0\x850")
def test_any_name_is_sanitised_and_round_trips_in_a_card(tmp_path_factory, text):
    assert re.fullmatch(r"\w[\w.-]*", sanitise_name(text), re.ASCII)
    path = tmp_path_factory.mktemp("card") / "readme.md"
    path.write_text(Card({"summary": text.strip()}, "body").text(), "utf-8")
    assert read_card(path).fields["summary"] == text.strip()


def test_the_wheel_from_the_sdist_works_in_a_clean_environment(
    caffe, shards, renders, photo, tmp_path
):
    def run_command(*command):
        process = subprocess.run(
            [str(part) for part in command], cwd=tmp_path, capture_output=True, text=True
        )
        return process.returncode, process.stdout + process.stderr

    def check_command(*command):
        status, output = run_command(*command)
        assert status == 0, output

    check_command(sys.executable, "-m", "build", ROOT, "--outdir", "dist", "--installer", "uv")
    check_command(sys.executable, "-m", "venv", "--without-pip", "clean")
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", "clean/bin/python"]
    wheel = next((tmp_path / "dist").glob("*.whl"))
    program = "clean/bin/caffe-intrinsic"
    check_command(*install, wheel)
    Image.fromarray(photo).save(tmp_path / "p.png")
    check_command(program, "decompose", "p.png", "-o", ".", "--format", "npy")
    np.testing.assert_allclose(
        np.load(tmp_path / "p_albedo.npy"), decompose(photo).albedo, atol=1e-4
    )
    check_command(program, "eval", renders, "--model", "unet-small", "-o", "report")
    check_command(program, "zoo", "export", "unet-small", "-o", "exported")
    assert (tmp_path / "exported/LICENSE").exists() and (tmp_path / "exported/NOTICE").exists()
    train = [program, "train", "paper-shading", "-o", "run", "--data", shards, "--iterations", 2]
    assert "pip install '.[caffe]'" in run_command(*train)[1]
    assert "pip install '.[render]'" in run_command(program, "render", "-o", "r", "--count", 1)[1]
    check_command(*install, f"{wheel}[caffe]")
    check_command(*train)


def test_the_same_weights_in_another_net_are_another_model(tmp_path, empty_cache):
    run_cli("zoo", "export", "paper-shading", "-o", tmp_path / "m")
    download = ["zoo", "download", tmp_path / "m", "--name", "mine"]
    run_cli(*download)
    run_cli(*download)
    deploy = tmp_path / "m/deploy.prototxt"
    card = read_card(tmp_path / "m/readme.md")
    deploy.write_text(deploy.read_text().replace('"ReLU"', '"TanH"'))
    del card.fields["deploy_sha1"]
    (tmp_path / "m/readme.md").write_text(card.text())
    assert "already called" in run_cli_expecting_error(*download)
    run_cli(*download, "--overwrite")
    assert "TanH" in find_model("mine").deploy.read_text()
    assert "already called" in run_cli_expecting_error(
        *download[:-1], "paper-shading", "--overwrite"
    )


def test_a_deeply_nested_card_is_a_one_line_error(tmp_path, empty_cache):
    (tmp_path / "readme.md").write_text(f"---\nnotes: {'[' * 1000}{']' * 1000}\n---\n")
    assert "nested too deeply" in run_cli_expecting_error("zoo", "download", tmp_path)
