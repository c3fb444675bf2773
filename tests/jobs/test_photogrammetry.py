"""`decompose` on a photogrammetry set: --only, --mask DIR, --recursive and --consistent."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, _call_main, run_cli, run_cli_expecting_error
from photo_helpers import LATITUDE, make_views, measure_level_spread, save_camera_photo
from PIL import Image
from PIL.ExifTags import IFD
from video_helpers import write_blank_video

from caffe_intrinsic import Decomposer
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.jobs.batch import BatchRun
from caffe_intrinsic.jobs.set_checkpoint import CHECKPOINT_NAME

NAMES = ["a/0.jpg", "a/1.jpg", "b/0.jpg"]
COMMAND = "decompose photos -r -o out --only albedo --model unet-small".split()


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, view in zip(NAMES, make_views(3), strict=True):
        save_camera_photo(Path("photos", name), view)


def list_files(directory):
    paths = Path(directory).rglob("[!.]*.*")
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def read_files(directory):
    return {name: Path(directory, name).read_bytes() for name in list_files(directory)}


def measure_directory_spread(directory):
    return measure_level_spread(
        [read_image(Path(directory, name)).pixels for name in list_files(directory)]
    )


def save_mask(path, first_column):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.tile(np.arange(240) >= first_column, (180, 1))).save(path)


def count_black_columns(path):
    return np.count_nonzero(~read_image(path).pixels.any((0, 2)))


def test_the_manuals_recipes_run():
    text = (ROOT / "docs/photogrammetry.md").read_text()
    for name in NAMES:
        save_mask(f"masks/{name}.png", 8)
    for command in re.findall(r"^caffe-intrinsic (.*)", text.replace("\\\n", ""), re.MULTILINE):
        run_cli(*shlex.split(command, comments=True))
    assert list_files("albedo") == NAMES
    assert measure_directory_spread("albedo") < 0.03
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], namespace)
    assert len(namespace["results"]) == 3 and namespace["results"].unmatched == []


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "exr"])
def test_colmap_reads_the_same_focal_length(suffix, orientation):
    pycolmap = pytest.importorskip("pycolmap")
    source = save_camera_photo(Path("photo.jpg"), make_views(1)[0], orientation)
    run_cli("decompose", source, *COMMAND[3:], "--format", suffix)
    expected = pycolmap.infer_camera_from_image(source)
    actual = pycolmap.infer_camera_from_image(f"out/photo.{suffix}")
    assert expected.has_prior_focal_length and actual.has_prior_focal_length
    assert actual.focal_length == pytest.approx(expected.focal_length, rel=1e-4)


@pytest.mark.parametrize("layer", ["albedo", "shading", "highlights"])
def test_only_writes_one_layer_under_the_inputs_name(layer):
    run_cli(*(argument.replace("albedo", layer) for argument in COMMAND))
    assert list_files("out") == ["a/0.png", "a/1.png", "b/0.png"]
    expected = getattr(Decomposer("unet-small")("photos/b/0.jpg"), layer)
    np.testing.assert_allclose(read_image("out/b/0.png").pixels, expected, atol=1e-3)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_the_location_is_kept_only_on_request(suffix):
    for options, expected in (([], None), (["--keep-location"], LATITUDE)):
        run_cli(*COMMAND, "--format", suffix, *options)
        with Image.open(f"out/a/0.{suffix}") as image:
            assert image.getexif().get_ifd(IFD.GPSInfo).get(2) == expected


def test_each_image_gets_the_mask_with_its_name():
    save_mask("masks/a/0.jpg.png", 10)
    save_mask("masks/1_mask.png", 20)
    save_mask("masks/0.png", 99)  # ambiguous, as two subdirectories have that stem
    assert "b has no mask for it" in run_cli_expecting_error(*COMMAND, "--mask", "masks")
    save_mask("masks/b/0.png", 30)
    run_cli(*COMMAND, "--mask", "masks")
    assert [count_black_columns(f"out/{name}") for name in list_files("out")] == [10, 20, 30]


def test_masks_beside_the_photos_are_not_inputs_and_follow_the_stored_pixels():
    save_camera_photo(Path("set/p.jpg"), make_views(1)[0], orientation=6)
    save_mask("set/p.png", 10)
    run_cli("decompose", "set", *COMMAND[3:], "--mask", "set")
    assert list_files("out") == ["p.png"]
    is_black = ~read_image("out/p.png").pixels.any((1, 2))
    assert np.flatnonzero(is_black).tolist() == list(range(10))


def test_no_input_or_mask_is_replaced():
    save_mask("masks/0.png", 10)
    before = read_files(".")
    options = ["--only", "albedo", "--overwrite"]
    for arguments in ("photos -r -o photos --format jpg", "photos/b --mask masks -o masks"):
        error = run_cli_expecting_error("decompose", *arguments.split(), *options)
        assert "would replace the input" in error
    assert read_files(".") == before


def test_a_name_collision_is_refused_before_anything_is_written():
    error = run_cli_expecting_error("decompose", "photos/a", "photos/b", *COMMAND[3:])
    assert "photos/a/0.jpg and photos/b/0.jpg would both become out/0.png" in error
    assert not Path("out").exists()


def test_results_and_link_cycles_inside_the_input_are_not_followed():
    os.symlink("..", "photos/a/parent")
    for output_directory in ("photos/first", "photos/second", "photos", "photos"):
        run_cli(*COMMAND[:4], output_directory, *COMMAND[5:])
    assert len(list_files("photos")) == 4 * len(NAMES)


def test_both_layers_are_mirrored_and_subdirectories_need_the_flag():
    run_cli("decompose", "photos", "-r", "-o", "out", "--model", "unet-small")
    assert list_files("out")[-2:] == ["b/0_albedo.png", "b/0_shading.png"]
    assert "subdirectory (2)" in run_cli_expecting_error("decompose", "photos", "-o", "out")


def test_only_applies_to_a_video_and_consistent_does_not():
    write_blank_video(Path("clip.mp4"), 2)
    command = ["decompose", "clip.mp4", *COMMAND[3:]]
    assert "clip.mp4 is a video" in run_cli_expecting_error(*command, "--consistent")
    run_cli(*command)
    assert list_files("out") == ["clip.mp4"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format jpg", "needs --only albedo"),
        ("--only shading --format jpg", "needs --only albedo"),
        ("--only albedo --format psd", "holds both layers"),
        ("--only albedo --compare", "--only cannot be used with --compare"),
        ("--consistent --tileable", "--consistent cannot be used with --tileable"),
    ],
)
def test_contradictory_options_are_refused(options, message):
    assert message in run_cli_expecting_error("decompose", "photos", "-o", "out", *options.split())


def test_bad_and_unmatched_views_are_named_and_the_rest_agree(photo):
    Path("photos/empty.jpg").touch()
    save_camera_photo(Path("photos/other.jpg"), photo)
    status, _, errors = _call_main([*COMMAND, "--consistent"])
    assert status == 1
    assert errors.splitlines() == [
        "error: photos/empty.jpg: the file is empty",
        "photos/other.jpg matches no other view, so its albedo is not corrected",
    ]
    Path("out/other.png").unlink()
    assert measure_directory_spread("out") < 0.03


def test_a_changed_set_is_solved_again_and_leftovers_are_named():
    run_cli(*COMMAND, "--consistent")
    before = read_files("out")
    run_cli(*COMMAND, "--consistent")
    assert read_files("out") == before
    Path("photos/a/1.jpg").unlink()
    assert "Kept out/a/1.png, of an earlier set" in _call_main([*COMMAND, "--consistent"])[2]
    assert read_files("out")["a/0.png"] != before["a/0.png"]


@pytest.mark.parametrize("is_changed", [False, True])
def test_an_interrupted_run_resumes_unless_the_set_has_changed(is_changed, monkeypatch):
    decompose_image = BatchRun._decompose_image

    def interrupt_last_view(run, file):
        if file == Path("photos/b/0.jpg"):
            raise KeyboardInterrupt
        decompose_image(run, file)

    with monkeypatch.context() as patch:
        patch.setattr(BatchRun, "_decompose_image", interrupt_last_view)
        assert _call_main([*COMMAND, "--consistent"])[0] == 130
    if is_changed:
        save_camera_photo(Path("photos/b/1.jpg"), make_views(4)[3])
    status, _, errors = _call_main([*COMMAND, "--consistent"])
    assert status == 0
    assert errors == ("" if is_changed else "Resuming: 2 of 3 views are written\n")
    assert measure_directory_spread("out") < 0.03
    assert not Path("out", CHECKPOINT_NAME).exists()
