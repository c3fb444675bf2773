"""The programs in docs/pipelines.md, as they are printed there."""

import re
from unittest.mock import Mock

import cv2
import numpy as np
from helpers import ROOT

from caffe_intrinsic import VideoDecomposer
from caffe_intrinsic.images.colour import encode_srgb


def run_recipe(keyword):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pipelines.md").read_text(), re.DOTALL)
    [program] = [block for block in blocks if keyword in block]
    exec(program, variables := {})
    return variables


def test_the_webcam_loop_shows_each_frames_albedo(photo, monkeypatch):
    frames = [photo[:, shift : shift + 120] for shift in range(3)]
    camera = Mock()
    camera.read.side_effect = [*((True, f[..., ::-1].copy()) for f in frames), (False, None)]
    shown = []
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: camera)
    monkeypatch.setattr(cv2, "waitKey", lambda _: -1)
    monkeypatch.setattr(cv2, "imshow", lambda _, image: shown.append(image))
    run_recipe("VideoCapture")
    results = map(VideoDecomposer("unet-small"), frames)
    expected = [encode_srgb(result.albedo)[..., ::-1] for result in results]
    np.testing.assert_allclose(np.int16(shown), expected, atol=2)


def test_the_preprocessing_step_trains_only_the_head():
    model = run_recipe("load_module")["model"]
    assert all(weight.grad.any() for weight in model.head.parameters())
    assert all(weight.grad is None for weight in model.decomposer.parameters())
