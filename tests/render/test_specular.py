"""Specular materials and 3D models in the renderer."""

import numpy as np
import pytest
import trimesh
from helpers import run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from caffe_intrinsic.datasets.renders import find_samples
from caffe_intrinsic.materials.models import Models, compute_corner_normals, read_model
from caffe_intrinsic.render import llvm, meshes
from caffe_intrinsic.render.finishes import assign_finishes
from caffe_intrinsic.render.lights import Lighting, LightSource
from caffe_intrinsic.render.materials import Finish, make_plain_material
from caffe_intrinsic.render.scene_types import sample_scene
from caffe_intrinsic.render.scenes import Camera, Scene

SIDE = 33
CENTRE = SIDE // 2, SIDE // 2


def trace_parts(parts, lighting):
    llvm.configure_llvm()
    import mitsuba

    mitsuba.set_variant("llvm_ad_rgb")
    from caffe_intrinsic.render.tracer import trace_scene

    camera = Camera(np.array([0.0, 0, 4]), np.zeros(3), 20, 0)
    return trace_scene(Scene(parts, camera, None), [lighting] * 2, SIDE, SIDE, 0, specular=True)


def make_material(colour, finish):
    material = make_plain_material(np.float32(colour))
    material.finish = finish
    return material


def make_white_furnace():
    unlit = LightSource(np.array([0.0, 50, 0]), np.array([0.0, -1, 0]), 1, np.zeros(3), 0)
    return Lighting(
        [unlit], irradiance_map=np.ones((16, 32, 3)), reflection_map=np.ones((128, 256, 3))
    )


@pytest.mark.parametrize(
    ("finish", "expected_shading", "expected_highlights"),
    [
        (Finish(), 1, 0),
        (Finish("coat", 0.05, 0.04), 0.96, 0.04),
        (Finish("metal", 0.05), 1, 0),
        (Finish("glass", 0.02, 0.05, 1.2), 0.95, 0.05),
    ],
)
def test_a_surface_in_uniform_light_conserves_energy(finish, expected_shading, expected_highlights):
    parts = [(meshes.make_box([4, 4, 0.1]), make_material([0.6, 0.3, 0.1], finish))]
    traced = trace_parts(parts, make_white_furnace())
    np.testing.assert_allclose(traced.noisy_shadings[0].mean((0, 1)), expected_shading, rtol=0.02)
    np.testing.assert_allclose(
        traced.noisy_highlights[0].mean((0, 1)), expected_highlights, atol=0.003
    )


def test_a_highlight_has_the_lights_colour_and_ggx_peak():
    alpha = 0.3
    reflectance = 0.04
    colour = np.array([1.0, 0.5, 0.25])
    parts = [
        (
            meshes.make_box([4, 4, 0.1]),
            make_material([0.02, 0.02, 0.5], Finish("coat", alpha, 0.04)),
        )
    ]
    sun = LightSource(np.array([0.0, 0, 50]), np.array([0.0, 0, -1]), 0.01, colour * 50**2, 0)
    highlights = trace_parts(parts, Lighting([sun])).noisy_highlights[0]
    expected = colour * reflectance / (4 * np.pi * alpha**2)
    np.testing.assert_allclose(highlights[CENTRE], expected, rtol=0.02)
    assert highlights[0, 0, 0] < 0.8 * expected[0]


def test_glass_shows_what_is_behind_it_in_the_shading():
    glass = make_material([0.5, 0.5, 0.5], Finish("glass", 0.02, 0.05, 1.1))
    red_wall = make_material([0.8, 0.02, 0.02], Finish())
    parts = [
        (meshes.make_box([0.5, 0.5, 0.1]), glass),
        (meshes.make_box([9, 9, 0.1], [0, 0, -3]), red_wall),
    ]
    traced = trace_parts(parts, make_white_furnace())
    np.testing.assert_allclose(traced.albedo[CENTRE], 0.5, rtol=1e-3)
    red, green, _ = traced.noisy_shadings[0][CENTRE]
    assert red > 0.5 > 10 * green


def test_finishes_include_glossy_blacks_whites_metal_and_glass():
    materials = []
    for rng in map(np.random.default_rng, range(12)):
        scene = sample_scene(rng, "clutter")
        assign_finishes(rng, scene.parts, scene.isolated)
        materials += dict.fromkeys(material for _, material in scene.parts)
    levels = np.array([material.albedo.mean() for material in materials])
    categories = np.array([material.finish.category for material in materials])
    assert set(categories) == {"matte", "coat", "metal", "glass"}
    assert np.mean((levels < 0.06) & (categories == "coat")) > 0.08
    assert np.mean(levels > 0.6) > 0.1


@given(st.integers(0, 999))
def test_corner_normals_keep_a_boxs_edges_and_smooth_a_sphere(seed):
    rotation = trimesh.transformations.random_rotation_matrix(np.random.default_rng(seed).random(3))
    box = trimesh.creation.box([1, 2, 3], rotation)
    expected = box.face_normals.repeat(3, axis=0)
    np.testing.assert_allclose(compute_corner_normals(box.triangles), expected, atol=1e-5)
    sphere = trimesh.creation.icosphere(1).apply_transform(rotation)
    expected = sphere.triangles.reshape(-1, 3)
    np.testing.assert_allclose(compute_corner_normals(sphere.triangles), expected, atol=0.05)


@pytest.fixture
def model_directory(tmp_path):
    mesh = trimesh.creation.box([0.2, 0.3, 0.2]).apply_translation([5, 5, 5])
    texture = Image.new("RGB", (8, 8), (0, 255, 0))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=texture, metallicFactor=0.0)
    mesh.visual = trimesh.visual.TextureVisuals(np.full((8, 2), 0.5), material)
    (tmp_path / "models").mkdir()
    mesh.export(tmp_path / "models/box.glb")
    return tmp_path / "models"


def test_a_model_stands_on_the_origin_at_its_own_size(model_directory):
    model = Models(model_directory).sample(np.random.default_rng(0), small=True)
    (primitive,) = model.primitives
    np.testing.assert_allclose(primitive.points.min(0), [-0.1, 0, -0.1], atol=1e-5)
    np.testing.assert_allclose(model.extent, [0.2, 0.3, 0.2], atol=1e-5)
    assert (primitive.base_colour == [0, 255, 0]).all()


def test_an_obj_without_a_material_is_grey(tmp_path):
    (tmp_path / "triangle.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    (primitive,) = read_model(tmp_path / "triangle.obj").primitives
    assert np.ptp(primitive.base_colour) == 0 < primitive.base_colour.min()


def test_models_and_highlights_are_rendered(model_directory, tmp_path):
    arguments = ["render", "-o", tmp_path / "out", "--size", "32x24", "--kind", "clutter"]
    arguments += ["--count", 6, "--jobs", 1]
    run_cli(*arguments, "--models", model_directory)
    samples = [files.read() for files in find_samples(tmp_path / "out")]
    red, green, _ = np.concatenate([sample.albedo.reshape(-1, 3) for sample in samples]).T
    assert np.mean(green > 20 * red) > 0.05
    assert all((sample.highlights <= sample.image * 1.01 + 1e-4).all() for sample in samples)
    assert not np.array_equal(samples[0].highlights, samples[1].highlights)
    assert "other models" in run_cli_expecting_error(*arguments)


def test_huge_texture_coordinates_give_an_albedo_from_the_texture(tmp_path):
    rng = np.random.default_rng(0)
    mesh = trimesh.creation.box([0.2, 0.3, 0.2])
    texture = Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=texture)
    mesh.visual = trimesh.visual.TextureVisuals(rng.uniform(-3e9, 3e9, (8, 2)), material)
    mesh.export(tmp_path / "box.glb")
    arguments = ["--size", "32x24", "--kind", "clutter", "--count", 2, "--jobs", 1]
    run_cli("render", "-o", tmp_path / "out", *arguments, "--models", tmp_path)
    for files in find_samples(tmp_path / "out"):
        albedo = files.read().albedo
        assert 0 <= albedo.min() < albedo.max() <= 1


def test_a_damaged_model_is_named(tmp_path):
    (tmp_path / "broken.glb").write_bytes(b"glTF" + bytes(40))
    arguments = ["--kind", "isolated", "--count", 6, "--size", "16x12", "--jobs", 1]
    assert "broken.glb" in run_cli_expecting_error(
        "render", "-o", tmp_path / "out", *arguments, "--models", tmp_path
    )
