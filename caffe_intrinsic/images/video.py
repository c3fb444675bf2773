"""Reads and writes video as a stream of upright, linear frames."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from ..errors import IntrinsicError
from .colour import TRANSFER_FUNCTIONS, TransferFunction, decode_to_linear, encode_from_linear
from .containers import decode_frames
from .deinterlace import deinterlace_frames
from .encoded_image import SCALE_KEY
from .hdr10 import format_hdr10_parameters

# The luma coefficients of red and blue, by H.273 matrix code point.
BT709 = 1
BT601 = 6
_LUMA_COEFFICIENTS = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    **dict.fromkeys([5, BT601], (0.299, 0.114)),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}
_UNTAGGED_MATRICES = (0, 2, 3)  # RGB, unspecified and reserved
_SRGB_TRANSFER = 13
# FFmpeg's default conversion truncates, which darkens an image by one level.
_UNBIASED_INTERPOLATION = (
    Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
)


@dataclass
class Frame:
    source: Any  # the decoded av.VideoFrame, for its timestamp and colour tags
    pixels: np.ndarray  # upright; linear float32, or sRGB uint8
    alpha: np.ndarray | None = None

    @property
    def is_high_bit_depth(self) -> bool:
        return _is_high_bit_depth(self.source)


def _is_high_bit_depth(source: Any) -> bool:
    return bool(source.format.components[0].bits > 8)


def _get_transfer_function(source: Any) -> TransferFunction:
    return TRANSFER_FUNCTIONS.get(source.color_trc, f"CICP transfer {source.color_trc}")


def _resolve_colour_matrix(source: Any) -> int:
    """Untagged video is BT.709 if it is HD in either dimension, as mpv assumes."""
    if source.colorspace in _LUMA_COEFFICIENTS:
        return int(source.colorspace)
    if source.colorspace not in _UNTAGGED_MATRICES:
        raise IntrinsicError(f"its YUV matrix (CICP matrix {source.colorspace}) is not supported")
    return BT709 if source.width >= 1280 or source.height > 576 else BT601


def _get_clean_aperture(stream: Any, width: int, height: int) -> tuple[slice, slice]:
    """Return the rows and columns that the container says to display, before any rotation."""
    cropping = stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
    top, bottom, left, right = struct.unpack("<4I", cropping)
    if top + bottom >= height or left + right >= width:
        raise IntrinsicError(f"its clean aperture leaves nothing of the {width}×{height} frame")
    return np.s_[top : height - bottom, left : width - right]


def _check_dolby_vision(stream: Any) -> None:
    """Profile 5 has no base layer in a standard colour space."""
    if stream.codec_context.coded_side_data.get("dovi_conf", bytes(3))[2] == 5:
        raise IntrinsicError("Dolby Vision profile 5 is not supported; convert it to HDR10")


def _get_display_matrix(source: Any) -> list[int] | None:
    side_data = source.side_data.get("DISPLAYMATRIX")
    return None if side_data is None else np.frombuffer(side_data, np.int32).tolist()


def _get_orientation(source: Any) -> tuple[bool, int, int]:
    """Return whether the display matrix transposes, then the y and x directions, as 1 or -1."""
    a, b, _, c, d, *_ = _get_display_matrix(source) or (1, 0, 0, 0, 1)
    is_transposed = abs(b) > abs(a)
    step_y, step_x = (b, c) if is_transposed else (d, a)
    return is_transposed, -1 if step_y < 0 else 1, -1 if step_x < 0 else 1


def _orient_pixels(pixels: np.ndarray, is_transposed: bool, step_y: int, step_x: int) -> np.ndarray:
    pixels = cv2.transpose(pixels) if is_transposed else pixels
    flip_code = {(-1, 1): 0, (1, -1): 1, (-1, -1): -1}.get((step_y, step_x))
    return pixels if flip_code is None else cv2.flip(pixels, flip_code)


def _get_planes(frame: Any) -> list[np.ndarray]:
    """Return writable views of the planes of `frame`."""
    dtype = np.dtype("<u2" if _is_high_bit_depth(frame) else "u1")
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


def _compute_shifted_white(source: Any) -> int:
    """Compute the 16-bit white of high-bit-depth YUV, which FFmpeg shifts without rescaling."""
    full_range = source.color_range == ColorRange.JPEG
    return 65536 - (65536 >> (source.format.components[0].bits if full_range else 8))


def read_frames(stream: Any, linear: bool = False, keep_codes: bool = False) -> Iterator[Frame]:
    """Decode `stream` as a player shows it: deinterlaced, cropped and upright.

    The pixels are linear, except that with `keep_codes` 8-bit sRGB ones stay as they are.
    """
    _check_dolby_vision(stream)
    reformatter = VideoReformatter()
    size = None
    for source, progressive in deinterlace_frames(decode_frames(stream), stream):
        if size is None:
            size = source.width, source.height
            aperture = _get_clean_aperture(stream, *size)
        pixel_format = source.format
        orientation = _get_orientation(source)
        has_alpha = pixel_format.has_palette or any(
            component.is_alpha for component in pixel_format.components
        )
        target_format = ("gbrap" if has_alpha else "gbrp") + "16le" * _is_high_bit_depth(source)
        source.colorspace = progressive.colorspace = _resolve_colour_matrix(source)
        converted = reformatter.reformat(
            progressive, *size, target_format, interpolation=_UNBIASED_INTERPOLATION
        )
        green, blue, red, *opacity = (plane[aperture] for plane in _get_planes(converted))
        codes = _orient_pixels(cv2.merge([red, green, blue]), *orientation)
        if _is_high_bit_depth(source) and not pixel_format.is_rgb:
            codes = cv2.multiply(codes, (65535 / _compute_shifted_white(source),) * 3)
        alpha = decode_to_linear(_orient_pixels(opacity[0], *orientation), 1) if opacity else None
        transfer_function = 1 if linear else _get_transfer_function(source)
        is_kept = keep_codes and codes.dtype == np.uint8 and transfer_function == "srgb"
        yield Frame(source, codes if is_kept else decode_to_linear(codes, transfer_function), alpha)


def _compute_rgb_to_yuv_matrix(matrix: int, full_range: bool, high_bit_depth: bool) -> np.ndarray:
    """Compute the 3×4 matrix from 16-bit RGB to 8-bit or 10-bit YUV.

    FFmpeg's own conversion tints greys green.
    """
    red, blue = _LUMA_COEFFICIENTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    rows = np.stack([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    code_scale = 4 if high_bit_depth else 1
    ranges = (
        np.full(3, 256 * code_scale - 1) if full_range else np.array([219, 224, 224]) * code_scale
    )
    offsets = np.array([0 if full_range else 16, 128, 128]) * code_scale
    return np.c_[rows * ranges[:, None] / 65535, offsets]


def _get_end_time(stream: Any) -> int | None:
    """Return the end of `stream` in its time base, for containers with unreliable frame durations.

    MP4 and MOV store them in decoding order, and AVI and FLV do not store them.
    """
    container = stream.container
    if container.format.name == "flv" and container.duration:
        return round(container.duration / av.time_base / stream.time_base)
    if container.format.name.startswith(("mov", "avi")) and stream.duration:
        return int((stream.start_time or 0) + stream.duration)
    return None


class VideoWriter:
    """Writes `pixels` / `scale` as H.264, with the timing and colour tags of the source frames.

    Frames are stored in the orientation of `source_stream`, unless `upright` is set.
    """

    def __init__(
        self, path: Path, source_stream: Any, scale: float = 1, upright: bool = False
    ) -> None:
        self.path = path
        self.source_stream = source_stream
        self.scale = scale
        self.upright = upright
        self.container = av.open(path.absolute(), "w", format="mp4")
        self.container.metadata["comment"] = f"{SCALE_KEY}={scale:g}"
        self.stream: Any = None
        # MPEG timestamps start at an arbitrary clock value.
        self.start_timestamp = (
            (source_stream.start_time or 0)
            if source_stream.container.format.name.startswith("mpeg")
            else 0
        )
        self.timestamp = -1
        self.end_time = _get_end_time(source_stream)
        self.last_duration = 0
        self.has_failed = False

    def _open_stream(self, source: Any, height: int, width: int) -> None:
        is_transposed, step_y, step_x = _get_orientation(source)
        inverse_orientation = (
            (is_transposed, step_x, step_y) if is_transposed else (is_transposed, step_y, step_x)
        )
        self.orientation = (False, 1, 1) if self.upright else inverse_orientation
        options = {"crf": "14", "preset": "veryfast", "chroma_sample_location": "center"}
        # MP4 stores durations in decoding order, so B-frames would permute variable durations.
        options["bf"] = "0"
        if hdr10_parameters := format_hdr10_parameters(source):
            options["x264-params"] = hdr10_parameters
        self.stream = self.container.add_stream(
            "libx264", self.source_stream.guessed_rate or 25, options
        )
        codec = self.stream.codec_context
        codec.width, codec.height = (height, width) if self.orientation[0] else (width, height)
        high_bit_depth = _is_high_bit_depth(source)
        full_range = source.color_range == ColorRange.JPEG
        codec.pix_fmt = (
            "yuv444p" if width % 2 or height % 2 else "yuv420p"
        ) + "10le" * high_bit_depth
        codec.time_base = self.stream.time_base = self.source_stream.time_base
        codec.colorspace = source.colorspace
        codec.color_range = source.color_range
        codec.color_primaries = source.color_primaries
        # A frame with an unsupported transfer function has been read with `linear`.
        codec.color_trc = (
            source.color_trc if source.color_trc in TRANSFER_FUNCTIONS else _SRGB_TRANSFER
        )
        if aspect := self.source_stream.sample_aspect_ratio:
            codec.sample_aspect_ratio = 1 / aspect if self.upright and is_transposed else aspect
        if not self.upright:
            self.stream.set_display_matrix(_get_display_matrix(source))
        self.transfer_function = TRANSFER_FUNCTIONS[codec.color_trc]
        self.yuv_matrix = _compute_rgb_to_yuv_matrix(source.colorspace, full_range, high_bit_depth)

    def _convert_to_frame(self, pixels: np.ndarray) -> Any:
        codec = self.stream.codec_context
        frame = av.VideoFrame(codec.width, codec.height, codec.pix_fmt)
        if pixels.dtype == np.uint8:
            yuv = cv2.transform(pixels, self.yuv_matrix * [257, 257, 257, 1])
        else:
            codes = encode_from_linear(pixels, self.transfer_function, np.uint16, self.scale)
            yuv = cv2.transform(codes, self.yuv_matrix)
        for plane, values in zip(
            _get_planes(frame), cv2.split(_orient_pixels(yuv, *self.orientation)), strict=True
        ):
            plane[:] = cv2.resize(values, plane.shape[::-1], interpolation=cv2.INTER_AREA)
        return frame

    def _advance_timestamp(self, source: Any) -> int:
        """Use the timestamp of `source` or, if it is missing or not increasing, add one frame."""
        if source.pts is not None and source.pts - self.start_timestamp > self.timestamp:
            self.timestamp = source.pts - self.start_timestamp
        else:
            frame_duration = round(
                1 / (self.stream.codec_context.framerate * self.source_stream.time_base)
            )
            self.timestamp = 0 if self.timestamp < 0 else self.timestamp + max(1, frame_duration)
        return self.timestamp

    def _get_final_duration(self, source: Any) -> int:
        """Return how long `source` is displayed if it is the last frame, or 0 if unknown."""
        if self.end_time is not None and source.pts is not None and source.pts < self.end_time:
            return int(self.end_time - source.pts)
        return int(source.duration or 0)

    @contextmanager
    def _convert_write_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            self.has_failed = True
            raise IntrinsicError(f"cannot write {self.path}: {error.strerror}") from None

    def write(self, pixels: np.ndarray, source: Any) -> None:
        """Write linear `pixels` or, for an 8-bit sRGB `source`, the codes of `pixels` / `scale`."""
        if self.stream is None:
            self._open_stream(source, *pixels.shape[:2])
        frame = self._convert_to_frame(pixels)
        frame.pts = self._advance_timestamp(source)
        frame.time_base = self.source_stream.time_base
        self.last_duration = self._get_final_duration(source)
        with self._convert_write_errors():
            self.container.mux(self.stream.encode(frame))

    def close(self) -> None:
        with self._convert_write_errors(), self.container:
            if self.stream is not None and not self.has_failed:
                packets = self.stream.encode(None)
                if packets and self.last_duration:
                    last_packet = packets[-1]
                    last_packet.duration = round(
                        self.last_duration * self.source_stream.time_base / last_packet.time_base
                    )
                self.container.mux(packets)
