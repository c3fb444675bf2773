"""Reads the PNG chunks that libvips ignores, and writes PNG several times as fast as libvips."""

import re
import struct
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
from isal import isal_zlib as zlib

from .colour import TRANSFER_FUNCTIONS, parse_cicp, parse_png_gamma
from .encoded_image import SCALE_KEY, EncodedImage
from .metadata import ImageMetadata, validate_dpi

MAGIC = b"\x89PNG\r\n\x1a\n"
_METRES_PER_INCH = 0.0254
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_SCALE_PATTERN = re.compile(r"[1-9]\d*(\.\d+)?(e\+\d\d)?")
_UP_FILTER = 2  # subtracts the byte in the previous row


def _parse_text_chunk(chunk_type: bytes, body: bytes) -> tuple[str, str]:
    """Return the key and value of a tEXt, zTXt or iTXt chunk."""
    key, _, value = body.partition(b"\0")
    is_compressed = chunk_type == b"zTXt" or (chunk_type == b"iTXt" and value.startswith(b"\1"))
    if chunk_type != b"tEXt":
        value = value[1:] if chunk_type == b"zTXt" else value[2:].split(b"\0", 2)[-1]
    try:
        value = zlib.decompressobj().decompress(value, 1 << 16) if is_compressed else value
    except zlib.error:  # type: ignore[misc]  # its stubs give an instance for the class
        value = b""
    return key.decode("latin-1"), value.decode(
        "utf-8" if chunk_type == b"iTXt" else "latin-1", "replace"
    )


def read_chunks(path: Path, encoded: EncodedImage) -> None:
    """Update `encoded` from the chunks before IDAT, in the standard's order of precedence."""
    chunk_list = []
    with path.open("rb") as file:
        file.seek(len(MAGIC))
        while (header := struct.unpack(">I4s", file.read(8)))[1] != b"IDAT":
            chunk_list.append((header[1], file.read(header[0] + 4)[:-4]))
    chunks = dict(chunk_list)
    texts = dict(_parse_text_chunk(*chunk) for chunk in chunk_list if chunk[0][2:] == b"Xt")
    if _SCALE_PATTERN.fullmatch(scale := texts.get(SCALE_KEY, "")):
        encoded.scale = float(scale)
    encoded.metadata |= ImageMetadata(None, texts.get("Author", ""), texts.get("Copyright", ""))
    if len(density := chunks.get(b"pHYs", b"")) == 9 and density[8]:
        # An integer count of pixels per metre cannot represent 300 dpi exactly.
        dpi = (round(count * _METRES_PER_INCH, 1) for count in struct.unpack(">II", density[:8]))
        encoded.metadata = ImageMetadata(validate_dpi(*dpi)) | encoded.metadata
    if len(cicp := chunks.get(b"cICP", b"")) == 4 and (
        cicp[1] in TRANSFER_FUNCTIONS or not encoded.profile
    ):
        encoded.primaries, encoded.transfer_function = parse_cicp(cicp[0], cicp[1])
        encoded.profile = None
        encoded.limited_range = not cicp[3]
    elif not encoded.profile and b"sRGB" in chunks:
        encoded.transfer_function = "srgb"
    elif not encoded.profile:
        if gamma := int.from_bytes(chunks.get(b"gAMA", b"")) / 100_000:
            encoded.transfer_function = parse_png_gamma(gamma)
        if any(chromaticities := chunks.get(b"cHRM", b"")) and len(chromaticities) == 32:
            encoded.primaries = np.roll(np.frombuffer(chromaticities, ">u4") / 100_000, -2).tolist()


def _pack_chunk(chunk_type: bytes, body: bytes) -> bytes:
    crc = zlib.crc32(body, zlib.crc32(chunk_type))
    return b"".join([len(body).to_bytes(4), chunk_type, body, crc.to_bytes(4)])


def _pack_ancillary_chunks(
    profile: bytes | None, metadata: ImageMetadata, texts: Mapping[str, str]
) -> Iterable[bytes]:
    if profile:
        yield _pack_chunk(b"iCCP", b"ICC\0\0" + zlib.compress(profile))
    else:
        yield _pack_chunk(b"sRGB", b"\1")
    if metadata.dpi:
        yield _pack_chunk(
            b"pHYs",
            struct.pack(">IIB", *(round(dpi / _METRES_PER_INCH) for dpi in metadata.dpi), 1),
        )
    if metadata.has_exif():
        yield _pack_chunk(b"eXIf", metadata.exif())
    for key, text in {**texts, "Author": metadata.artist, "Copyright": metadata.copyright}.items():
        if text:
            chunk_type, separator = (b"tEXt", "\0") if text.isascii() else (b"iTXt", "\0" * 5)
            yield _pack_chunk(chunk_type, f"{key}{separator}{text}".encode(errors="replace"))


def write_png(
    path: Path,
    height: int,
    row_blocks: Iterable[np.ndarray],
    profile: bytes | None,
    metadata: ImageMetadata,
    texts: Mapping[str, str],
) -> None:
    """Write uint8 or uint16 `row_blocks` of `height` rows in total, one block at a time."""
    row_blocks = iter(row_blocks)
    first_block = next(row_blocks)
    _, width, channel_count = np.atleast_3d(first_block).shape
    header = struct.pack(
        ">IIBBxxx", width, height, 8 * first_block.itemsize, _COLOUR_TYPES[channel_count]
    )
    compressor = zlib.compressobj(1)
    previous_row = np.zeros(first_block[0].nbytes, np.uint8)
    with path.open("wb") as file:
        file.writelines(
            [MAGIC, _pack_chunk(b"IHDR", header), *_pack_ancillary_chunks(profile, metadata, texts)]
        )
        for block in chain([first_block], row_blocks):
            big_endian = block.astype(block.dtype.newbyteorder(">"))
            rows = big_endian.reshape(len(block), -1).view(np.uint8)
            scanlines = np.empty((len(rows), 1 + len(previous_row)), np.uint8)
            scanlines[:, 0] = _UP_FILTER
            scanlines[0, 1:] = rows[0] - previous_row
            np.subtract(rows[1:], rows[:-1], out=scanlines[1:, 1:])
            previous_row = rows[-1]
            if compressed := compressor.compress(scanlines.data):
                file.write(_pack_chunk(b"IDAT", compressed))
        file.writelines([_pack_chunk(b"IDAT", compressor.flush()), _pack_chunk(b"IEND", b"")])
