"""Installs a model from its card."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from ..engines.model import read_model
from ..errors import IntrinsicError
from ..formats.prototxt import read_net
from ..system.download import NotFoundError, download_file
from ..system.files import create_temporary_path, remove_stale_temporary_files
from .cards import compute_sha1, read_card
from .catalogue import (
    RETINEX_NAMES,
    find_model,
    get_download_directory,
    list_bundled_names,
    sanitise_name,
)
from .urls import MAX_TEXT_BYTES, ModelSource, is_url, open_model_source, resolve_download_url

MAX_WEIGHTS_BYTES = 1 << 31  # protobuf's message size limit


def _fetch_file(location: str, target: Path, sha1: str | None = None) -> None:
    if is_url(location):
        is_weights = target.suffix == ".caffemodel"
        download_file(
            location, target, sha1, is_weights, MAX_WEIGHTS_BYTES if is_weights else MAX_TEXT_BYTES
        )
        return
    shutil.copyfile(location, target)
    if sha1 and compute_sha1(target) != sha1.lower():
        raise IntrinsicError(f"{location} does not have the sha1 {sha1}")


def _fetch_card(source: ModelSource, target: Path) -> None:
    for location in source.card_locations[:-1]:
        with suppress(NotFoundError, FileNotFoundError):
            return _fetch_file(location, target)
    return _fetch_file(source.card_locations[-1], target)


def download_model(model_location: str, name: str | None = None, overwrite: bool = False) -> str:
    """Download and validate the model at `model_location`, and return its installed name.

    No card field is used as a path: files get fixed names, in a directory with a sanitised name.
    """
    source = open_model_source(model_location)
    remove_stale_temporary_files(get_download_directory())
    with create_temporary_path(get_download_directory() / "model") as temporary_directory:
        staging_directory = temporary_directory / "model"
        staging_directory.mkdir(parents=True)
        deploy = staging_directory / "deploy.prototxt"
        weights = staging_directory / "weights.caffemodel"
        _fetch_card(source, staging_directory / "readme.md")
        fields = read_card(staging_directory / "readme.md", model_location).fields
        sha1 = fields.get("sha1", "").lower()
        file_name = fields.get("caffemodel", "")
        if not re.fullmatch("[0-9a-f]{40}", sha1):
            raise IntrinsicError(f"{model_location} has no valid sha1 to check the weights against")
        if not re.fullmatch(r"[^/\\:\0]+\.caffemodel", file_name):
            raise IntrinsicError(
                f"{model_location}: 'caffemodel' must be a plain file name, not '{file_name}'"
            )
        name = sanitise_name(name or fields.get("name") or Path(file_name).stem)
        model_directory = get_download_directory() / name
        is_bundled = name in list_bundled_names()
        existing_model = (
            find_model(name) if is_bundled or (model_directory.exists() and not overwrite) else None
        )
        advice = "" if is_bundled or name in RETINEX_NAMES else ", or add --overwrite"
        name_conflict_error = IntrinsicError(
            f"another model is already called '{name}'; give this one a --name{advice}"
        )
        if name in RETINEX_NAMES or (
            existing_model and compute_sha1(existing_model.weights) != sha1
        ):
            raise name_conflict_error
        _fetch_file(source.resolve_location(source.deploy), deploy, fields.get("deploy_sha1"))
        if url := fields.get("caffemodel_url"):
            download_file(
                resolve_download_url(url, file_name) or url,
                weights,
                sha1,
                max_bytes=MAX_WEIGHTS_BYTES,
            )
        else:
            _fetch_file(source.resolve_location(file_name), weights, sha1)
        try:
            read_model(deploy, weights)
        except IntrinsicError as error:
            raise IntrinsicError(
                f"{model_location}: {error}".replace(f"{staging_directory}{os.sep}", "")
            ) from None
        if existing_model and read_net(existing_model.deploy) != read_net(deploy):
            raise name_conflict_error
        if not existing_model:
            with suppress(FileNotFoundError):
                model_directory.rename(temporary_directory / "replaced")
            staging_directory.rename(model_directory)
    return name
