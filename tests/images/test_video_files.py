"""Reading and writing video: orientation, alpha, containers and neutral greys."""

import itertools
from contextlib import closing

import av
import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error
from patches import CODES, LEFT_HALF_MASK, LINEAR_PATCHES, SAMPLES, assert_patches, sample_quadrants

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.images.containers import open_video
from caffe_intrinsic.images.file_types import is_video
from caffe_intrinsic.images.video import VideoWriter, read_frames
from caffe_intrinsic.jobs.video import SHADING_SCALE

NOISE = np.random.default_rng(0).integers(0, 255, (12, *CODES.shape), np.uint8)
CONTAINERS = {
    "ts": "libx264",
    "flv": "libx264",
    "mkv": "libx264",
    "mp4": "libx264",
    "avi": "mpeg4",
    "wmv": "wmv2",
    "mxf": "mpeg2video",
    "nut": "mpeg4",
    "mpg": "mpeg2video",
    "h264": "libx264",
}


def write_video(
    path, images, codec="libx264", pix_fmt="yuv420p", rotation=(0,), has_audio=False, **settings
):
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream(codec, 25)
        audio = container.add_stream("mp2", 48_000) if has_audio else None
        for name, value in {"width": 64, "height": 48, "pix_fmt": pix_fmt, **settings}.items():
            setattr(stream.codec_context, name, value)
        stream.set_display_rotation(*rotation)
        for pixels in images:
            frame = av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:  # longer than the video stream
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 96_000), np.int16), "s16", "stereo")
            silence.sample_rate = 48_000
            silence.pts = 0
            container.mux(audio.encode(silence) + audio.encode(None))
    return path


def read_all_frames(path):
    with open_video(path) as stream:
        return list(read_frames(stream))


def transcode_video(path):
    copy = path.with_name("copy.mp4")
    with open_video(path) as stream, closing(VideoWriter(copy, stream)) as writer:
        for frame in read_frames(stream):
            writer.write(frame.pixels, frame.source)
    return copy


@pytest.mark.parametrize(
    ("rotation_count", "mirror"), list(itertools.product(range(4), [False, True]))
)
def test_every_display_matrix_is_applied_and_kept(rotation_count, mirror, tmp_path):
    source = write_video(tmp_path / "a.mp4", [CODES] * 2, rotation=(90 * rotation_count, mirror))
    displayed = np.rot90(LINEAR_PATCHES, rotation_count)[:, :: -1 if mirror else 1]
    for path in (source, transcode_video(source)):
        frame = read_all_frames(path)[0]
        assert frame.pixels.shape == displayed.shape and frame.source.width == 64
        np.testing.assert_allclose(
            sample_quadrants(frame.pixels), sample_quadrants(displayed), atol=0.03
        )


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mov", "qtrle", "argb"),
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
    ],
)
def test_what_is_transparent_is_black_in_the_results(name, codec, pix_fmt, tmp_path):
    source = write_video(
        tmp_path / name, [np.dstack([CODES, LEFT_HALF_MASK * np.uint8(255)])] * 3, codec, pix_fmt
    )
    run_cli("decompose", source, "-o", tmp_path, "--model", "retinex")
    albedo, shading = (
        read_all_frames(tmp_path / f"a_{x}.mp4")[-1].pixels for x in ("albedo", "shading")
    )
    assert albedo[:, 40:].max() < 0.01 and shading[:, 40:].max() < 0.01
    np.testing.assert_allclose(
        sample_quadrants(albedo * shading * SHADING_SCALE)[:, 0],
        sample_quadrants(LINEAR_PATCHES)[:, 0],
        atol=0.04,
    )


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_every_container_is_detected_by_content_and_read_completely(suffix, tmp_path):
    has_audio = suffix in ("ts", "mkv", "mp4", "avi", "wmv", "nut", "mpg")
    source = write_video(
        tmp_path / f"a.{suffix}", [CODES] * 10, CONTAINERS[suffix], has_audio=has_audio
    )
    source = source.rename(tmp_path / "no name")
    assert is_video(source)
    frames = read_all_frames(transcode_video(source))
    np.testing.assert_allclose(np.diff([frame.source.time for frame in frames]), [0.04] * 9)
    assert frames[0].source.time < 0.1
    assert_patches(frames[-1].pixels, 0.04)


@pytest.mark.parametrize("retained", [0.5, 0.8])
@pytest.mark.parametrize("suffix", [suffix for suffix in CONTAINERS if suffix != "h264"])
def test_a_truncated_file_is_rejected(suffix, retained, tmp_path):
    path = write_video(tmp_path / f"a.{suffix}", NOISE, CONTAINERS[suffix])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * retained)])
    with pytest.raises(IntrinsicError, match="cut short"):
        read_all_frames(path)


@pytest.mark.parametrize("suffix", ["avi", "flv", "mkv", "mp4"])
def test_truncation_between_two_frames_is_rejected(suffix, tmp_path):
    path = write_video(tmp_path / f"a.{suffix}", NOISE, CONTAINERS[suffix])
    with av.open(path) as container:
        last = max(packet.pos for packet in container.demux() if packet.size)
    path.write_bytes(path.read_bytes()[:last])
    assert "cut short" in run_cli_expecting_error(
        "decompose", path, "-o", tmp_path / "out", "--model", "retinex"
    )
    assert not list(tmp_path.glob("out/*.mp4"))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_greys_stay_neutral_and_white_stays_white(pix_fmt, full_range, tmp_path):
    high_bit_depth = pix_fmt.endswith("le")
    step, dtype = (4, np.uint16) if high_bit_depth else (1, np.uint8)
    black, white = (0, 256 * step - 1) if full_range else (16 * step, 235 * step)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=48, pix_fmt=pix_fmt)
        stream.codec_context.color_range = 1 + full_range
        for level in (levels := np.linspace(black, white, 8).round()):
            frame = av.VideoFrame(64, 48, pix_fmt)
            for plane, value in zip(frame.planes, [level, 128 * step, 128 * step], strict=True):
                np.frombuffer(plane, dtype)[:] = value
            container.mux(stream.encode(frame))
    frames = read_all_frames(transcode_video(tmp_path / "a.mkv"))
    for level, frame in zip(levels, frames, strict=True):
        y, u, v = (np.frombuffer(plane, dtype)[:32] for plane in frame.source.planes)
        assert np.abs(y - level).max() <= 1 and set(u) == set(v) == {128 * step}
    np.testing.assert_allclose(frames[-1].pixels, 1, atol=1e-3)


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "list.mp4"])
def test_a_playlist_cannot_open_other_files(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.ts", [CODES] * 10)
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / name).write_text(hls if "m3u8" in name else "ffconcat version 1.0\nfile a.ts\n")
    with av.open(name) as container:  # FFmpeg itself would follow it
        assert list(container.decode(video=0))
    assert name in run_cli_expecting_error("decompose", name, "-o", "out", "--model", "retinex")


@pytest.mark.parametrize(
    ("name", "content"),
    [("code.ts", b"let a = 1;\n" * 999), ("notes.nfo", b"text\n" * 999), ("empty.vob", b"")],
    ids=["code", "text", "empty"],
)
def test_other_files_are_not_videos(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert not is_video(tmp_path / name)


def test_images_with_no_suffix_are_not_videos(tmp_path):
    for name in ("patches.heic", "p3.avif", "patches.hdr", "patches.dng"):
        (tmp_path / "image").write_bytes((SAMPLES / name).read_bytes())
        assert not is_video(tmp_path / "image"), name
