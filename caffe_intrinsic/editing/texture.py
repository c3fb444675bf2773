"""Maps a repeating texture onto an image, flat or in perspective."""

from functools import cache

import cv2
import numpy as np

from ..errors import IntrinsicError
from ..images.colour import premultiply_alpha, replicate_channels
from ..images.read import LinearImage
from ..images.resize import resize_image
from ..images.row_blocks import iter_row_blocks
from .albedo_edits import replace_albedo
from .layers import Box, Layers, compute_bounding_box

_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def compute_texture_transform(
    tile: np.ndarray, corners: np.ndarray | None, scale: float
) -> np.ndarray:
    """Return the homography from the image to the plane on which one tile is the unit square."""
    if not 1e-3 <= scale <= 1e3:
        raise IntrinsicError(f"a texture's scale must be between 0.001 and 1000, not {scale}")
    if corners is None:
        return np.diag([1 / tile.shape[1], 1 / tile.shape[0], scale]) / scale
    corners = corners.astype(np.float32)
    if len(corners) != 4 or not cv2.isContourConvex(corners) or cv2.contourArea(corners) < 1:
        raise IntrinsicError("a texture needs four corners, in order round a convex shape")
    matrix = cv2.getPerspectiveTransform(corners, _UNIT_SQUARE / scale)
    return matrix / (matrix[2] @ [*corners.mean(0), 1])  # so depth is positive before the horizon


def warp_texture(tile: np.ndarray, matrix: np.ndarray, box: Box) -> np.ndarray:
    """Return the repeated `tile` over `box` of the image, with trilinear mipmap filtering.

    `matrix` is from `compute_texture_transform`.
    """
    box_rows, box_columns = box
    shape = box_rows.stop - box_rows.start, box_columns.stop - box_columns.start, 3
    texture = np.zeros(shape, np.float32)
    max_level = int(np.log2(max(tile.shape[:2])))
    texels_per_pixel = abs(np.linalg.det(matrix)) * tile.shape[0] * tile.shape[1]

    @cache
    def get_mipmap(level: int) -> np.ndarray:
        return resize_image(tile, *(max(1, round(side / 2**level)) for side in tile.shape[:2]))

    for rows in iter_row_blocks(texture):
        block = texture[rows]
        left = box_columns.start + 0.5
        top = box_rows.start + rows.start + 0.5
        block_matrix = matrix @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
        y, x = (np.arange(side, dtype=np.float32) for side in block.shape[:2])
        slope_x, slope_y, intercept = block_matrix[2].tolist()
        depth = np.add.outer(y * slope_y + intercept, x * slope_x).clip(1e-6)
        levels = (0.5 * float(np.log2(texels_per_pixel)) - 1.5 * np.log2(depth)).clip(0, max_level)
        for level in range(int(levels.min() + 1e-3), int(np.ceil(levels.max() - 1e-3)) + 1):
            height, width = get_mipmap(level).shape[:2]
            warped = cv2.warpPerspective(
                get_mipmap(level),
                [[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]] @ block_matrix,
                block.shape[1::-1],
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_WRAP,
            )
            block += warped * replicate_channels((1 - np.abs(levels - level)).clip(0))
    return texture


def apply_texture(
    layers: Layers,
    weights: np.ndarray,
    texture: LinearImage,
    corners: np.ndarray | None,
    scale: float,
) -> Layers:
    """Cover the (H, W) region `weights` with `texture`. The surface shows through its alpha."""
    matrix = compute_texture_transform(texture.pixels, corners, scale)
    tile = premultiply_alpha(texture.pixels.clip(0, 1), texture.alpha)
    if texture.alpha is None:
        return replace_albedo(
            layers, weights, warp_texture(tile, matrix, compute_bounding_box(weights))
        )
    box = compute_bounding_box(weights)
    alpha = np.zeros_like(weights)
    alpha[box] = warp_texture(replicate_channels(texture.alpha), matrix, box)[..., 0].clip(0, 1)
    weights = weights * alpha
    if not weights.any():
        return layers
    box = compute_bounding_box(weights)
    albedo = warp_texture(tile, matrix, box) / replicate_channels(alpha[box].clip(1e-4))
    return replace_albedo(layers, weights, albedo)
