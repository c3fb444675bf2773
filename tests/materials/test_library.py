"""Directories of scanned materials and environment maps."""

import numpy as np
import pytest
from PIL import Image

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.materials.environment_maps import EnvironmentMaps
from caffe_intrinsic.materials.scanned_materials import ScannedMaterials

NORMAL_TILTED_UP = (128, 180, 240)
NORMAL_TILTED_DOWN = (128, 75, 240)


@pytest.mark.parametrize(
    ("colour", "normal", "others"),
    [
        ("Bricks076A.jpg", "Bricks076A_normal.jpg", ""),
        (
            "Bricks076A_1K-JPG_Color.jpg",
            "Bricks076A_1K-JPG_NormalGL.jpg",
            "Bricks076A.png Bricks076A_1K-JPG_NormalDX.jpg Bricks076A_1K-JPG_Roughness.jpg "
            "Bricks076A_1K-JPG_AmbientOcclusion.jpg Bricks076A_1K-JPG_Displacement.jpg",
        ),
        ("Bricks19_col.jpg", "Bricks19_nrm.jpg", "Bricks19_rgh.jpg Bricks19_AO.jpg"),
        (
            "red_brick_diff_4k.jpg",
            "red_brick_nor_gl_4k.png",
            "red_brick_arm_4k.jpg red_brick_rough_4k.jpg",
        ),
        ("rusty_metal_diff_1k.jpg", "rusty_metal_nor_dx_1k.jpg", "rusty_metal_disp_1k.png"),
        ("rusty_metal.jpg", "rusty_metal_normal.jpg", "rusty_metal_roughness.jpg"),
    ],
)
def test_maps_are_identified_by_publisher_suffixes(colour, normal, others, tmp_path):
    directory = tmp_path / "download" / "textures"
    directory.mkdir(parents=True)
    for name in [colour, *others.split()]:
        Image.new("RGB", (16, 8), (200, 90, 40)).save(directory / name)
    half_normals = (
        (NORMAL_TILTED_DOWN, NORMAL_TILTED_UP)
        if "_dx" in normal
        else (NORMAL_TILTED_UP, NORMAL_TILTED_DOWN)
    )
    Image.fromarray(np.uint8(half_normals).repeat(16, 0)[:, None].repeat(32, 1)).save(
        directory / normal
    )
    (material,) = ScannedMaterials(tmp_path).materials
    assert (material.colour_path.name, material.normal_path.name) == (colour, normal)
    assert np.abs(material.read_albedo() - np.array([200, 90, 40])).max() < 3
    assert material.read_height_gradient()[20, :, 1].mean() == pytest.approx(-0.47, abs=0.03)


def test_an_environment_map_is_separated_into_sun_and_fill(library):
    environment_map = EnvironmentMaps(library / "skies").sample(
        np.random.default_rng(0), prefer_sunny=True
    )
    assert environment_map.is_sunny and np.degrees(
        np.arcsin(environment_map.sun_direction[1])
    ) == pytest.approx(45, abs=3)
    np.testing.assert_allclose(
        environment_map.sun_irradiance / environment_map.sun_irradiance[0],
        [1, 0.5, 0.25],
        atol=0.02,
    )
    np.testing.assert_allclose(environment_map.fill_colour, [0.5, 1, 1.5], atol=0.05)


@pytest.mark.parametrize("collection_class", [ScannedMaterials, EnvironmentMaps])
def test_an_empty_directory_is_rejected(collection_class, tmp_path):
    with pytest.raises(IntrinsicError, match="has no"):
        collection_class(tmp_path)
