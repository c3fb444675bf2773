"""Reads and writes EXIF fields with their stored types.

Pillow guesses the type of each EXIF field that it writes, and importing it takes longer than
decomposing a small photo.
"""

import io
import os
import struct
from collections.abc import Collection, Mapping
from typing import BinaryIO, NamedTuple

EXIF_DIRECTORY = 0x8769
GPS_DIRECTORY = 0x8825
ASCII = 2
SHORT = 3
LONG = 4
RATIONAL = 5
UNDEFINED = 7
SIGNED_RATIONAL = 10
MAX_VALUE_COUNT = 8192  # of one field; a JPEG holds at most 64 kB of EXIF
# The `struct` code of each field type. A rational is two such values.
_VALUE_CODES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "I", 7: "B", 9: "i", 10: "i", 13: "I", 16: "Q"}


class Field(NamedTuple):
    """A TIFF field. `values` alternates numerators and denominators for a rational type."""

    field_type: int
    values: tuple[int, ...]

    @classmethod
    def from_text(cls, text: str) -> "Field":
        return cls(ASCII, (*text.encode(errors="surrogateescape"), 0))

    @property
    def is_rational(self) -> bool:
        return self.field_type in (RATIONAL, SIGNED_RATIONAL)

    def to_text(self) -> str:
        """Decode as UTF-8. Other bytes become surrogates, which `from_text` restores."""
        is_text = _VALUE_CODES[self.field_type] == "B"
        return bytes(self.values * is_text).decode(errors="surrogateescape").strip("\0 ")

    def to_number(self) -> float:
        """Return the first value, or 0 if its denominator is 0."""
        denominator = self.values[1] if self.is_rational else 1
        return self.values[0] / denominator if denominator else 0


Fields = Mapping[int, Field]


def open_exif_block(data: bytes | None) -> BinaryIO:
    """Return the TIFF structure in an EXIF block, which may have JPEG's prefix."""
    return io.BytesIO((data or b"").removeprefix(b"Exif\0\0"))


def read_fields(file: BinaryIO, tags: Collection[int], pointer: Field | None = None) -> Fields:
    """Read `tags` from the IFD at `pointer` of a TIFF file or EXIF block; by default, the first.

    Damaged fields are omitted.
    """
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(4)
    byte_order = {b"II": "<", b"MM": ">"}.get(header[:2])
    if not byte_order:
        return {}
    count_code, offset_code = ("Q", "Q") if b"+" in header[2:] else ("H", "I")  # "+" is BigTIFF
    count_size = struct.calcsize(byte_order + count_code)
    offset_size = struct.calcsize(byte_order + offset_code)

    def read_values(position: int, codes: str) -> tuple[int, ...]:
        size = struct.calcsize(byte_order + codes)
        if not 0 <= position <= file_size - size:
            raise EOFError
        file.seek(position)
        return struct.unpack(byte_order + codes, file.read(size))

    try:
        start = pointer.values[0] if pointer else read_values(offset_size, offset_code)[0]
        (entry_count,) = read_values(start, count_code)
    except EOFError:
        return {}
    fields = {}
    for entry_index in range(min(entry_count, MAX_VALUE_COUNT)):
        position = start + count_size + entry_index * (4 + 2 * offset_size)
        try:
            tag, field_type, count, offset = read_values(position, f"HH2{offset_code}")
            if tag not in tags or field_type not in _VALUE_CODES:
                continue
            if not 0 < count <= MAX_VALUE_COUNT:
                continue
            count *= 2 if field_type in (RATIONAL, SIGNED_RATIONAL) else 1
            codes = f"{count}{_VALUE_CODES[field_type]}"
            is_inline = struct.calcsize(byte_order + codes) <= offset_size
            values = read_values(position + 4 + offset_size if is_inline else offset, codes)
        except EOFError:
            continue
        fields[tag] = Field(field_type, values)
    return fields


def pack_directory(fields: Fields, position: int) -> bytes:
    """Serialise a little-endian IFD that will be stored at the even offset `position`."""
    entries = b""
    data = b""
    data_position = position + 2 + 12 * len(fields) + 4
    for tag, field in sorted(fields.items()):
        value = struct.pack(f"<{len(field.values)}{_VALUE_CODES[field.field_type]}", *field.values)
        if len(value) > 4:
            offset = data_position + len(data)
            data += value + bytes(len(value) % 2)
            value = struct.pack("<I", offset)
        count = len(field.values) // (2 if field.is_rational else 1)
        entries += struct.pack("<HHI4s", tag, field.field_type, count, value)
    return struct.pack("<H", len(fields)) + entries + bytes(4) + data


def pack_exif(fields: Fields, subdirectories: Mapping[int, Fields]) -> bytes:
    """Serialise an EXIF block. `subdirectories` is keyed by pointer tag."""
    pointers = dict.fromkeys(subdirectories, Field(LONG, (0,)))
    first_position = 8
    position = first_position + len(pack_directory({**fields, **pointers}, first_position))
    packed = b""
    for tag, subdirectory in subdirectories.items():
        pointers[tag] = Field(LONG, (position + len(packed),))
        packed += pack_directory(subdirectory, position + len(packed))
    header = struct.pack("<2sHI", b"II", 42, first_position)
    return header + pack_directory({**fields, **pointers}, first_position) + packed
