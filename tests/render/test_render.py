"""Scene sampling and the renders directory."""

import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic.cli import render as render_cli
from caffe_intrinsic.datasets.renders import find_samples
from caffe_intrinsic.render import lights
from caffe_intrinsic.render.scene_types import SCENE_MIXES, SCENE_TYPES, sample_scene


def test_rendered_passes_are_within_their_ranges(renders):
    samples = [files.read() for files in find_samples(renders)]
    assert len(samples) == 16 and (renders / "contact-sheet.png").exists()
    for sample in samples:
        assert sample.mask.shape == (48, 64) and sample.mask.any()
        assert 0 < sample.albedo.min() <= sample.albedo.max() < 1
        assert sample.depth[sample.mask].min() > 0
        normals = sample.normals[sample.mask]
        np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=2e-3)
        assert normals[:, 2].mean() > 0.2
    np.testing.assert_array_equal(samples[0].albedo, samples[1].albedo)
    assert not np.allclose(samples[0].shading, samples[1].shading, atol=0.01)


def test_a_sample_depends_only_on_the_seed_and_its_index(renders, tmp_path):
    arguments = ["render", "-o", tmp_path, "--size", "64x48", "--jobs", 1]
    run_cli(*arguments, "--seed", 5, "--count", 7, "--shard", "1/2")
    modification_times = {
        files.directory: files.directory.stat().st_mtime_ns for files in find_samples(tmp_path)
    }
    assert len(modification_times) == 3
    run_cli(*arguments, "--seed", 5, "--count", 8)
    assert modification_times == {
        directory: directory.stat().st_mtime_ns for directory in modification_times
    }
    for actual, expected in zip(find_samples(tmp_path), find_samples(renders)[:8], strict=True):
        np.testing.assert_array_equal(actual.read().image, expected.read().image)
    assert "seed 5" in run_cli_expecting_error(*arguments, "--seed", 6, "--count", 8)


@given(st.integers(0, 10**6), st.sampled_from([*SCENE_TYPES, *SCENE_MIXES]))
def test_any_seed_builds_a_finite_scene(seed, scene_type):
    rng = np.random.default_rng(seed)
    scene = sample_scene(rng, scene_type)
    assert all(np.isfinite(mesh.points).all() for mesh, _ in scene.parts)
    sources = scene.sample_lighting(rng).apply_white_balance(rng).sources
    assert 1 <= len(sources) <= lights.MAX_SOURCES
    assert all(np.isfinite(source.to_array()).all() for source in sources)


def test_d65_is_white():
    np.testing.assert_allclose(lights.compute_daylight_colour(6504), 1, atol=0.005)


def test_the_command_offers_every_scene_type():
    assert sorted(render_cli.KINDS) == sorted([*SCENE_TYPES, *SCENE_MIXES])


def test_a_missing_gpu_is_named_before_anything_is_written(tmp_path):
    assert "no GPU 63" in run_cli_expecting_error(
        "render", "-o", tmp_path / "out", "--count", 2, "--gpu", 63
    )
    assert not (tmp_path / "out").exists()


def test_scanned_materials_and_environment_maps_are_rendered_and_recorded(library, tmp_path):
    arguments = ["render", "-o", tmp_path / "out", "--size", "32x24", "--kind", "ground"]
    arguments += ["--count", 8, "--jobs", 1, "--materials", library / "materials"]
    run_cli(*arguments, "--skies", library / "skies")
    samples = [files.read() for files in find_samples(tmp_path / "out")]
    red, green, _ = np.concatenate([sample.albedo.reshape(-1, 3) for sample in samples]).T
    assert np.mean(green > 5 * red) > 0.4  # the only scanned material is green
    shading = np.concatenate([sample.shading[sample.mask] for sample in samples])
    assert np.mean(shading[:, 0] > 1.5 * shading[:, 2]) > 0.15  # the sun is red
    assert "other skies" in run_cli_expecting_error(*arguments)
    assert str(library) not in (tmp_path / "out/render.json").read_text()


@pytest.mark.parametrize("name", ["render.json", "contact-sheet.png"])
def test_an_existing_user_file_is_not_overwritten(name, tmp_path):
    (tmp_path / name).write_text("user data")
    assert name in run_cli_expecting_error(
        "render", "-o", tmp_path, "--count", 2, "--size", "16x12"
    )
    assert (tmp_path / name).read_text() == "user data"
