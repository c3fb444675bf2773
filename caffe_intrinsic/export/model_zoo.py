"""Exports a model as a Model Zoo directory or as an ONNX file."""

import hashlib
import html
import json
import math
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from ..engines.blob_names import HIGHLIGHTS_BLOB, RESULT_BLOBS
from ..engines.model import read_model
from ..engines.to_onnx import convert_to_onnx
from ..errors import IntrinsicError
from ..formats import prototxt
from ..formats.caffemodel import serialise_for_stock_caffe
from ..system.output_manifest import OutputManifest
from ..zoo.cards import Card, compute_sha1, read_card
from ..zoo.catalogue import (
    BUNDLED_DIRECTORY,
    RECIPE_DIRECTORY,
    ModelFiles,
    find_model,
    list_zoo_names,
    sanitise_name,
)
from ..zoo.urls import resolve_download_url

USAGE_HEADING = "## Input and output"
UNSTATED_LICENCE = "unstated"
LICENCE_FILES = ("LICENSE", "NOTICE")
ZENODO_FILE = "zenodo.json"
MIN_INFERENCE_PIXELS = 320 * 240  # as in `decompose`, since prototxts often declare a token size


def export_network_to_onnx(files: ModelFiles) -> bytes:
    """Serialise the net alone. Batch, height and width are dynamic unless a layer fixes them."""
    model = read_model(files.deploy, files.weights)
    graph = model.graph
    shapes = model.infer_dynamic_shapes()
    return convert_to_onnx(graph, model.arrays, graph.outputs, shapes=shapes)


def _render_template(template: str, **context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"), trim_blocks=True
    )
    return environment.get_template(template).render(context)


def _read_run_metadata(files: ModelFiles) -> dict[str, Any]:
    path = files.weights.with_name("run.json")
    return json.loads(path.read_bytes()) if path.exists() else {}


def _find_starting_model(files: ModelFiles) -> ModelFiles | None:
    """Find the zoo's model whose weights the run in `files` started from."""
    if sha256 := _read_run_metadata(files).get("starting_weights_sha256"):
        for model in map(find_model, list_zoo_names()):
            if hashlib.sha256(model.weights.read_bytes()).hexdigest() == sha256:
                return model
    return None


def _build_run_card(files: ModelFiles) -> Card:
    context = _read_run_metadata(files)
    history = files.weights.with_name("history.csv")
    if starting_model := _find_starting_model(files):
        context["starting_weights"] = starting_model.name
    if history.exists():
        context["iterations"], _, context["validation"] = history.read_text().split()[-1].split(",")
    return Card(
        {"license": UNSTATED_LICENCE},
        _render_template("run.md", name=sanitise_name(files.name), **context),
    )


def _build_card(files: ModelFiles, fields: dict[str, str]) -> Card:
    """Return the model's card, updated with `fields` and a section on its use in Caffe."""
    graph = read_model(files.deploy, files.weights).graph
    card = read_card(files.card) if files.card.exists() else _build_run_card(files)
    card.fields |= fields
    if result := next((blob for blob in RESULT_BLOBS if blob in graph.outputs), None):
        blobs = {"inputs": list(graph.inputs), "highlights": HIGHLIGHTS_BLOB in graph.outputs}
        shapes = [node.shape for node in graph.inputs.values()]
        pixel_count = max([MIN_INFERENCE_PIXELS, *(math.prod(shape[2:]) for shape in shapes)])
        usage = _render_template(
            "usage.md", weights=fields["caffemodel"], result=result, pixels=pixel_count, **blobs
        )
        card.body = f"{card.body.partition(USAGE_HEADING)[0].strip()}\n\n{USAGE_HEADING}\n\n{usage}"
    return card


def _read_licence_files(files: ModelFiles) -> dict[str, bytes]:
    directory = files.weights.parent
    is_bundled = directory.parent == BUNDLED_DIRECTORY
    is_wheel_install = RECIPE_DIRECTORY.parent == BUNDLED_DIRECTORY.parent
    if is_bundled and is_wheel_install:
        installed_files = distribution("caffe-intrinsic").files or ()
        paths = [Path(str(file.locate())) for file in installed_files if file.name in LICENCE_FILES]
    else:
        licence_directory = RECIPE_DIRECTORY if is_bundled else directory
        paths = [
            path
            for name in LICENCE_FILES
            for path in licence_directory.glob(f"{name}*")
            if path.is_file()
        ]
    return {path.name: path.read_bytes() for path in paths}


def _build_zenodo_metadata(card: Card, authors: Sequence[str]) -> dict[str, object]:
    name = card.fields["name"]
    licence = card.fields.get("license", UNSTATED_LICENCE)
    summary = card.fields.get("summary", name).rstrip(".")
    description = f"{summary}. A Caffe model; readme.md is its card. Licence: {licence}."
    metadata = {
        "upload_type": "software",
        "title": f"{name}: a Caffe model",
        "description": html.escape(description),
        "creators": [{"name": author} for author in authors],
        "keywords": ["Caffe", "caffemodel"],
        # The field takes one identifier. The description has all of "A AND B".
        "license": licence != UNSTATED_LICENCE and licence.partition(" AND ")[0].lower(),
    }
    return {field: node for field, node in metadata.items() if node}


def export_model_directory(
    files: ModelFiles,
    output_directory: Path,
    url: str | None = None,
    licence: str | None = None,
    authors: Sequence[str] = (),
    overwrite: bool = False,
) -> list[str]:
    """Write a directory for publication, and return the fields that its zenodo.json lacks.

    `url` is the future URL of the caffemodel, of its directory, or of its repository page.
    """
    name = sanitise_name(files.name)
    weights_name = f"{name}.caffemodel"
    weights = serialise_for_stock_caffe(files.weights)
    if other_weights := next(
        (path for path in output_directory.glob("[!.]*.caffemodel") if path.name != weights_name),
        None,
    ):
        raise IntrinsicError(
            f"{output_directory} holds another model, {other_weights.name}; choose a new directory"
        )
    if url:
        direct_url = url if ".caffemodel" in url else f"{url.rstrip('/')}/{quote(weights_name)}"
        url = resolve_download_url(url, weights_name) or direct_url
    fields = {
        "name": name,
        "caffemodel": weights_name,
        "caffemodel_url": url or "",
        "sha1": hashlib.sha1(weights).hexdigest(),
        "caffe_commit": "1.0",
        "deploy_sha1": compute_sha1(files.deploy),
    }
    card = _build_card(files, fields | ({"license": licence} if licence else {}))
    metadata = _build_zenodo_metadata(card, authors)
    starting_model = _find_starting_model(files)
    contents = _read_licence_files(starting_model) if starting_model else {}
    contents |= _read_licence_files(files) | {
        weights_name: weights,
        "deploy.prototxt": files.deploy.read_bytes(),
        ZENODO_FILE: json.dumps(metadata, ensure_ascii=False, indent=2).encode() + b"\n",
        "readme.md": card.text().encode(),
    }
    if files.train_val.exists():
        contents["train_val.prototxt"] = files.train_val.read_bytes()
    if files.solver.exists():
        solver = prototxt.localise_solver(prototxt.read_text(files.solver))
        contents["solver.prototxt"] = solver.encode()
    outputs = OutputManifest(output_directory, files.paths(), overwrite)
    with outputs.open_files(*contents, source=files.weights) as temporary_paths:
        for temporary_path, content in zip(temporary_paths, contents.values(), strict=True):
            temporary_path.write_bytes(content)
    return [field for field in ("creators", "license") if field not in metadata]
