"""The shapes of the `DINOv2` layer: the only layer type that is not Caffe's, for the teacher."""

from collections.abc import Callable

from ..formats.schema import Message, new_message
from .nodes import Node, Shape

WIDTH = 768
BLOCK_COUNT = 12
OUTPUT_BLOCKS = (2, 5, 8, 11)
STRIDE = 16
ADAPTER_RANK = 32
# The input and output widths of a block's linear layers: QKV, projection, and the MLP's two.
LINEAR_SHAPES = ((WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH))


def declare_dinov2(image: Node, declare_param: Callable[[Shape, Message], Node]) -> Node:
    """Return the features of `image`. The layer's eight blobs are its low-rank adapters."""
    adapters = []
    for input_width, output_width in LINEAR_SHAPES:
        gaussian = new_message("FillerParameter", type="gaussian", std=input_width**-0.5)
        adapters.append(declare_param((BLOCK_COUNT, ADAPTER_RANK, input_width), gaussian))
        zero = new_message("FillerParameter")
        adapters.append(declare_param((BLOCK_COUNT, output_width, ADAPTER_RANK), zero))
    grid_size = (-(-side // STRIDE) for side in image.shape[2:])
    shape = image.shape[0], WIDTH * len(OUTPUT_BLOCKS), *grid_size
    return image.apply("dinov2", *adapters, shape=shape)
