from fractions import Fraction

import av
import numpy as np
import pytest
import skimage.data
from helpers import compute_relative_error, run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic import Decomposer, Decomposition, IntrinsicError, VideoDecomposer
from caffe_intrinsic.datasets.benchmarks import open_benchmark
from caffe_intrinsic.decomposition.motion import MotionCompensator
from caffe_intrinsic.decomposition.temporal_filter import _blend_history
from caffe_intrinsic.evaluation.flicker import compute_flicker_ratio
from caffe_intrinsic.evaluation.metrics import compute_squared_errors
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb
from caffe_intrinsic.images.containers import open_video
from caffe_intrinsic.images.video import Frame, read_frames
from caffe_intrinsic.jobs.video import SHADING_SCALE, _compute_linear_layers, _encode_8_bit_layers
from caffe_intrinsic.system.cpus import count_usable_cpus


@pytest.fixture(scope="module")
def decomposer():
    return Decomposer("unet-small")


@pytest.mark.parametrize("speed", [0, 3])
def test_flicker_is_halved(decomposer, speed):
    assert (
        compute_flicker_ratio(
            decomposer, decode_to_linear(skimage.data.chelsea()), (240, 320), speed
        )
        < 0.5
    )


def test_a_cut_leaves_no_ghost(decomposer):
    video_decomposer = VideoDecomposer(decomposer)
    before, after = skimage.data.chelsea()[:240, :320], skimage.data.coffee()[100:340, 100:420]
    for _ in range(4):
        video_decomposer(before)
    expected = VideoDecomposer(decomposer)(after).albedo
    np.testing.assert_array_equal(video_decomposer(after).albedo, expected)


def test_a_moving_object_leaves_no_trail(decomposer):
    video_decomposer, background = (
        VideoDecomposer(decomposer),
        decode_to_linear(skimage.data.coffee()[:240, :320]),
    )
    for left in range(20, 200, 30):
        frame = background.copy()
        frame[100:140, left : left + 25] = 0.02, 0.05, 0.7
        result = video_decomposer(frame)
    np.testing.assert_allclose(result.image, frame, atol=1e-5)
    trail = np.s_[100:140, 20:165]
    assert np.abs(result.albedo - decomposer(frame).albedo)[trail].mean() < 0.04


def test_temporal_filtering_costs_no_accuracy_on_sintel(decomposer, outside_data):
    views = open_benchmark(outside_data / "sintel").scenes["alley_1"]().views
    unfiltered_error, filtered_error = (
        np.mean(
            [compute_squared_errors(view.albedo, method(view.image).albedo)[1] for view in views]
        )
        for method in (decomposer, VideoDecomposer(decomposer))
    )
    assert filtered_error <= 1.005 * unfiltered_error  # less than 8-bit layers can move it


def write_video(path, photo, pixel_format="yuv420p", transfer=1, rotation=0):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", Fraction(24000, 1001), {"crf": "10"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *photo.shape[:2], pixel_format
        codec.colorspace, codec.color_primaries, codec.color_trc = 1, 1, transfer
        stream.set_display_rotation(rotation)
        for shift in range(8):
            frame = av.VideoFrame.from_ndarray(np.roll(photo, shift, 1), "rgb24")
            container.mux(
                stream.encode(frame.reformat(format=pixel_format, dst_colorspace="ITU709"))
            )
        container.mux(stream.encode(None))


def read_video(path):
    with open_video(path) as stream:
        return stream.average_rate, list(read_frames(stream))


@pytest.mark.parametrize(
    ("width", "settings"),
    [
        (150, {"rotation": 90}),
        (149, {"pixel_format": "yuv444p"}),
        (150, {"pixel_format": "yuv420p10le", "transfer": 18}),
    ],
)
def test_a_video_keeps_its_timing_rotation_and_tags_and_multiplies_back(
    photo, width, settings, tmp_path
):
    write_video(tmp_path / "clip.MOV", photo[:, :width], **settings)
    for _ in range(2):
        run_cli("decompose", tmp_path, "-o", tmp_path)
    assert len(list(tmp_path.glob("[!.]*"))) == 3
    rates, videos = zip(
        *(read_video(tmp_path / n) for n in ("clip.MOV", "clip_albedo.mp4", "clip_shading.mp4")),
        strict=True,
    )
    assert set(rates) == {Fraction(24000, 1001)}
    for source, albedo, shading in zip(*videos, strict=True):
        for attribute in (
            "time",
            "rotation",
            "colorspace",
            "color_primaries",
            "color_trc",
            "width",
        ):
            assert getattr(albedo.source, attribute) == getattr(source.source, attribute), attribute
        product = albedo.pixels * shading.pixels * SHADING_SCALE
        assert np.abs(product - source.pixels).mean() < 0.1 * source.pixels.mean()
        # 4:2:0 moves a little colour between channels, so each is held to the overall level.
        np.testing.assert_allclose(
            product.mean((0, 1)), source.pixels.mean((0, 1)), atol=0.1 * source.pixels.mean()
        )


def test_8_bit_layers_match_the_linear_layers_where_the_shading_exceeds_its_scale():
    codes = np.random.default_rng(0).integers(256, size=(16, 64, 3), dtype=np.uint8)
    shading = np.tile(np.linspace(1, 3 * SHADING_SCALE, 64, dtype=np.float32)[:, None], (16, 1, 3))
    result = Decomposition(decode_to_linear(codes) / shading, shading)
    arguments = ["albedo", "shading"], Frame(None, codes), result
    actual, expected = _encode_8_bit_layers(*arguments), _compute_linear_layers(*arguments)
    for name, scale in (("albedo", 1), ("shading", SHADING_SCALE)):
        np.testing.assert_allclose(actual[name], encode_srgb(expected[name], scale=scale), atol=1)


def test_shading_white_fixes_the_scale_of_the_8_bit_shading(decomposer, photo):
    result = VideoDecomposer(decomposer)(photo)
    from_lazy_layer = result.to_uint8("shading", shading_white=3)
    expected = encode_srgb(result.shading / 3)
    np.testing.assert_allclose(from_lazy_layer, expected, atol=1)
    np.testing.assert_allclose(result.to_uint8("shading", shading_white=3), expected, atol=1)
    for white in (0, -1, np.inf, np.nan):
        with pytest.raises(IntrinsicError, match=f"shading_white .* got {white}"):
            result.to_uint8("shading", shading_white=white)


def test_video_colours_are_read_by_their_tags(photo, tmp_path):
    write_video(tmp_path / "clip.mp4", photo, "yuv444p")
    assert (
        np.abs(read_video(tmp_path / "clip.mp4")[1][0].pixels - decode_to_linear(photo)).mean()
        < 0.008
    )


def test_a_comparison_is_upright_and_highlights_are_a_video_too(photo, tmp_path):
    write_video(tmp_path / "clip.mp4", photo, rotation=90)
    run_cli("decompose", tmp_path / "clip.mp4", "-o", tmp_path, "--compare", "--highlights")
    source, albedo, highlights, compare = (
        read_video(tmp_path / f"clip{part}.mp4")[1][-1]
        for part in ("", "_albedo", "_highlights", "_compare")
    )
    assert compare.source.rotation == 0
    tiles = np.split(compare.pixels, 3, axis=1)
    for tile, expected in ((tiles[0], source), (tiles[1], albedo)):
        assert np.abs(tile - expected.pixels).mean() < 0.02
    assert highlights.pixels.shape == source.pixels.shape
    expected = Decomposer("unet-small")(source.pixels).highlights
    assert expected.max() > 0.1
    assert np.abs(highlights.pixels - expected).mean() < 0.6 * expected.mean()


def test_a_video_cut_in_its_header_leaves_nothing(photo, tmp_path):
    path = tmp_path / "clip.mp4"
    write_video(path, photo)
    path.write_bytes(path.read_bytes()[:-200])
    assert path.name in run_cli_expecting_error("decompose", path, "-o", tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_a_dark_compressed_frame_gives_no_coloured_blocks(decomposer):
    block_errors = np.random.default_rng(0).integers(-2, 3, (24, 32, 3))
    frame = np.uint8(4 + np.kron(block_errors, np.ones((8, 8, 1))))
    filtered, unfiltered = VideoDecomposer(decomposer)(frame), decomposer(frame)
    chroma_noise = [np.diff(result.albedo, axis=2).std() for result in (filtered, unfiltered)]
    assert chroma_noise[0] < 0.5 * chroma_noise[1]
    np.testing.assert_allclose(filtered.image, decode_to_linear(frame), atol=1e-6)


def test_a_black_material_in_good_light_stays_black(decomposer):
    frame = skimage.data.brick()[:192, :256, None].repeat(3, 2)
    frame[80:112, 16:48] = 5
    filtered, unfiltered = VideoDecomposer(decomposer)(frame), decomposer(frame)
    patch = np.s_[84:108, 20:44]
    assert filtered.albedo[patch].mean() < unfiltered.albedo[patch].mean() + 0.005


def test_a_moving_mask_keeps_the_product_and_the_level(decomposer):
    frame, video_decomposer = skimage.data.chelsea(), VideoDecomposer(decomposer)
    for left in range(100, 112, 3):
        mask = np.zeros(frame.shape[:2], bool)
        mask[40:250, left : left + 250] = True
        result = video_decomposer(frame[..., ::-1], mask, bgr=True)
    assert not result.to_uint8("albedo")[~mask].any()
    np.testing.assert_allclose(result.image, decode_to_linear(frame) * mask[..., None], atol=1e-5)
    assert compute_relative_error(result.albedo, decomposer(frame, mask).albedo) < 0.1


@given(st.integers(1, 40), st.integers(1, 70), st.integers(-3, 3), st.integers(-3, 3))
def test_motion_compensation_shifts_the_interior_exactly(height, width, dx, dy):
    previous = np.random.default_rng(0).integers(65536, size=(height, width, 3), dtype=np.uint16)
    flow = np.full((8, 16, 2), [dx * 16 / width, dy * 8 / height], np.float32)
    actual = MotionCompensator(previous, flow)[:]
    assert actual.shape == previous.shape
    interior = np.s_[8:-8, 10:-13]
    np.testing.assert_array_equal(actual[interior], np.roll(previous, (-dy, -dx), (0, 1))[interior])


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 1), (4, 1), (134, 600)])
def test_dark_frames_of_any_size_multiply_back(decomposer, size):
    frame = np.random.default_rng(0).integers(6, size=(*size, 3), dtype=np.uint8)
    video_decomposer = VideoDecomposer(decomposer)
    for _ in range(2):
        image = video_decomposer(frame).image
        np.testing.assert_allclose(image, decode_to_linear(frame), atol=1e-6)


@given(st.integers(1, 6), st.integers(1, 40), st.integers(0, 2**32 - 1))
def test_the_16_bit_blend_matches_float_arithmetic(height, width, seed):
    rng = np.random.default_rng(seed)
    shape = 2, height, width, 3
    albedo, history = rng.integers(-9000, 75000, shape).clip(0, 65535).astype(np.uint16)
    weight = rng.uniform(-0.2, 1.2, (height, width)).clip(0, 1).astype(np.float32)
    change = (history - albedo.astype(float)).clip(albedo / -3, albedo / 3)
    expected = albedo + change * weight[..., None]
    _blend_history(albedo, history, weight)
    np.testing.assert_allclose(albedo, expected, atol=2)


def iter_frames_in_one_buffer(frame_count):
    """Pan across a photo like a camera that reuses its buffer. Frame 3 is fully transparent."""
    photo = skimage.data.chelsea()
    frame = np.empty((96, 128, 4), np.uint8)
    for index in range(frame_count):
        frame[..., :3] = photo[:96, 2 * index : 2 * index + 128]
        frame[..., 3] = 0 if index == 3 else 255
        yield frame


def test_map_equals_consecutive_calls(decomposer):
    mask = np.tri(96, 128, 40, bool)
    video_decomposer = VideoDecomposer(decomposer)
    expected = [video_decomposer(frame, mask, bgr=True) for frame in iter_frames_in_one_buffer(8)]
    actual = list(VideoDecomposer(decomposer).map(iter_frames_in_one_buffer(8), mask, bgr=True))
    assert [result.albedo.any() for result in actual] == [index != 3 for index in range(8)]
    for actual_result, expected_result in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_result.albedo, expected_result.albedo)
        np.testing.assert_array_equal(actual_result.shading, expected_result.shading)


def test_map_reads_a_bounded_number_of_frames_ahead(decomposer):
    frames = iter_frames_in_one_buffer(150)
    next(VideoDecomposer(decomposer).map(frames))
    assert 150 - len(list(frames)) <= 2 * count_usable_cpus() + 1
