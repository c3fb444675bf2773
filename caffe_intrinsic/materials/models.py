"""A directory of textured 3D models."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from ..errors import IntrinsicError, prefix_errors
from ..images.colour import decode_to_linear, encode_srgb
from ..images.resize import resize_image

SUFFIXES = (".glb", ".gltf", ".obj")
TEXTURE_SIDE = 256  # the tracer needs a power of two
MAX_TRIANGLE_COUNT = 500_000
MAX_SMALL_EXTENT = 0.6  # metres; a larger model stands on the floor
CREASE_COSINE = 0.72  # faces that meet at more than 44 degrees keep a sharp edge
SIZE_CLASS_ATTEMPTS = 20


@dataclass(frozen=True)
class Primitive:
    """Triangles with one material. Each three rows of the (3T, ...) arrays are one triangle."""

    points: np.ndarray  # metres, y up
    normals: np.ndarray
    uv: np.ndarray
    base_colour: np.ndarray  # (S, S, 3) uint8 sRGB
    metallic: bool
    roughness: float  # perceptual, as in glTF


@dataclass(frozen=True)
class Model:
    """Centred on the y axis, with its lowest point at y = 0."""

    primitives: list[Primitive]
    extent: np.ndarray


def compute_corner_normals(triangles: np.ndarray) -> np.ndarray:
    """Return (3T, 3) normals for (T, 3, 3) `triangles`: smooth across seams, sharp at creases."""
    edges = triangles[:, 1:] - triangles[:, :1]
    weighted = np.cross(edges[:, 0], edges[:, 1]).repeat(3, axis=0)
    unit = weighted / (np.linalg.norm(weighted, axis=1, keepdims=True) + 1e-20)
    positions = np.ascontiguousarray(triangles, np.float32).reshape(-1, 3) + np.float32(0)
    _, vertex = np.unique(positions.view("V12").ravel(), return_inverse=True)
    incidence = sparse.csr_array((np.ones(len(vertex)), (np.arange(len(vertex)), vertex)))
    pairs = (incidence @ incidence.T).tocoo()
    pairs.data = 1.0 * (np.einsum("ij,ij->i", unit[pairs.row], unit[pairs.col]) > CREASE_COSINE)
    normals = pairs @ weighted
    return np.float32(normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20))


def _convert_mesh(mesh: Any, origin: np.ndarray) -> Primitive:
    visual = mesh.visual if mesh.visual.kind == "texture" else mesh.visual.to_texture()
    material = visual.material
    if hasattr(material, "to_pbr"):
        material = material.to_pbr()
    colour = np.ones((1, 1, 3), np.float32)
    uv = np.zeros((mesh.faces.size, 2), np.float32)
    if material.baseColorTexture is not None and visual.uv is not None:
        texture = decode_to_linear(np.asarray(material.baseColorTexture.convert("RGB")))
        colour = resize_image(texture, TEXTURE_SIDE, TEXTURE_SIDE)
        uv = np.float32(visual.uv[mesh.faces.ravel()])
    if material.baseColorFactor is not None:
        colour = colour * np.float32(material.baseColorFactor[:3] / 255)
    # With a map, the factors are only its multipliers, and are usually 1.
    has_map = material.metallicRoughnessTexture is not None
    return Primitive(
        np.float32(mesh.triangles.reshape(-1, 3) - origin),
        compute_corner_normals(np.asarray(mesh.triangles)),
        uv,
        encode_srgb(colour),
        metallic=not has_map and (material.metallicFactor or 0) > 0.5,
        roughness=0.5 if has_map or material.roughnessFactor is None else material.roughnessFactor,
    )


@lru_cache(2000)
def read_model(path: Path) -> Model:
    import trimesh

    with prefix_errors(path):
        try:
            geometry = trimesh.load_scene(path, process=False).dump()
        except (ValueError, LookupError, TypeError, NotImplementedError) as error:
            raise IntrinsicError(f"cannot read the 3D model: {error}") from None
        meshes = [mesh for mesh in geometry if isinstance(mesh, trimesh.Trimesh) and mesh.area > 0]
        triangle_count = sum(len(mesh.faces) for mesh in meshes)
        if not 0 < triangle_count <= MAX_TRIANGLE_COUNT:
            raise IntrinsicError(
                f"a 3D model must have 1 to {MAX_TRIANGLE_COUNT:,} triangles, "
                f"got {triangle_count:,}"
            )
    corners = np.concatenate([mesh.bounds for mesh in meshes])
    min_corner = corners.min(0)
    max_corner = corners.max(0)
    origin = np.where([False, True, False], min_corner, (min_corner + max_corner) / 2)
    return Model([_convert_mesh(mesh, origin) for mesh in meshes], max_corner - min_corner)


class Models:
    def __init__(self, directory: Path) -> None:
        files = sorted(directory.rglob("[!.]*"))
        self.paths = [path for path in files if path.suffix.lower() in SUFFIXES]
        if not self.paths:
            raise IntrinsicError(f"{directory} has no 3D models ({', '.join(SUFFIXES)})")

    def list_files(self) -> list[Path]:
        return self.paths

    def sample(self, rng: Generator, small: bool) -> Model:
        """Return a random model, of the size class `small` if the directory has one."""
        for index in rng.integers(len(self.paths), size=SIZE_CLASS_ATTEMPTS):
            model = read_model(self.paths[index])
            if (model.extent.max() <= MAX_SMALL_EXTENT) == small:
                break
        return model
