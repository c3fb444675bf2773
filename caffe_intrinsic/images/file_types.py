"""Classifies files as images or videos."""

from pathlib import Path

EXR_MAGIC = b"v/1\x01"
RAW_SUFFIXES = frozenset(
    """.3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef
    .raf .rw2 .rwl .sr2 .srf .srw""".split()
)
IMAGE_SUFFIXES = RAW_SUFFIXES | frozenset(
    """.avif .bmp .exr .gif .hdr .heic .heif .hif .jfif .jpe .jpeg .jpg .npy .pbm .pgm .png .pnm
    .ppm .tif .tiff .webp""".split()
)
_VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .webm .wmv".split()
)


def is_video(path: Path) -> bool:
    """Classify `path` by its suffix or, if that is unknown, by probing it with FFmpeg."""
    suffix = path.suffix.lower()
    if suffix in _VIDEO_SUFFIXES | IMAGE_SUFFIXES:
        return suffix in _VIDEO_SUFFIXES
    from .containers import has_video_stream

    return has_video_stream(path)
