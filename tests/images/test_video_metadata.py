"""Clean aperture, interlacing, frame durations and colour metadata of videos."""

from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error
from patches import CODES, SAMPLES, assert_patches

from caffe_intrinsic.images.containers import open_video
from caffe_intrinsic.images.video import read_frames
from caffe_intrinsic.jobs.video import SHADING_SCALE

MILLISECOND = Fraction(1, 1000)


def set_field_order(frame, order):
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=MILLISECOND
    )
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


def write_video(path, images, codec="libx264", options=None, times=None, matrix="ITU601", **fields):
    """`times` are in milliseconds, and end with the time at which the last frame ends."""
    times = times or range(0, 40 * len(images) + 1, 40)
    durations = dict(zip(times, np.diff(times).tolist(), strict=False))
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options)
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        for name, value in {"pix_fmt": "yuv420p", "time_base": MILLISECOND, **fields}.items():
            setattr(context, name, value)
        packets = []
        for image, time in zip(images, times, strict=False):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame = frame.reformat(format=context.pix_fmt, dst_colorspace=matrix)
            frame.pts = time
            frame.time_base = MILLISECOND
            if options and "x264-params" in options:  # the encoder takes the order from each frame
                frame = set_field_order(frame, options["x264-params"].removesuffix("=1"))
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            packet.duration = durations[packet.pts]
            container.mux(packet)
    return path


def read_video(path):
    with open_video(path) as stream:
        return list(read_frames(stream))


def decompose_video(path, output_directory, *options):
    run_cli("decompose", path, "-o", output_directory, "--model", "retinex", *options)
    return [output_directory / f"{path.stem}_{layer}.mp4" for layer in ("albedo", "shading")]


def measure_combing(pixels):
    return np.abs(pixels[1:-1] - (pixels[:-2] + pixels[2:]) / 2).mean()


def test_results_are_cropped_to_the_clean_aperture(tmp_path):
    paths = decompose_video(SAMPLES / "clean-aperture.mov", tmp_path)
    albedo, shading = (read_video(path)[0] for path in paths)
    assert (albedo.source.width, albedo.source.height) == (64, 48)
    image = albedo.pixels * shading.pixels * SHADING_SCALE
    assert_patches(image, 0.05)
    assert image.max(2).min() > 0.1  # none of the black border


def test_interlaced_frames_are_deinterlaced(tmp_path):
    with av.open(SAMPLES / "interlaced.mts") as container:
        combed = [frame.to_ndarray(format="rgb24") / 255 for frame in container.decode(video=0)]
    albedo, shading = map(read_video, decompose_video(SAMPLES / "interlaced.mts", tmp_path))
    assert len(albedo) == len(combed)
    np.testing.assert_allclose(np.diff([frame.source.time for frame in albedo]), 0.04)
    image = albedo[2].pixels * shading[2].pixels * SHADING_SCALE
    assert measure_combing(image) < 0.15 * measure_combing(combed[2] ** 2.2)


@pytest.mark.parametrize("first_row", [0, 1])
@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"), [("a.ts", "libx264", "yuv420p"), ("a.mov", "v210", "yuv422p10le")]
)
def test_the_first_field_is_kept_in_either_order(first_row, name, codec, pix_fmt, tmp_path):
    images = np.zeros((5, 48, 96, 3), np.uint8)
    for index, image in enumerate(images):
        image[first_row::2, 16 * index :][:, :8] = 255
        image[1 - first_row :: 2, 16 * index + 8 :][:, :8] = 255
    options = None
    if codec == "libx264":
        options = {"x264-params": "bff=1" if first_row else "tff=1", "crf": "5"}
    path = tmp_path / name
    write_video(path, images, codec, options, pix_fmt=pix_fmt, field_order=2 + first_row)
    pixels = read_video(path)[2].pixels[4:-4]
    assert pixels[:, 33:39].min() > 0.8
    assert pixels[:, 41:47].max() < 0.1


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
@pytest.mark.parametrize(
    "times", [[0, 40, 80, 120, 160, 4970], [0, 30, 900, 940, 1000, 3000, 3020, 3040]]
)
def test_variable_frame_times_and_the_last_duration_are_kept(times, suffix, tmp_path):
    images = [CODES] * (len(times) - 1)
    codec = "mpeg4" if suffix == "avi" else "libx264"
    source = write_video(tmp_path / f"a.{suffix}", images, codec, {"bf": "0"}, times)
    for path in decompose_video(source, tmp_path):
        actual_times = [frame.source.time * 1000 for frame in read_video(path)]
        np.testing.assert_allclose(actual_times, times[:-1], atol=0.5)
        with av.open(path) as container:
            assert container.duration / 1000 == pytest.approx(times[-1], abs=1)


@pytest.mark.parametrize(
    ("width", "height", "matrix"),
    [(1280, 536, "ITU709"), (640, 600, "ITU709"), (1024, 576, "ITU601")],
)
def test_untagged_matrix_depends_on_both_dimensions(width, height, matrix, tmp_path):
    image = CODES[::24, ::32].repeat(height // 2, 0).repeat(width // 2, 1)
    path = write_video(tmp_path / "a.y4m", [image], "rawvideo", matrix=matrix)
    assert_patches(read_video(path)[0].pixels, 0.02)


def test_hdr10_metadata_is_kept(tmp_path):
    mastering = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x265-params": f"master-display={mastering}:max-cll=1000,400:log-level=none"}
    metadata = {"pix_fmt": "yuv420p10le", "color_primaries": 9, "color_trc": 16, "colorspace": 9}
    source = write_video(tmp_path / "a.mp4", [CODES // 2] * 2, "libx265", options, **metadata)
    expected = read_video(source)[0].source.side_data
    for path in decompose_video(source, tmp_path):
        actual = read_video(path)[0].source.side_data
        for name in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
            assert bytes(actual[name]) == bytes(expected[name])


@pytest.mark.parametrize(
    ("metadata", "expected"), [({"color_trc": 9}, "transfer 9"), ({"colorspace": 14}, "matrix 14")]
)
def test_unsupported_colour_tag_is_rejected_by_number(metadata, expected, tmp_path):
    source = write_video(tmp_path / "a.mp4", [CODES] * 2, **metadata)
    assert expected in run_cli_expecting_error(
        "decompose", source, "-o", tmp_path, "--model", "retinex"
    )
