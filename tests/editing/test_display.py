import numpy as np
import pytest

from caffe_intrinsic import Decomposition, IntrinsicError, decompose


def test_the_image_layer_equals_the_input(photo):
    result = decompose(photo, "retinex")
    np.testing.assert_array_equal(result.to_uint8("image"), photo)
    np.testing.assert_array_equal(result.to_uint8("image", bgr=True), photo[..., ::-1])
    assert not result.to_uint8("highlights").any()


@pytest.mark.parametrize("exposure", [1e-3, 50])
def test_only_the_shading_is_normalised(exposure):
    albedo = np.full((10, 10, 3), 0.216, np.float32)
    shading = np.full_like(albedo, exposure)
    shading[0] *= 0.216
    shading[1] = 0
    result = Decomposition(albedo, shading)
    assert result.to_uint8("shading")[:3, 0, 0].tolist() == [128, 0, 255]
    assert (result.to_uint8("albedo") == 128).all()


def test_an_unknown_layer_is_refused(photo):
    with pytest.raises(IntrinsicError, match=r"layer must be one of .* got 'mask'"):
        decompose(photo, "retinex").to_uint8("mask")
