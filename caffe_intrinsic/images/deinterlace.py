"""Deinterlaces video with FFmpeg's bwdif filter, at one output frame for each input frame."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import Any

import av
import av.filter

_PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by AVFieldOrder
# These codecs flag each frame; the container's field order also covers their progressive frames.
_SELF_DESCRIBING_CODECS = ("h264", "mpeg2video", "vc1")


def _build_graph(frame: Any, time_base: Any, parity: str) -> Any:
    graph = av.filter.Graph()
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=f"{time_base.numerator}/{time_base.denominator}",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    bwdif = graph.add("bwdif", mode="send_frame", parity=parity, deint="all")
    graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
    return graph


def _filter_frames(frames: Iterator[Any], time_base: Any, parity: str) -> Iterator[tuple[Any, Any]]:
    first = next(frames)
    graph = _build_graph(first, time_base, parity)
    pending: deque[Any] = deque()
    for frame in chain([first], frames, [None]):  # None flushes the filter
        pending.append(frame)
        graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                filtered = graph.pull()
                yield pending.popleft(), filtered


def deinterlace_frames(frames: Iterable[Any], stream: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each decoded frame of `stream` with its progressive version, which may be itself."""
    codec = stream.codec_context
    is_self_describing = codec.name in _SELF_DESCRIBING_CODECS
    container_parity = None if is_self_describing else _PARITIES.get(codec.field_order)

    def get_filter_key(frame: Any) -> tuple[str | None, int, int, str]:
        parity = "auto" if frame.interlaced_frame else container_parity
        return parity, frame.width, frame.height, frame.format.name

    for (parity, *_), frame_group in groupby(frames, get_filter_key):
        if parity:
            yield from _filter_frames(frame_group, stream.time_base, parity)
        else:
            yield from ((frame, frame) for frame in frame_group)
