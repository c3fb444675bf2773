import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import pyvips
from glossy import WHITE, write_glossy_model
from helpers import COMMAND, run_cli, run_cli_expecting_error
from PIL import Image

from caffe_intrinsic import decompose
from caffe_intrinsic.editing.scribbles import Stroke, rasterise_strokes
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb
from caffe_intrinsic.images.metadata import ImageMetadata
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.write import write_image


@pytest.fixture
def workspace(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photo).save("p.png")
    decompose(photo).save("p_albedo.png", "p_shading.png")
    return tmp_path


def run_compose(*options):
    run_cli("compose", *options, "-o", "out.png")
    return np.asarray(Image.open("out.png")).astype(int)


def resave(name, paint=None):
    """As an editor would that keeps 8 bits and no metadata."""
    pixels = (pyvips.Image.new_from_file(name).numpy() / 257).round().astype(np.uint8)
    if paint:
        pixels[:30] = paint
    Image.fromarray(pixels).save(f"edited_{name}")
    return f"edited_{name}"


@pytest.mark.parametrize(
    "options",
    [
        ["--albedo", "p_albedo.png", "--shading", "p_shading.png"],
        ["--albedo", "p_albedo.png", "--photo", "p.png"],
        ["--shading", "p_shading.png", "--photo", "p.png"],
        ["--photo", "p.png"],
    ],
)
def test_unedited_layers_give_the_photo_back(workspace, photo, options):
    assert np.abs(run_compose(*options) - photo).max() <= 1


def test_the_photo_supplies_the_shading_that_the_albedo_was_made_with(workspace, photo):
    run_cli("decompose", "p.png", "-o", "other", "--model", "retinex")
    assert (
        np.abs(run_compose("--albedo", "other/p_albedo.png", "--photo", "p.png") - photo).max() <= 1
    )


def test_a_painted_albedo_goes_back_under_the_shading(workspace, photo):
    edited = resave("p_albedo.png", paint=(0, 0, 188))
    expected = encode_srgb(read_image("p_shading.png").pixels[:30, :, 2] * 0.5029)
    for light in (["--shading", "p_shading.png"], ["--photo", "p.png"]):
        result = run_compose("--albedo", edited, *light)
        assert np.abs(result[30:] - photo[30:]).max() <= 2
        assert np.abs(result[:30, :, 2] - expected).max() <= 1 and not result[:30, :, :2].any()


def test_a_shading_that_lost_its_scale_needs_the_photo(workspace, photo):
    layers = [
        "--albedo",
        resave("p_albedo.png", paint=(9, 9, 9)),
        "--shading",
        resave("p_shading.png"),
    ]
    assert "add --photo" in run_cli_expecting_error("compose", *layers, "-o", "out.png")
    assert np.abs(run_compose(*layers, "--photo", "p.png")[30:] - photo[30:]).mean() < 0.7


def test_compose_never_overwrites_an_input(workspace):
    assert "one of the inputs" in run_cli_expecting_error(
        "compose", "--photo", "p.png", "-o", "./p.png"
    )


def test_a_lossy_copy_of_the_albedo_is_recognised(workspace, photo):
    Path("elsewhere").mkdir()
    Image.open(resave("p_albedo.png")).save("elsewhere/a.jpg", quality=90)
    assert np.abs(run_compose("--albedo", "elsewhere/a.jpg", "--photo", "p.png") - photo).mean() < 5


def test_a_layer_from_other_weights_finds_its_complementary_layer_or_is_refused(workspace, photo):
    run_cli("decompose", "p.png", "-o", "old", "--model", write_glossy_model(workspace / "gone"))
    options = "--albedo", "old/p_albedo.png", "--photo", "p.png"
    assert np.abs(run_compose(*options) - photo).max() <= 1
    shutil.move("old/p_shading.png", "moved.png")
    assert "give both --albedo and --shading" in run_cli_expecting_error(
        "compose", *options, "-o", "out.png"
    )
    assert np.abs(run_compose(*options, "--model", "gone") - photo).max() <= 1


def write_left_half_mask(photo, level=255):
    mask = np.zeros(photo.shape[:2], np.uint8)
    mask[:, :75] = level
    Image.fromarray(mask).save("left.png")
    return "left.png"


def test_a_soft_region_gets_its_fraction_of_the_colour(workspace, photo):
    options = (
        "--region",
        write_left_half_mask(photo, 64),
        "--recolour",
        "#0000ff",
        "--model",
        "retinex",
    )
    run_cli("compose", "--photo", "p.png", *options, "-o", "out.npy")
    red = decode_to_linear(photo)[:, :75, 0] * (1 - 64 / 255)
    assert np.median(np.abs(np.load("out.npy")[:, :75, 0] - red)) < 1e-5  # reflections stay


def test_what_is_outside_the_mask_stays_as_in_the_photo(workspace, photo):
    run_cli("decompose", "p.png", "-o", "half", "--mask", write_left_half_mask(photo))
    layers = "--albedo", "half/p_albedo.png", "--shading", "half/p_shading.png"
    for options in (("--mask", "left.png"), layers):
        result = run_compose("--photo", "p.png", *options, "--soften-shadows", "1")
        np.testing.assert_array_equal(result[:, 75:], photo[:, 75:])
        assert result[:, :75].mean() > photo[:, :75].mean() + 3


@pytest.mark.parametrize("name", ["out.jpg", "out.png"])
def test_resolution_and_copyright_are_kept(workspace, photo, name):
    metadata = ImageMetadata((300, 300), copyright="Copyright Example Studio")
    write_image(Path("tagged.jpg"), decode_to_linear(photo), metadata=metadata)
    run_cli("compose", "--photo", "tagged.jpg", "--remove-cast", "-o", name)
    kept = read_image(name).metadata
    assert kept.copyright == metadata.copyright and kept.dpi == pytest.approx(
        metadata.dpi, abs=0.01
    )


@pytest.mark.parametrize(
    "edit", [["--recolour", "#30a060"], ["--retexture", "p.png"], ["--light-strength", "2"]]
)
def test_all_16_bits_outside_a_region_are_kept(workspace, photo, edit):
    deep = photo * np.uint16(256) + np.random.default_rng(0).integers(0, 256, photo.shape, "u2")
    pyvips.Image.new_from_array(deep, interpretation="rgb16").write_to_file("deep.png")
    run_cli("compose", "--photo", "deep.png", "--select", "35,70", *edit, "-o", "out.png")
    changed = (pyvips.Image.new_from_file("out.png").numpy() != deep).any(2)
    region = decompose("deep.png").select((35, 70))
    assert changed[region == 1].mean() > 0.95 and not changed[region == 0].any()


def test_each_region_takes_the_edits_that_follow_it(workspace, photo):
    run_cli(
        *("compose", "--photo", "p.png", "-o", "out.npy"),
        *("--select", "35,70", "--tolerance", "0.3", "--connected", "--recolour", "#2060c0"),
        *("--select", "140,30", "--select", "130,90", "--light-colour", "#ffc080"),
    )
    decomposition = decompose(photo)
    expected = decomposition.recolour(decomposition.select((35, 70), 0.3, True), "#2060c0")
    expected = expected.relight(decomposition.select([(140, 30), (130, 90)]), "#ffc080")
    np.testing.assert_array_equal(np.load("out.npy"), expected.image)
    np.testing.assert_array_equal(
        run_compose(
            "--photo", "p.png", "--recolour", "#2060c0", "--select", "9,9", "--select", "35,70"
        ),
        run_compose(
            "--photo", "p.png", "--select", "9,9", "--select", "35,70", "--recolour", "#2060c0"
        ),
    )


def test_highlights_go_wholly_or_in_part(workspace, photo):
    options = "compose", "--photo", "p.png", "--model", write_glossy_model(workspace / "glossy")
    for amount, words in ((1, []), (0.5, ["0.5"])):
        run_cli(*options, "--remove-highlights", *words, "-o", "out.npy")
        expected = decode_to_linear(photo) - amount * (decode_to_linear(photo) - WHITE).clip(0)
        error = np.abs(np.load("out.npy") - expected)
        assert np.quantile(error, 0.8) < 1e-5  # the rest is near glints, which are inpainted


def test_a_psd_goes_out_and_comes_back(workspace, photo):
    run_cli("compose", "--photo", "p.png", "-o", "p.psd")
    assert np.abs(run_compose("--layers", "p.psd") - photo).max() <= 1
    assert "not a PSD" in run_cli_expecting_error("compose", "--layers", "p.png", "-o", "out.png")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--select 5,5", "--select needs --light-colour"),
        ("--recolour #ff0000", "--recolour needs --select, --select-object"),
        ("--select 5 --recolour #ff0000", "not X,Y"),
        ("--select 150,5 --recolour #ff0000", "outside the 150×100 image"),
        ("--select nan,5 --recolour #ff0000", "nan,5 is outside"),
        ("--select 5,5 --recolour #ff0000 --recolour #00ff00", "twice"),
        ("--select 5,5 --retexture p.png --corners 0,0 9,9 9,0 0,9", "convex"),
        ("--light-strength -1", "strength"),
        ("--marks p.png", "transparent"),
        ("--exclude-object 5,5 --light-strength 2", "needs --select-object or --object-box"),
        ("--object-box 1,2,3 --recolour #ff0000", "not LEFT,TOP,RIGHT,BOTTOM"),
        ("--strokes p.png --recolour #ff0000", "p.png: invalid stroke file"),
        ("--format jpg", "needs a directory as --photo"),
    ],
)
def test_bad_edits_are_named(workspace, options, message):
    assert message in run_cli_expecting_error(
        "compose", "--photo", "p.png", *options.split(), "-o", "out.png"
    )
    assert not Path("out.png").exists()


def write_marks(photo):
    marks = np.zeros((*photo.shape[:2], 4), np.uint8)
    marks[80:84, 10:140] = (255, 0, 0, 255)
    Image.fromarray(marks).save("marks.png")


@pytest.mark.parametrize("layer", ["albedo", "shading"])
@pytest.mark.parametrize(
    "options", ["--detail 0.5", "--marks marks.png", "--tileable", "--detail 1 --format exr"]
)
def test_the_stored_layer_completes_one_that_was_made_with_options(
    workspace, photo, options, layer
):
    write_marks(photo)
    run_cli("decompose", "p.png", "-o", "out", *options.split())
    path = next(Path("out").glob(f"p_{layer}.*"))
    assert np.abs(run_compose(f"--{layer}", path, "--photo", "p.png") - photo).max() <= 1


def test_a_painted_copy_gets_the_shading_of_its_own_options(workspace, photo):
    run_cli("decompose", "p.png", "-o", ".", "--detail", 0.5, "--overwrite")
    edited = resave("p_albedo.png", paint=(0, 0, 188))
    assert np.abs(run_compose("--albedo", edited, "--photo", "p.png") - photo)[30:].max() <= 2


@pytest.mark.parametrize("layer", ["albedo", "shading"])
def test_the_detail_of_a_layer_without_its_pair_is_recovered(workspace, photo, layer):
    run_cli("decompose", "p.png", "-o", "out", "--detail", 0.35)
    Path("alone").mkdir()
    path = shutil.move(f"out/p_{layer}.png", "alone")
    assert np.abs(run_compose(f"--{layer}", path, "--photo", "p.png") - photo).max() <= 1


@pytest.mark.parametrize("edit", ["--soften-shadows", "--remove-cast", "--remove-highlights"])
def test_every_edit_keeps_to_its_region(workspace, photo, edit):
    source, region = ("--photo", "p.png"), ("--region", write_left_half_mask(photo))
    everywhere = run_compose(*source, edit, 0.9)
    assert np.abs(everywhere - photo)[:, :75].max() > 1
    for options in ((*region, edit, 0.9), (edit, 0.9, *region)):
        result = run_compose(*source, *options)
        np.testing.assert_array_equal(result[:, 75:], photo[:, 75:])
        assert np.abs(result - everywhere)[:, :75].max() <= 1
    relit = *source, *region, "--light-strength", 1.1
    np.testing.assert_array_equal(run_compose(*relit, edit, 0.9)[:, 75:], photo[:, 75:])
    result = run_compose(*relit, "--everywhere", edit, 0.9)
    assert np.abs(result - everywhere)[:, 75:].max() <= 1


def write_strokes(name, *strokes, version=1):
    Path(name).write_text(json.dumps({"version": version, "strokes": strokes}))
    return name


def test_strokes_add_to_and_subtract_from_a_mask(workspace, photo):
    strokes = write_strokes(
        "strokes.json",
        {"mode": "add", "width": 10, "points": [[100, 50], [130, 50]]},
        {"mode": "subtract", "width": 0, "points": [[-5, -5], [200, -5], [200, 19.5], [-5, 19.5]]},
    )
    region = "--region", write_left_half_mask(photo), "--strokes", strokes
    is_black = ~run_compose("--photo", "p.png", *region, "--light-strength", 0).any(2)
    assert is_black[21:, :75].all() and is_black[46:55, 100:131].all()
    assert not is_black[:20].any() and not is_black[56:, 75:].any()


@pytest.mark.parametrize(
    ("stroke", "version", "message"),
    [
        ({"mode": "add", "width": 1, "points": [[1, 1]]}, 2, "version must be 1, got 2"),
        ({"mode": "xor", "width": 1, "points": [[1, 1]]}, 1, "got 'xor'"),
        ({"mode": "add", "width": -1, "points": [[1, 1]]}, 1, "width must be"),
        ({"mode": "add", "width": 1, "points": []}, 1, "at least one"),
        ({"mode": "add", "points": [[1, 1]]}, 1, "'width' is missing"),
    ],
)
def test_an_invalid_stroke_file_is_named(workspace, stroke, version, message):
    options = "--strokes", write_strokes("bad.json", stroke, version=version), "--remove-cast"
    error = run_cli_expecting_error("compose", "--photo", "p.png", *options, "-o", "out.png")
    assert "bad.json" in error and message in error


def test_json_marks_equal_the_same_marks_as_an_image(workspace, photo):
    stroke = Stroke((255, 0, 0), 4, ((10, 82), (140, 82)))
    Image.fromarray(rasterise_strokes([stroke], photo.shape)).save("marks.png")
    write_strokes("marks.json", vars(stroke))
    for option in ("marks", "keep"):
        expected = decompose(photo).with_marks(**{option: "marks.png"}).albedo
        for name in ("marks.png", "marks.json"):
            run_cli(
                "compose",
                "--photo",
                "p.png",
                f"--{option}",
                name,
                "--only",
                "albedo",
                "-o",
                "a.npy",
            )
            np.testing.assert_array_equal(np.load("a.npy"), expected)


@pytest.fixture
def batch_options(workspace, photo):
    """in/ has a.png and b.jpg. masks/ has the left half for a, and the right half for b."""
    for name in ("in", "masks"):
        Path(name).mkdir()
    Image.fromarray(photo).save("in/a.png")
    Image.fromarray(photo[::-1, :120]).save("in/b.jpg")
    shutil.copy(write_left_half_mask(photo), "masks/a.png")
    Image.fromarray(np.mgrid[:100, :120][1] >= 60).save("masks/b_mask.png")
    return "compose", "--photo", "in", "--region", "masks", "--recolour", "#2060c0"


def test_a_directory_gets_the_same_edits_with_each_photos_own_region(batch_options):
    run_cli(*batch_options, "-o", "out")
    for name, mask in (("a.png", "a.png"), ("b.jpg", "b_mask.png")):
        options = "--photo", f"in/{name}", "--region", f"masks/{mask}", "--recolour", "#2060c0"
        with Image.open(f"out/{name[0]}.png") as actual:
            np.testing.assert_array_equal(actual, run_compose(*options))
    run_cli(*batch_options, "--format", "jpg", "-o", "out")
    assert sorted(path.name for path in Path("out").glob("*.jpg")) == ["a.jpg", "b.jpg"]


def test_a_photo_without_a_region_fails_alone(batch_options):
    Path("masks/a.png").unlink()
    process = subprocess.run(
        [*COMMAND, *batch_options, "-o", "out"], capture_output=True, text=True
    )
    assert process.returncode == 1 and process.stderr.count("\n") == 1
    assert "in/a.png: masks has no mask for it" in process.stderr
    assert [path.name for path in Path("out").glob("*.png")] == ["b.png"]


def test_a_batch_replaces_no_input_and_no_edited_result(batch_options):
    assert "choose another directory" in run_cli_expecting_error(*batch_options, "-o", "in")
    assert "would replace the input" in run_cli_expecting_error(*batch_options, "-o", "masks")
    run_cli(*batch_options, "-o", "out")
    Path("out/a.png").write_bytes(b"retouched")
    assert "has been changed" in run_cli_expecting_error(*batch_options, "-o", "out")
    assert Path("out/a.png").read_bytes() == b"retouched"
    shutil.copy("in/b.jpg", "in/a.jpg")
    assert "would both become" in run_cli_expecting_error(*batch_options, "-o", "other")
