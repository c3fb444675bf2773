"""Opens video containers with PyAV, and detects truncated files."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.stream import Disposition

from ..errors import IntrinsicError
from .encoded_image import check_size

# FFmpeg demuxes these as video, but they are images or text.
_NON_VIDEO_FORMATS = re.compile(r".*_pipe|image2|jpeg_mpf|gif|apng|webp_anim|tty|x?bin|adf|idf")
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MAX_REORDER_DEPTH = 8  # the last stored frame is among this many last displayed frames


class _ProbeSafeFile(io.FileIO):
    def seek(self, offset: int, whence: int = 0) -> int:
        """Return -1 for an invalid `offset`, as FFmpeg expects when it probes for an index."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


@contextmanager
def _open_first_video_stream(path: Path) -> Iterator[Any]:
    # With no protocol allowed, a playlist cannot lead FFmpeg to other files or to the network.
    options = {"protocol_whitelist": "none"}
    with (
        _ProbeSafeFile(str(path)) as file,
        av.open(file, "r", container_options=options) as container,
    ):
        streams = [
            stream
            for stream in container.streams.video
            if Disposition.attached_pic not in stream.disposition
        ]
        if not streams or streams[0].codec_context is None:
            raise IntrinsicError(f"{path}: the file has no decodable video stream")
        yield streams[0]


def has_video_stream(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with _open_first_video_stream(path) as stream:
            packets = (packet for packet in stream.container.demux(stream) if packet.size)
            format_name = stream.container.format.name
            return (
                not _NON_VIDEO_FORMATS.fullmatch(format_name) and len(list(islice(packets, 2))) == 2
            )
    except (av.FFmpegError, IntrinsicError, OSError):
        return False


def _read_declared_size(path: Path, stream: Any) -> int:
    """Read the file size in bytes from the header, or 0 if it is absent.

    FFmpeg reports no error at the end of a truncated file.
    """
    format_name = stream.container.format.name
    with path.open("rb") as file:
        header = file.read(4096).ljust(4096 + 64, b"\0")
        if format_name == "avi":  # a large AVI file has several RIFF chunks
            end = 0
            while header.startswith(b"RIFF") and header[4:8] != b"\xff" * 4:
                end = file.seek(end + 8 + int.from_bytes(header[4:8], "little"))
                header = file.read(8)
            return end
    if "matroska" in format_name and (offset := header.find(_MATROSKA_SEGMENT) + 4) > 3:
        field_size = 9 - header[offset].bit_length()
        unknown_length = (1 << 7 * field_size) - 1
        length = int.from_bytes(header[offset : offset + field_size]) & unknown_length
        return 0 if length == unknown_length else offset + field_size + length
    if format_name == "flv" and (offset := header.find(b"filesize\0")) >= 0:
        return struct.unpack_from(">d", header, offset + 9)[0]
    if format_name == "asf" and (offset := header.find(_ASF_PROPERTIES)) >= 0:
        return struct.unpack_from("<Q", header, offset + 40)[0]
    return max((entry.pos + entry.size for entry in stream.index_entries), default=0)


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """Yield the first video stream of `path`, after checking its dimensions and file size."""
    try:
        with _open_first_video_stream(path) as stream:
            check_size(stream.codec_context.width, stream.codec_context.height)
            if _read_declared_size(path, stream) > path.stat().st_size:
                raise IntrinsicError(f"{path}: the video is cut short")
            yield stream
    except av.FFmpegError as error:
        raise IntrinsicError(
            f"{path}: not a video, damaged or cut short ({error.strerror})"
        ) from None


def _create_decoder(stream: Any) -> Any:
    """Use libvpx for WebM with alpha, which FFmpeg's native decoders discard."""
    name = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    has_alpha = "alpha_mode" in map(str.lower, stream.metadata)
    return av.CodecContext.create(name, "r") if name and has_alpha else stream.codec_context


def decode_frames(stream: Any) -> Iterator[Any]:
    """Yield every frame, then raise if there was none or the last one is truncated."""
    decoder = _create_decoder(stream)
    frame_count = 0
    min_frame_count = 1
    is_last_packet_corrupt = False
    for packet in stream.container.demux():
        is_last_packet_corrupt = packet.is_corrupt if packet.size else is_last_packet_corrupt
        for frame in decoder.decode(packet) if packet.stream.index == stream.index else ():
            frame_count += 1
            min_frame_count = (
                frame_count + _MAX_REORDER_DEPTH if frame.is_corrupt else min_frame_count
            )
            yield frame
    if is_last_packet_corrupt or frame_count < min_frame_count:
        raise IntrinsicError(f"{stream.container.name}: the video is empty or cut short")
