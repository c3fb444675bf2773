"""Resolves a model name or path to the model's files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import IntrinsicError
from ..system.files import PathLike, get_cache_directory

DEFAULT_MODEL = "unet-large"
VIDEO_MODEL = "unet-small"
RETINEX_NAMES = ("retinex", "retinex-per-channel")
RANGES_FILE = "ranges.json"
BUNDLED_DIRECTORY = Path(__file__).parent / "models"
# A wheel carries prototxt/ and solvers/ inside the package; a checkout has them at its top.
_PACKAGED_RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
RECIPE_DIRECTORY = (
    _PACKAGED_RECIPE_DIRECTORY if _PACKAGED_RECIPE_DIRECTORY.is_dir() else Path(__file__).parents[2]
)


@dataclass(frozen=True)
class ModelFiles:
    name: str
    deploy: Path
    weights: Path
    train_val: Path  # this and the next two need not exist
    solver: Path
    card: Path
    ranges: Path | None = None  # of a bundled model that can run in 8 bits

    def paths(self) -> list[Path]:
        return [self.deploy, self.weights, self.train_val, self.solver, self.card]


def sanitise_name(text: str) -> str:
    """Reduce `text` to characters that are safe in a file name and on a command line."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:80].strip(".-") or "model"


def get_download_directory() -> Path:
    return get_cache_directory() / "models"


def list_bundled_names() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED_DIRECTORY.glob("*/*.caffemodel"))


def list_zoo_names() -> list[str]:
    return list_bundled_names() + sorted(
        path.parent.name for path in get_download_directory().glob("[!.]*/readme.md")
    )


def get_bundled_solver(name: str) -> Path:
    return RECIPE_DIRECTORY / "solvers" / f"{name}.prototxt"


def _find_model_files(directory: Path, weights_path: Path | None = None) -> ModelFiles:
    weights = [weights_path] if weights_path else sorted(directory.glob("[!.]*.caffemodel"))
    if not (directory / "deploy.prototxt").is_file():
        raise IntrinsicError(f"{directory} is not a model directory: it has no deploy.prototxt")
    if len(weights) != 1:
        weights_names = ", ".join(path.name for path in weights) or "none"
        raise IntrinsicError(
            f"{directory} must hold exactly one .caffemodel, but has {weights_names}"
        )
    optional_paths = (
        directory / name for name in ("train_val.prototxt", "solver.prototxt", "readme.md")
    )
    return ModelFiles(
        directory.resolve().name, directory / "deploy.prototxt", weights[0], *optional_paths
    )


def find_model(model: PathLike) -> ModelFiles:
    """Resolve `model`. A bare name is a zoo model; `./name` or a Path is a directory or weights."""
    name = os.fspath(model)
    if isinstance(model, str) and name in list_bundled_names():
        net_directory = RECIPE_DIRECTORY / "prototxt" / name
        model_directory = BUNDLED_DIRECTORY / name
        has_last_stage = (
            net_directory / "last.prototxt"
        ).exists()  # only a U-Net's last stage has all layers
        return ModelFiles(
            name,
            net_directory / "deploy.prototxt",
            model_directory / f"{name}.caffemodel",
            net_directory / ("last.prototxt" if has_last_stage else "train_val.prototxt"),
            get_bundled_solver(f"{name}-last" if has_last_stage else name),
            model_directory / "readme.md",
            model_directory / RANGES_FILE if (model_directory / RANGES_FILE).exists() else None,
        )
    if isinstance(model, str) and name in list_zoo_names():
        return _find_model_files(get_download_directory() / name)
    if Path(name).is_dir():
        return _find_model_files(Path(name))
    if Path(name).is_file():
        if Path(name).suffix != ".caffemodel":
            raise IntrinsicError(
                f"{name} is a file: give the model's directory, or its .caffemodel"
            )
        return _find_model_files(Path(name).parent, Path(name))
    if name in RETINEX_NAMES:
        raise IntrinsicError(f"{name} is not a network, so it has no model files")
    known = ", ".join([*list_zoo_names(), *RETINEX_NAMES])
    raise IntrinsicError(f"there is no model or directory '{name}'; the models are {known}")
