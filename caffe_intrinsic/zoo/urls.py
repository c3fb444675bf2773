"""Resolves a page URL, DOI or path to the locations of a model's files."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from ..errors import IntrinsicError
from ..system.download import NotFoundError, download_file

CARD_NAMES = ("readme.md", "README.md")
DEPLOY_NAME = "deploy.prototxt"
MAX_TEXT_BYTES = 1 << 24

_LATEST = "/versions/latest"
_SITE = r"https?://[^/]+"
_FILE = r"(?P<file>[^/]+)"
_REPOSITORY = rf"{_SITE}/[^/]+/[^/]+"
_HUB = r"https?://(?:huggingface|hf)\.co/(?:datasets/)?[^/]+/[^/]+"
# Page URL patterns, each with the download URL of a sibling file. The first match is used.
_DOWNLOAD_URL_TEMPLATES = {
    # Zenodo
    rf"({_SITE}/api/records/\d+)(?:/files(?:/{_FILE}(?:/content)?)?)?": r"\1/files/<name>/content",
    rf"({_SITE}/records?/\d+)(?:/(?:files|preview)/{_FILE})?": r"\1/files/<name>",
    # Hugging Face
    rf"({_HUB})": r"\1/resolve/main/<name>",
    rf"({_HUB})/tree/(.+)": r"\1/resolve/\2/<name>",
    rf"({_HUB})/(?:blob|raw)/(.+)/{_FILE}": r"\1/resolve/\2/<name>",
    # GitHub
    rf"({_REPOSITORY}/releases)(?:/latest)?": r"\1/latest/download/<name>",
    rf"({_REPOSITORY}/releases)/tag/(.+)": r"\1/download/\2/<name>",
    rf"({_REPOSITORY})/tree/(.+)": r"\1/raw/\2/<name>",
    rf"({_REPOSITORY})/blob/(.+)/{_FILE}": r"\1/raw/\2/<name>",
    r"(https?://(?:www\.)?github\.com/[^/]+/[^/]+?)(?:\.git)?": r"\1/raw/HEAD/<name>",
}
_DOI = r"(?i)(?:https?://(?:dx\.)?doi\.org/|doi:)?10\.5281(?:/|%2F)zenodo\.(\d+)"
# A record's DOI page or badge image, on zenodo.org or its sandbox.
_DOI_PAGE = rf"(?i)({_SITE})/(?:badge/)?doi/10\.\d+(?:/|%2F)zenodo\.(\d+)(?:\.svg)?"
_RECORD = rf"({_SITE})(?:/api)?/records?/(\d+)(?:/files|(?P<latest>(?:/versions)?/latest))?"
_GIST = r"https?://gist\.github\.com/(?:[^/]+/)?([0-9a-f]+(?:/[0-9a-f]{40})?)(?:\.git)?"


@dataclass(frozen=True)
class ModelSource:
    """The locations of a model's files. A location is a download URL or a path."""

    resolve_location: Callable[[str], str]
    card_locations: Sequence[str]  # in order of preference
    deploy: str = DEPLOY_NAME


def is_url(location: str) -> bool:
    return "://" in location


def _normalise_url(url: str) -> str:
    """Strip the query, fragment and trailing slash, and map a Zenodo DOI to its record URL."""
    page = re.split("[?#]", url)[0].rstrip("/")
    if doi := re.fullmatch(_DOI_PAGE, page):
        return f"{doi[1]}/records/{doi[2]}"
    doi = re.fullmatch(_DOI, page)
    return f"https://zenodo.org/records/{doi[1]}" if doi else page


def _match_service_url(url: str) -> tuple[str, str] | None:
    """Return the download URL template of a known service, and the file name in `url`, if any."""
    for pattern, template in _DOWNLOAD_URL_TEMPLATES.items():
        if match := re.fullmatch(pattern, _normalise_url(url)):
            query = "".join(url.partition("#")[0].partition("?")[1:])  # it may hold a token
            return match.expand(template) + query, match.groupdict().get("file") or ""
    return None


def _split_generic_url(url: str) -> tuple[str, str]:
    """Return the URL template for files in the same directory as `url`, and its file name."""
    if not (parts := re.match(r"(?i)(https?://[^/?#]+(?:/[^?#]*(?=/))?)/?([^?#]*)", url)):
        raise IntrinsicError(f"only http and https URLs are supported, not '{url}'")
    return f"{parts[1]}/<name>", parts[2]


def resolve_download_url(url: str, name: str) -> str | None:
    """Return the download URL of the file that a service's page shows, or else of `name`."""
    service_match = _match_service_url(url)
    return service_match and service_match[0].replace("<name>", service_match[1] or quote(name))


def _open_api_listing(
    url: str, api_url: str, parse_files: Callable[[Any], dict[str, str]]
) -> ModelSource:
    """Open the model whose files are listed in the JSON response from `api_url`."""
    with TemporaryDirectory() as temporary_directory:
        download_file(
            api_url,
            response_path := Path(temporary_directory, "response"),
            progress=False,
            max_bytes=MAX_TEXT_BYTES,
        )
        try:
            files = parse_files(json.loads(response_path.read_bytes()))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise IntrinsicError(f"{api_url} did not answer with a list of files") from None

    def resolve_location(name: str) -> str:
        if not is_url(str(files.get(name))):
            raise IntrinsicError(f"{url} has no {name}; it has {', '.join(files) or 'no files'}")
        return files[name]

    card = next((name for name in files if name.lower() == CARD_NAMES[0]), CARD_NAMES[0])
    # Gists of Caffe's Model Zoo often have a name such as VGG_16_deploy.prototxt.
    deploy_names = [name for name in files if re.search(r"deploy.*\.prototxt$", name)]
    return ModelSource(
        resolve_location,
        [resolve_location(card)],
        deploy_names[0] if len(deploy_names) == 1 else DEPLOY_NAME,
    )


def _open_zenodo_record(url: str, api_url: str) -> ModelSource:
    def parse_files(record: Any) -> dict[str, str]:
        return {str(file["key"]): file["links"]["self"] for file in record["files"]}

    try:
        return _open_api_listing(url, api_url, parse_files)
    except NotFoundError:  # the ID may be a concept ID, which covers all versions
        if api_url.endswith(_LATEST):
            raise
        return _open_api_listing(url, api_url + _LATEST, parse_files)


def _parse_gist_files(gist: Any) -> dict[str, str]:
    return {name: file["raw_url"] for name, file in gist["files"].items()}


def open_model_source(location: str) -> ModelSource:
    """Open `location`: the URL or path of the card, another model file, or their directory."""
    page = _normalise_url(location)
    if record := re.fullmatch(_RECORD, page):
        version = _LATEST if record["latest"] else ""
        return _open_zenodo_record(location, f"{record[1]}/api/records/{record[2]}{version}")
    if gist := re.fullmatch(_GIST, page):
        return _open_api_listing(
            location, f"https://api.github.com/gists/{gist[1]}", _parse_gist_files
        )
    if is_url(location):
        template, file_name = _match_service_url(location) or _split_generic_url(location)
        card = resolve_download_url(location, file_name) or location

        def resolve_location(name: str) -> str:
            return template.replace("<name>", quote(name))
    else:
        path = Path(location)
        directory, file_name, card = (
            (path, "", "") if path.is_dir() else (path.parent, path.name, location)
        )

        def resolve_location(name: str) -> str:
            return str(directory / name)

    is_card = file_name and not file_name.endswith((".caffemodel", ".prototxt", ".json"))
    return ModelSource(
        resolve_location, [card] if is_card else [*map(resolve_location, CARD_NAMES)]
    )
