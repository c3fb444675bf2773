"""Triangle meshes. Y is up, lengths and texture coordinates are in metres."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from ..materials import textures
from ..materials.distributions import sample_log_uniform


@dataclass(frozen=True)
class Mesh:
    points: np.ndarray
    faces: np.ndarray
    uv: np.ndarray
    # A 3D model has its own normals, and texture coordinates that are not lengths.
    normals: np.ndarray | None = None

    def transform(
        self, offset: ArrayLike = 0, yaw: float = 0, pitch: float = 0, scale: float = 1
    ) -> "Mesh":
        """Return a copy: scaled, rotated about x then y (in radians), and translated."""
        rotation = Rotation.from_euler("xy", [pitch, yaw]).as_matrix()
        points = self.points @ (rotation * scale).T + np.asarray(offset)
        if self.normals is None:
            return replace(self, points=points, uv=self.uv * scale)
        return replace(self, points=points, normals=self.normals @ rotation.T)

    def align_to_ground(self) -> "Mesh":
        """Return a copy whose lowest point has y = 0."""
        return replace(self, points=self.points - [0, self.points[:, 1].min(), 0])


def triangulate_grid(points: np.ndarray) -> Mesh:
    """Triangulate an (H, W, 3) grid, with texture coordinates by arc length."""
    row_count, column_count = points.shape[:2]
    index = np.arange(row_count * column_count).reshape(row_count, column_count)
    a = index[:-1, :-1]
    b = index[:-1, 1:]
    c = index[1:, 1:]
    d = index[1:, :-1]
    u, v = (
        np.r_[0, np.linalg.norm(np.diff(points, axis=axis), axis=2).mean(1 - axis).cumsum()]
        for axis in (1, 0)
    )
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    return Mesh(points.reshape(-1, 3), faces, np.dstack(np.meshgrid(u, v)).reshape(-1, 2))


_CORNERS = np.array([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]]) / 2
_CUBE = np.concatenate([np.roll(_CORNERS * side, k, 1) for k in range(3) for side in (1, -1)])
_CUBE_FACES = (np.arange(6)[:, None] * 4 + [0, 1, 2, 0, 2, 3]).reshape(-1, 3)
_CUBE_UV_AXES = np.repeat([[0, 1], [2, 1], [0, 2]], 8, axis=0)


def make_box(size: ArrayLike, centre: ArrayLike = 0) -> Mesh:
    points = _CUBE * np.asarray(size)
    uv = np.take_along_axis(points - points.min(0), _CUBE_UV_AXES, 1)
    return Mesh(points + np.asarray(centre), _CUBE_FACES, uv)


def _generate_heights(rng: Generator, resolution: int) -> np.ndarray:
    return cv2.resize(
        textures.generate_height_map(rng), (resolution, resolution), interpolation=cv2.INTER_AREA
    )


def make_superellipsoid(
    size: ArrayLike, centre: ArrayLike, exponent: float, resolution: int = 28
) -> Mesh:
    """Return an ellipsoid if `exponent` is 2, and a rounded box if it is larger."""
    latitude, longitude = np.meshgrid(
        np.linspace(0.01, np.pi - 0.01, resolution),
        np.linspace(0, 2 * np.pi, resolution),
        indexing="ij",
    )
    ring_radius = np.sin(latitude)
    points = np.dstack(
        [ring_radius * np.sin(longitude), np.cos(latitude), -ring_radius * np.cos(longitude)]
    )
    points /= np.linalg.norm(points, exponent, axis=2, keepdims=True)
    return triangulate_grid(points * np.asarray(size) / 2 + np.asarray(centre))


def make_rock(rng: Generator, resolution: int) -> Mesh:
    """Return a displaced superellipsoid with a diameter of about 1."""
    ellipsoid = make_superellipsoid(
        rng.uniform(0.55, 1, 3), 0, sample_log_uniform(rng, 1.7, 5), resolution
    )
    wave_vectors = rng.normal(0, rng.uniform(2, 8), (3, 8))
    displacement = np.sin(ellipsoid.points @ wave_vectors + rng.uniform(0, 7, 8)).sum(
        1
    ) * rng.uniform(0, 0.06)
    detail = _generate_heights(rng, resolution) * np.sin(np.linspace(0, np.pi, resolution))[:, None]
    detail[:, -1] = detail[:, 0]
    radius = 1 + displacement + detail.ravel() * sample_log_uniform(rng, 0.002, 0.025)
    return replace(ellipsoid, points=ellipsoid.points * radius[:, None])


def make_revolved_surface(radii: np.ndarray, heights: np.ndarray, resolution: int = 32) -> Mesh:
    """Revolve the profile (`radii`, `heights`) about the y axis."""
    angle = np.linspace(0, 2 * np.pi, resolution)
    x = np.outer(radii, np.sin(angle))
    z = np.outer(radii, -np.cos(angle))
    return triangulate_grid(np.dstack([x, np.broadcast_to(heights[:, None], x.shape), z]))


def make_vessel(rng: Generator, resolution: int) -> Mesh:
    """Return an open cup, bowl, vase or bottle with a height of at most 1."""
    knot_count = int(rng.choice([2, 2, 3, 4, 7]))
    profile = make_interp_spline(
        np.linspace(0, 1, knot_count), rng.uniform(0.12, 0.5, knot_count), min(knot_count - 1, 3)
    )
    t = np.linspace(0, 1, resolution // 2)
    radii = profile(t).clip(0.05, 0.6)
    heights = t * rng.uniform(0.3, 1)
    return make_revolved_surface(
        np.r_[radii[0], radii, radii[::-1] - 0.025, 0.001],
        np.r_[0, heights + 0.001, heights[::-1].clip(0.02) + 0.001, 0.02],
        resolution,
    )


def make_bottle(rng: Generator) -> Mesh:
    """Return a closed bottle or jar of height 1."""
    body_radius = rng.uniform(0.12, 0.3)
    neck_radius = body_radius * rng.uniform(0.25, 0.8)
    shoulder_height, shoulder_length = rng.uniform([0.5, 0.03], [0.8, 0.1])
    heights = np.linspace(0.005, 0.995, 30)
    taper = 0.5 + 0.5 * np.tanh((heights - shoulder_height) / shoulder_length)
    radii = body_radius + (neck_radius - body_radius) * taper
    return make_revolved_surface(np.r_[0.001, radii, 0.001], np.r_[0, heights, 1])


def make_tube(control_points: np.ndarray, radius: float, resolution: int = 24) -> Mesh:
    """Sweep a circle along a spline through the (N, 3) `control_points`."""
    curve = make_interp_spline(
        np.linspace(0, 1, len(control_points)), control_points, min(len(control_points) - 1, 3)
    )
    t = np.linspace(0, 1, resolution)
    tangent = curve(t, 1)
    normal = np.cross(tangent, [0.31, 0.12, 0.94])
    frame = np.stack([normal, np.cross(tangent, normal)], 1)
    frame /= np.linalg.norm(frame, axis=2, keepdims=True) + 1e-9
    angle = np.linspace(0, 2 * np.pi, 11)
    return triangulate_grid(
        curve(t)[:, None] + radius * np.c_[np.cos(angle), np.sin(angle)] @ frame
    )


def make_sheet(
    rng: Generator, width: float, height: float, resolution: int, fold_type: str
) -> Mesh:
    """Return a rectangle in the xy plane. `fold_type` is "creased", "draped" or "wrinkled"."""
    x, y = np.meshgrid(*[np.linspace(-0.5, 0.5, resolution)] * 2)
    if fold_type == "creased":
        z = np.zeros_like(x)
        for _ in range(rng.integers(2, 9)):
            facets = rng.normal(0, 1, (3, 3)) * [1, 1, 0.3]
            fold = np.max([a * x + b * y + c for a, b, c in facets], axis=0)
            z += (fold - fold.mean()) * rng.normal(0, 0.13)
        z += _generate_heights(rng, resolution) * sample_log_uniform(rng, 0.0003, 0.004)
    else:
        stretch = rng.uniform(6, 20) if fold_type == "draped" else rng.uniform(1, 4)
        folds = textures.generate_noise(rng, rng.uniform(2, 4) * stretch**0.5, 5, stretch).T
        folds = cv2.resize(folds, (resolution, resolution))
        z = (np.sqrt(folds**2 + 0.05) if rng.random() < 0.5 else folds) * rng.uniform(0.006, 0.025)
    return triangulate_grid(np.dstack([x * width, y * height, (z - z.mean()) * min(width, height)]))


def make_figurine(rng: Generator, resolution: int) -> Mesh:
    """Return a metaball body with limbs, with a diameter of about 1."""
    axis = np.linspace(-0.62, 0.62, resolution, dtype=np.float32)
    sharpness = rng.uniform(50, 130)
    centres = [np.zeros(3)]
    radii = [rng.uniform(0.12, 0.2)]
    for _ in range(rng.integers(5, 12)):
        parent = rng.integers(min(len(centres), 10))
        direction = rng.normal(0, 1, 3) * [1, 1, 0.6]
        centre = centres[parent]
        radius = radii[parent] * rng.uniform(0.4, 0.95)
        centre = centre + direction / np.linalg.norm(direction) * radii[parent] * 0.7
        for _ in range(rng.integers(2, 11)):
            centres.append(centre.clip(radius - 0.52, 0.52 - radius))
            radii.append(max(radius, 1.8 / resolution))
            direction = direction / np.linalg.norm(direction) + rng.normal(0, 0.25, 3)
            centre = centre + direction * radius * 0.7
            radius = radius * rng.uniform(0.83, 1.03)
    field = np.zeros((resolution,) * 3, np.float32)
    for centre, radius in zip(centres, radii, strict=True):
        x, y, z = (axis - centre[:, None].astype(np.float32)) ** 2
        distance = np.sqrt(x[:, None, None] + y[:, None] + z)
        field += np.exp(np.float32(sharpness) * (np.float32(radius) - distance))
    # The blur removes detail finer than the grid, which would show as facets.
    log_field = gaussian_filter(np.log(field + 1e-30), 0.7)
    points, faces, _, _ = marching_cubes(log_field, 0, allow_degenerate=False)
    points = points / (resolution - 1) * 1.24 - 0.62
    return Mesh(points, faces, points[:, :2] + 0.25 * points[:, 2:])
