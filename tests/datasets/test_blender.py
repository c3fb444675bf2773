from pathlib import Path

import h5py
import numpy as np
import OpenEXR
import pytest
from helpers import run_cli, run_cli_expecting_error

from caffe_intrinsic.datasets.renders import find_samples
from caffe_intrinsic.datasets.shards import read_shard_list
from caffe_intrinsic.images.exr import write_exr

CASES_DIRECTORY = Path(__file__).parent / "blender"
EXPECTED_MEAN = np.array([0.333, 0.251, 0.229])  # of the cases' image
LEFT_HALF_MASK = np.broadcast_to(np.arange(8) < 4, (6, 8))
BLENDER_4 = ("DiffCol", "DiffDir", "DiffInd")
BLENDER_5 = ("Diffuse Color", "Diffuse Direct", "Diffuse Indirect")


def convert_case(case, output_directory):
    run_cli("make-hdf5", CASES_DIRECTORY / case, "-o", output_directory)
    blobs = {}
    for shard in read_shard_list(output_directory / "train.txt") + read_shard_list(
        output_directory / "val.txt"
    ):
        with h5py.File(shard) as file:
            for name, rows in file.items():
                blobs.setdefault(name, []).extend(rows[:])
    return {name: np.array(rows) for name, rows in blobs.items()}


def test_each_numbered_frame_is_a_row(tmp_path):
    means = sorted(convert_case("numbered", tmp_path)["image"].mean((2, 3)).tolist())
    assert means == pytest.approx(np.outer([0.5, 0.5, 1, 1], EXPECTED_MEAN), abs=1e-3)


def test_multilayer_shading_is_the_sum_of_direct_and_indirect(tmp_path):
    rows = convert_case("multilayer", tmp_path)
    assert rows["shading"].mean((2, 3)) == pytest.approx(np.array([[1.2, 1, 0.8]] * 2), abs=1e-3)
    assert rows["image"].mean((0, 2, 3)) == pytest.approx(EXPECTED_MEAN, abs=1e-3)


@pytest.mark.parametrize("case", ["background-alpha", "background-depth"])
def test_the_background_is_masked(case, tmp_path):
    mask = convert_case(case, tmp_path)["mask"]
    assert mask[..., :16].all() and not mask[..., 16:].any()
    assert find_samples(CASES_DIRECTORY / case)[0].read(geometry=False).mask.mean() == 0.5


def make_uniform_image(value):
    return np.full((6, 8, 3), value, "f4")


def write_layers(path, layers, parts=False):
    """`layers` maps a pass's full name to its channels by letter."""
    groups = {
        name: {
            f"{name}.{letter}": np.array(plane, "f4", order="C") for letter, plane in planes.items()
        }
        for name, planes in layers.items()
    }
    if parts:
        file = OpenEXR.File([OpenEXR.Part({}, planes, name) for name, planes in groups.items()])
    else:
        file = OpenEXR.File({}, {k: v for planes in groups.values() for k, v in planes.items()})
    file.write(str(path))


def make_diffuse_layers(view_layer, names):
    return {
        f"{view_layer}.{name}": dict.fromkeys("RGB", make_uniform_image(value)[..., 0])
        for name, value in zip(names, (0.5, 1, 0.25), strict=False)
    }


@pytest.mark.parametrize(("names", "parts"), [(BLENDER_4, False), (BLENDER_5, True)])
@pytest.mark.parametrize(
    "background",
    [
        {"My.Layer.Combined": dict.fromkeys("RGBA", LEFT_HALF_MASK)},
        {"My.Layer.Depth": {"Z": np.where(LEFT_HALF_MASK, 2, 1e10)}},
        {"My.Layer.Depth": {"Z": np.where(LEFT_HALF_MASK, 2, np.inf)}},
    ],
)
def test_multilayer_files_of_blender_4_and_5(names, parts, background, tmp_path):
    others = {
        "Composite.Combined": dict.fromkeys("RGBA", ~LEFT_HALF_MASK),
        "My.Layer.Normal": dict.fromkeys("XYZ", LEFT_HALF_MASK),
    }
    for name in ("Image0001.exr", "shot_02.exr"):
        write_layers(
            tmp_path / name, others | make_diffuse_layers("My.Layer", names) | background, parts
        )
    first, _ = (files.read() for files in find_samples(tmp_path))
    assert (first.albedo == 0.5).all() and (first.shading == 1.25).all()
    assert (first.mask == LEFT_HALF_MASK).all() and first.normals is None


@pytest.mark.parametrize("names", [BLENDER_4, BLENDER_5])
@pytest.mark.parametrize(
    "pattern", ["{0}{1:04d}", "{0}_{1}", "{0}.{1:04d}", "{1:04d}_{0}", "{0}/{1:04d}"]
)
def test_frames_with_a_file_for_each_pass(names, pattern, tmp_path):
    for frame in (9, 10):
        passes = [
            make_uniform_image(0.5),
            make_uniform_image(frame),
            make_uniform_image(0.25),
            np.dstack([make_uniform_image(0), LEFT_HALF_MASK]),
        ]
        for name, pixels in zip((*names, "Image"), passes, strict=True):
            path = tmp_path / "room" / f"{pattern.format(name, frame)}.exr"
            path.parent.mkdir(parents=True, exist_ok=True)
            write_exr(path, pixels)
    samples = find_samples(tmp_path)
    assert [(files.scene, files.read().shading.mean()) for files in samples] == [
        ("room", 9.25),
        ("room", 10.25),
    ]
    assert (samples[0].read().mask == LEFT_HALF_MASK).all()


def test_a_multilayer_frame_takes_the_files_of_its_number(tmp_path):
    write_layers(tmp_path / "shot0007.exr", make_diffuse_layers("View", BLENDER_4))
    write_exr(tmp_path / "mask0007.exr", LEFT_HALF_MASK.astype("f4"))
    [files] = find_samples(tmp_path)
    assert (files.read().mask == LEFT_HALF_MASK).all()


def test_an_unnumbered_pass_applies_to_every_frame(tmp_path):
    for name, value in (("albedo", 0.5), ("shading1", 1), ("shading2", 2)):
        write_exr(tmp_path / f"{name}.exr", make_uniform_image(value))
    assert [files.read().image.mean() for files in find_samples(tmp_path)] == [0.5, 1]


def test_unrelated_files_in_a_sample_directory_are_ignored(tmp_path):
    for name, value in (("albedo", 0.5), ("shading", 2), ("DiffCol", 0.1), ("albedo2", 0.2)):
        write_exr(tmp_path / f"{name}.exr", make_uniform_image(value))
    write_exr(tmp_path / "image.exr", make_uniform_image(1)[:3])
    (tmp_path / "sky.exr").write_text("not an image")
    [files] = find_samples(tmp_path)
    assert (files.read().image == 1).all()


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (make_diffuse_layers("View", BLENDER_4[:2]), "0001.exr lacks a pass: Diffuse Indirect"),
        (
            make_diffuse_layers("View", BLENDER_4[:1]),
            "lacks a pass: Diffuse Direct and Diffuse Indirect",
        ),
        (make_diffuse_layers("View", ["Combined"]), "has no renders"),
        (
            make_diffuse_layers("Back", BLENDER_4) | make_diffuse_layers("Front", BLENDER_4),
            "view layers Back, Front",
        ),
    ],
)
def test_an_unusable_multilayer_file_is_named(layers, message, tmp_path):
    write_layers(tmp_path / "0001.exr", layers)
    assert message in run_cli_expecting_error("make-hdf5", tmp_path, "-o", tmp_path / "out")


def test_a_frame_that_lacks_a_pass_is_named(tmp_path):
    for name in ("albedo0001", "shading0001", "albedo0002"):
        write_exr(tmp_path / f"{name}.exr", make_uniform_image(1))
    assert "shading0002.exr" in run_cli_expecting_error(
        "make-hdf5", tmp_path, "-o", tmp_path / "out"
    )
