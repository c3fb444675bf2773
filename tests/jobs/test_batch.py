"""Many files on the command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, _call_main, run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st
from photo_helpers import save_camera_photo
from PIL import Image
from video_helpers import write_blank_video

from caffe_intrinsic import Decomposition, decompose
from caffe_intrinsic.jobs.file_discovery import assign_output_stems
from caffe_intrinsic.system.output_manifest import MANIFEST_NAME

RETINEX_OPTIONS = ["--model", "retinex"]


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir() if path.name != MANIFEST_NAME)


def run_cli_capturing_stderr(*arguments):
    """The exit status, and the lines of standard error."""
    status, _, err = _call_main(arguments)
    return status, err.splitlines()


def save_copies(photo, *paths):
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(photo[:20, :20]).save(path)


def test_a_bad_file_is_reported_and_the_batch_continues(photo, tmp_path):
    save_copies(photo, tmp_path / "in/a.JPG", tmp_path / "in/z.png")
    (tmp_path / "in/empty.png").touch()
    (tmp_path / "in/notes.md").write_text("not an image")
    (tmp_path / "in/._a.JPG").write_text("left by macOS")
    (tmp_path / "in/more").mkdir()
    (tmp_path / "in/b.MD").touch()
    status, (news, error) = run_cli_capturing_stderr(
        "decompose", tmp_path / "in", "-o", tmp_path / "out", *RETINEX_OPTIONS
    )
    assert status == 1 and error.endswith("empty.png: the file is empty")
    assert news == "Passed over 4: .md (2), hidden (1), subdirectory (1)"
    assert list_file_names(tmp_path / "out") == [
        "a_albedo.png",
        "a_shading.png",
        "z_albedo.png",
        "z_shading.png",
    ]


@pytest.mark.parametrize("suffix", ["png", "tiff", "exr", "npy"])
def test_a_rerun_does_not_take_its_results_for_input(suffix, photo, tmp_path):
    save_copies(photo, tmp_path / "a.png")
    options = ["-o", tmp_path, "--format", suffix, "--compare", *RETINEX_OPTIONS]
    run_cli("decompose", tmp_path, *options)
    first = list_file_names(tmp_path)
    run_cli("decompose", tmp_path, *options)
    run_cli("decompose", *tmp_path.iterdir(), *options)
    assert list_file_names(tmp_path) == first and len(first) == 4


def test_an_input_named_like_a_result_is_kept(photo, tmp_path):
    save_copies(photo, tmp_path / "wall.png", tmp_path / "wall_albedo.png")
    before = (tmp_path / "wall_albedo.png").read_bytes()
    run_cli("decompose", tmp_path, "-o", tmp_path, *RETINEX_OPTIONS)
    assert (tmp_path / "wall_albedo.png").read_bytes() == before and len(
        list_file_names(tmp_path)
    ) == 6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_lists_work_as_people_save_them(encoding, photo, tmp_path):
    save_copies(photo, tmp_path / "one/é 1.png", tmp_path / "two/é 1.png")
    text = f'# mine\r\none/é 1.png \r\n\r\n"{tmp_path}/two/é 1.png"'
    (tmp_path / "list.txt").write_bytes(text.encode(encoding))
    run_cli("decompose", tmp_path / "list.txt", "-o", tmp_path / "out", *RETINEX_OPTIONS)
    assert len(list_file_names(tmp_path / "out")) == 4


def test_a_list_in_another_encoding_names_the_cause(photo, tmp_path):
    save_copies(photo, tmp_path / "café.png", tmp_path / "other.png")
    command = ["decompose", tmp_path / "list.txt", "-o", tmp_path / "out", *RETINEX_OPTIONS]
    (tmp_path / "list.txt").write_bytes("café.png\r\nother.png\r\n".encode("cp1252"))
    assert "not UTF-8" in run_cli_expecting_error(*command)
    assert list_file_names(tmp_path / "out") == ["other_albedo.png", "other_shading.png"]
    (tmp_path / "list.txt").write_text("other.png", "utf-16")
    assert "save the list as UTF-8" in run_cli_expecting_error(*command)


def test_an_option_that_does_not_apply_is_named(photo, tmp_path):
    save_copies(photo, tmp_path / "a.png", tmp_path / "normals.png")
    options = [
        "--normals",
        tmp_path / "normals.png",
        "--device",
        "cuda",
        "--highlights",
        *RETINEX_OPTIONS,
    ]
    status, lines = run_cli_capturing_stderr(
        "decompose", tmp_path, "-o", tmp_path / "out", *options
    )
    assert status == 0 and [line.split()[0] for line in lines] == [
        "--normals",
        "--device",
        "--highlights",
    ]
    assert list_file_names(tmp_path / "out") == [
        "a_albedo.png",
        "a_highlights.png",
        "a_shading.png",
    ]


def test_options_for_images_are_not_dropped_from_a_video(tmp_path):
    write_blank_video(tmp_path / "clip.mp4", 2)
    command = ["decompose", tmp_path / "clip.mp4", "-o", tmp_path / "out", *RETINEX_OPTIONS]
    assert "--tileable does not apply" in run_cli_expecting_error(*command, "--tileable")
    assert run_cli_capturing_stderr(*command, "--format", "psd", "--compare") == (
        0,
        ["--format does not apply to video, which becomes MP4"],
    )
    assert list_file_names(tmp_path / "out") == [
        "clip_albedo.mp4",
        "clip_compare.mp4",
        "clip_shading.mp4",
    ]


def test_the_options_give_what_they_give_in_python(photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "a.png", dpi=(300, 300))
    strokes = np.zeros((*photo.shape[:2], 4), np.uint8)
    strokes[40:44, 20:120] = 255
    Image.fromarray(strokes).save(marks := tmp_path / "marks.png")
    command = ["decompose", tmp_path, "-o", tmp_path / "out", "--model", "unet-small"]
    command += ["--marks", marks, "--tileable", "--detail", 0.5, "--highlights", "--format"]
    for suffix in ("npy", "psd"):
        run_cli(*command, suffix)
    expected = decompose(tmp_path / "a.png", "unet-small", marks=marks, tileable=True, detail=0.5)
    for layer in ("albedo", "shading", "highlights"):
        found = np.load(tmp_path / f"out/a_{layer}.npy")
        np.testing.assert_allclose(found, getattr(expected, layer), atol=1e-5)
    layers = Decomposition.open_layers(tmp_path / "out/a.psd")
    np.testing.assert_allclose(layers.image, expected.image, atol=0.02)
    assert len(list_file_names(tmp_path / "out")) == 5
    with Image.open(tmp_path / "out/a_highlights.png") as highlights:
        assert round(highlights.info["dpi"][0]) == 300


stems = st.lists(
    st.sampled_from(["a", "A", "_png", "_2", "_albedo", "é", "e\u0301"]), min_size=1, max_size=3
).map("".join)
paths = st.builds(
    lambda *parts: Path("/{}/{}.{}".format(*parts)),
    st.sampled_from(["out", "in"]),
    stems,
    st.sampled_from(["png", "jpg"]),
)


@given(st.lists(paths, min_size=1, max_size=12, unique=True))
def test_results_never_collide_with_each_other_or_an_input(files):
    results = [
        f"/out/{stem}_albedo.png".lower()
        for stem in assign_output_stems(files, Path("/out"), files)
    ]
    assert len(set(results)) == len(files)
    assert not set(results) & {str(file).lower() for file in files}


def test_errors_get_one_line(photo, tmp_path):
    save_copies(photo, tmp_path / "a.png")
    (tmp_path / "text.png").write_text("hello")
    Image.new("L", (3, 3), 255).save(tmp_path / "mask.png")
    out = ["-o", tmp_path / "out", *RETINEX_OPTIONS]
    assert "cannot write into" in run_cli_expecting_error(
        "decompose", tmp_path / "a.png", "-o", tmp_path / "a.png/out", *RETINEX_OPTIONS
    )
    assert "No such file" in run_cli_expecting_error("decompose", tmp_path / "gone.png", *out)
    assert "not an image" in run_cli_expecting_error("decompose", tmp_path / "text.png", *out)
    assert "the mask is 3×3" in run_cli_expecting_error(
        "decompose", tmp_path / "a.png", "--mask", tmp_path / "mask.png", *out
    )
    assert "no images" in run_cli_expecting_error("decompose", tmp_path / "out", *out)
    assert "--out" in run_cli_expecting_error("decompose", tmp_path / "a.png")
    assert not list_file_names(tmp_path / "out")


def test_a_missing_extra_names_the_install_line(photo, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "caffe_intrinsic.engines.to_torch", raising=False)
    assert "pip install '.[torch]'" in run_cli_expecting_error(
        "decompose", "a.png", "-o", tmp_path, "--device", "cuda"
    )


def test_a_camera_jpeg_imports_no_library_that_it_does_not_need(photo, tmp_path):
    source = save_camera_photo(tmp_path / "a.jpg", photo)
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "decompose", source]
    log = subprocess.run([*command, "-o", tmp_path], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}
    assert "pyvips" in imported
    assert not imported & {"PIL", "av", "scipy", "tqdm", "xml", "OpenEXR", "tifffile", "torch"}
