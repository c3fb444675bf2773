"""A directory of tileable base-colour maps and their normal maps."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ..errors import IntrinsicError
from ..images.colour import encode_srgb
from ..images.file_types import IMAGE_SUFFIXES
from ..images.read import read_image
from ..images.resize import resize_image

TEXTURE_SIDE = 512  # the tracer needs a power of two
# For a keyword in a material's name: its categories, and its tile size in metres.
CATEGORIES_BY_KEYWORD = {
    "fabric|carpet|leather|denim|wool|cloth|rope": ("cloth", 0.5),
    "aerial": ("soil", 12),
    "bark|rock(?!s)|cliff": ("stone", 1.6),
    "ground|grass|gravel|mud|sand(?!stone)|soil|moss|leaves|snow|rocks|pebble": ("soil", 1.6),
    "asphalt|road|pav|path|cobble|track|concrete": ("paving wall stone", 2),
    "plank|parquet|wood.*floor|laminate": ("floor wood", 1.8),
    "wood|veneer": ("wood", 1),
    "brick|block|stone|slate": ("wall paving", 1.8),
    "tile|marble|onyx|floor|terrazzo": ("floor wall paving", 1.5),
    "plaster|wall|facade|corrugated|roof": ("wall", 2),
    "": ("other", 1),
}
# The suffixes of ambientCG and Poly Haven: Bricks076A_1K-JPG_Color, sand_01_nor_gl_4k.
_FILE_STEM_PATTERN = re.compile(
    r"(?P<asset>.+?)(?:_\d+k(?:-\w{3})?)?(?:[_-](?:"
    r"(?P<colour>col(?:ou?r)?|diff(?:use)?|albedo|base_?colou?r)"
    r"|(?P<normal>(?:normal|nor|nrm)_?(?:gl)?)|(?P<flipped>(?:normal|nor)_?dx)"
    r"|(?P<other>rough(?:ness|_ao)?|rgh|disp(?:lacement)?|height|bump|ambientocclusion|ao|arm"
    r"|metal(?:ness|lic)?|met|spec(?:ular|_ior)?|opacity|alpha|mask|emission|preview)"
    r"))?(?:_\d+k)?"
)


@dataclass(frozen=True)
class ScannedMaterial:
    colour_path: Path
    normal_path: Path | None
    is_green_down: bool  # DirectX's convention
    categories: frozenset[str]
    tile_size: float

    def read_albedo(self) -> np.ndarray:
        """Return (TEXTURE_SIDE, TEXTURE_SIDE, 3) uint8 sRGB, which lets a library fit in memory."""
        return _read_albedo(self.colour_path)

    def read_height_gradient(self) -> np.ndarray | None:
        """Return (dh/du, dh/dv), with v up, at half the albedo's resolution."""
        return (
            _read_height_gradient(self.normal_path, self.is_green_down)
            if self.normal_path
            else None
        )


@lru_cache(1000)
def _read_albedo(path: Path) -> np.ndarray:
    return encode_srgb(resize_image(read_image(path).pixels, TEXTURE_SIDE, TEXTURE_SIDE))


@lru_cache(1000)
def _read_height_gradient(path: Path, is_green_down: bool) -> np.ndarray:
    normals = (
        resize_image(read_image(path, linear=True).pixels, TEXTURE_SIDE // 2, TEXTURE_SIDE // 2) * 2
        - 1
    )
    gradient = -normals[..., :2] / normals[..., 2:].clip(0.3)
    gradient[..., 1] *= -1 if is_green_down else 1
    return np.ascontiguousarray(gradient - gradient.mean((0, 1)))


def find_images(directory: Path) -> list[Path]:
    return [
        path for path in sorted(directory.rglob("[!.]*")) if path.suffix.lower() in IMAGE_SUFFIXES
    ]


def _find_scanned_materials(directory: Path) -> list[ScannedMaterial]:
    assets: dict[str, dict[str, Path]] = {}
    candidates = [
        (_FILE_STEM_PATTERN.fullmatch(path.stem.lower()), path) for path in find_images(directory)
    ]
    matches = [(match, path) for match, path in candidates if match]
    for match, path in sorted(matches, key=lambda pair: bool(pair[0]["other"])):
        asset = match["asset"]
        role = match.lastgroup or "asset"
        if role == "other" and asset not in assets and not re.search(r"_\d+k", match[0]):
            asset = match[0]  # "rusty_metal" is a material's name, not a metalness map
            role = "asset"
        assets.setdefault(asset, {}).setdefault(role, path)
    scanned_materials = []
    for asset, maps in sorted(assets.items()):
        # Beside a named colour map, the file with the bare name is ambientCG's preview.
        if colour_path := maps.get("colour") or maps.get("asset"):
            categories, tile_size = next(
                entry
                for pattern, entry in CATEGORIES_BY_KEYWORD.items()
                if re.search(pattern, asset)
            )
            normal_path = maps.get("normal") or maps.get("flipped")
            category_set = frozenset(categories.split())
            scanned_materials.append(
                ScannedMaterial(
                    colour_path, normal_path, "normal" not in maps, category_set, tile_size
                )
            )
    return scanned_materials


class ScannedMaterials:
    def __init__(self, directory: Path) -> None:
        self.materials = _find_scanned_materials(directory)
        if not self.materials:
            raise IntrinsicError(f"{directory} has no base-colour maps")

    def list_files(self) -> list[Path]:
        return [
            path
            for scanned_material in self.materials
            for path in (scanned_material.colour_path, scanned_material.normal_path)
            if path
        ]

    def sample(self, rng: Generator, categories: str = "") -> ScannedMaterial:
        """Return a material in any of the space-separated `categories`, or any if none matches."""
        requested = categories.split()
        matching = [
            scanned_material
            for scanned_material in self.materials
            if not scanned_material.categories.isdisjoint(requested)
        ] or self.materials
        return matching[rng.integers(len(matching))]
