"""A model whose highlights are known, whatever the bundled weights are."""

import numpy as np

from caffe_intrinsic.formats.caffemodel import write_weights

WHITE = 0.5
DEPLOY = f"""
layer {{ name: "input" type: "Input" top: "image" input_param {{ shape {{ dim: 1 dim: 3 dim: 8 dim: 8 }} }} }}
layer {{ name: "light" type: "Convolution" bottom: "image" top: "shading" convolution_param {{ num_output: 3 kernel_size: 1 }} }}
layer {{ name: "excess" type: "Power" bottom: "image" top: "excess" power_param {{ shift: -{WHITE} }} }}
layer {{ name: "gloss" type: "ReLU" bottom: "excess" top: "highlights" }}
"""


def write_glossy_model(directory):
    """Its shading is 0.3 plus the image's intensity, and its highlights are the excess over WHITE."""
    directory.mkdir()
    (directory / "deploy.prototxt").write_text(DEPLOY)
    blobs = [np.full((3, 3, 1, 1), 1 / 3, np.float32), np.full(3, 0.3, np.float32)]
    write_weights(directory / "glossy.caffemodel", {"light": blobs})
    return directory
