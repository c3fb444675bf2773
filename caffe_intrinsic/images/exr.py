"""OpenEXR files, which libvips' wheels neither read nor write."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IntrinsicError
from .colour import SRGB_PRIMARIES
from .encoded_image import SOFTWARE_NAME, EncodedImage, check_size
from .interop_id import resolve_colour_space
from .metadata import NO_METADATA, ImageMetadata

# Version 0.3.0 wrote SOFTWARE_NAME alone as `software`, with straight alpha.
_SOFTWARE = f"{SOFTWARE_NAME} (premultiplied alpha)"
_IMAGE_PASS_NAMES = ("combined", "", "rgba", "rgb", "beauty", "image", "color", "c")  # by priority
_CHANNEL_ALIASES = {"RED": "R", "GREEN": "G", "BLUE": "B", "ALPHA": "A"}

Channels = dict[str, str]  # from a channel's letter to its name in the file


@contextmanager
def _convert_decoder_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError, EOFError, OSError, UnicodeDecodeError):
        raise IntrinsicError("the EXR file is damaged or cut short") from None


def _group_channels(header: Mapping[str, Any]) -> Iterator[tuple[str, Channels]]:
    """Group the channels of one part into colour, vector and single-channel passes."""
    layers: dict[str, Channels] = defaultdict(dict)
    for channel in header["channels"]:
        layer, _, letter = channel.name.rpartition(".")
        layers[layer][_CHANNEL_ALIASES.get(letter.upper(), letter.upper())] = channel.name
    for layer, channels in layers.items():
        name = layer or header.get("name", "")
        if "RY" in channels:
            raise IntrinsicError("the EXR file holds luminance and chroma; save it as RGB")
        planes = sorted(channels.keys() - {"A"}) or ["A"]
        complete_groups = (
            list(group) for group in ("RGB", "XYZ", "Y") if set(group) <= set(planes)
        )
        if letters := next(complete_groups, planes if len(planes) == 1 else []):
            main_channels = {key: channels.pop(key) for key in [*letters, "A"] if key in channels}
            yield (
                name or ("" if letters[0] in ("R", "Y") else main_channels[letters[0]]),
                main_channels,
            )
        yield from ((channel, {letter: channel}) for letter, channel in channels.items())


def _index_passes(path: Path) -> dict[str, tuple[int, Channels]]:
    """Map each pass name to its part index and channels. Only the headers are read."""
    import OpenEXR  # lazily, as most runs read no EXR file

    passes: dict[str, tuple[int, Channels]] = {}
    with _convert_decoder_errors():
        for index, part in enumerate(OpenEXR.File(os.fsencode(path), header_only=True).parts):
            if part.type() in (OpenEXR.deepscanline, OpenEXR.deeptile):
                raise IntrinsicError("the EXR file is deep; flatten it first")
            for window_min, window_max in (part.header["dataWindow"], part.header["displayWindow"]):
                check_size(*(int(side) for side in window_max - window_min + 1))
            for name, channels in _group_channels(part.header):
                passes.setdefault(name, (index, channels))
    return passes


def _read_parts(path: Path) -> list[Any]:
    import OpenEXR

    name = os.fsencode(path)
    with _convert_decoder_errors():
        # Check first: the decoder prints its own errors, and skips a damaged part.
        if not OpenEXR.InputFile(name).isComplete():
            raise EOFError
        parts = list(OpenEXR.File(name, separate_channels=True).parts)
        if len(parts) < len(OpenEXR.File(name, header_only=True).parts):
            raise EOFError
        return parts


def _apply_display_window(pixels: np.ndarray, header: Mapping[str, Any]) -> np.ndarray:
    """Crop or zero-pad `pixels` from the data window to the display window."""
    (data_min, data_max) = header["dataWindow"]
    (display_min, display_max) = header["displayWindow"]
    if (data_min == display_min).all() and (data_max == display_max).all():
        return pixels
    displayed = np.zeros((*(display_max - display_min + 1)[::-1], pixels.shape[2]), pixels.dtype)
    start = np.maximum(data_min, display_min)
    stop = np.maximum(np.minimum(data_max, display_max) + 1, start)
    source_slices, target_slices = (
        tuple(map(slice, (start - corner)[::-1], (stop - corner)[::-1]))
        for corner in (data_min, display_min)
    )
    displayed[target_slices] = pixels[source_slices]
    return displayed


def _decode_pass(parts: Sequence[Any], index: int, channels: Channels) -> EncodedImage:
    part = parts[index]
    header = part.header
    colour_attributes = {**parts[0].header, **header}  # later parts inherit the colour space
    primaries, transfer_function = resolve_colour_space(
        colour_attributes.get("colorInteropID"), colour_attributes.get("chromaticities")
    )
    pixels = _apply_display_window(
        np.dstack([part.channels[name].pixels for name in channels.values()]), header
    )
    colour_channel_count = 3 if len(channels) > 2 else 1
    return EncodedImage(
        pixels[..., :colour_channel_count],
        pixels[..., colour_channel_count] if len(channels) > colour_channel_count else None,
        transfer_function=transfer_function,
        primaries=primaries,
        premultiplied=header.get("software") != SOFTWARE_NAME,
        metadata=ImageMetadata(copyright=str(header.get("owner", ""))),
    )


def read_pass_names(path: Path) -> list[str]:
    """Read names such as "ViewLayer.DiffCol", "Z", or "" for plain RGB, from the headers."""
    return list(_index_passes(path))


def read_passes(path: Path) -> dict[str, EncodedImage]:
    """Read every pass of every part, keyed as in `read_pass_names`."""
    passes = _index_passes(path)
    parts = _read_parts(path)
    return {
        name: _decode_pass(parts, index, channels) for name, (index, channels) in passes.items()
    }


def _strip_view_layer(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _find_pass(names: Iterable[str], expected_names: tuple[str, ...]) -> str | None:
    matches = [name for name in names if _strip_view_layer(name) in expected_names]
    return min(
        matches, key=lambda name: expected_names.index(_strip_view_layer(name)), default=None
    )


def _choose_image_pass(passes: Mapping[str, Channels]) -> str:
    colour_passes = [name for name, channels in passes.items() if {"R", "Y"} & channels.keys()]
    if (name := _find_pass(colour_passes, _IMAGE_PASS_NAMES)) is not None:
        return name
    if len(candidates := colour_passes or list(passes)) == 1:
        return candidates[0]
    raise IntrinsicError(f"none of its layers is named as the image: {', '.join(passes)}")


def _choose_data_pass(passes: Mapping[str, Channels], expected_names: tuple[str, ...]) -> str:
    """Choose a pass by name. Only a file with one unnamed layer may lack the name."""
    if (name := _find_pass(passes, expected_names)) is not None:
        return name
    name, channels = next(iter(passes.items()))
    if len(passes) == 1 and not any("." in channel for channel in channels.values()):
        return name
    layer_names = ", ".join(name or "RGB" for name in passes)
    raise IntrinsicError(f"it has no {expected_names[0]} pass; its layers are {layer_names}")


def _is_world_space_normal(name: str, header: Mapping[str, Any]) -> bool:
    """Blender's `Normal` pass and Arnold's `N` are in world space."""
    if _strip_view_layer(name) == "normal":
        is_blender = "BlenderMultiChannel" in header or "Blender" in str(header.get("Software"))
        return is_blender or name.endswith(".Normal")
    return name == "N" and any(key.startswith("arnold") for key in header)


def read_exr(path: Path, pass_names: tuple[str, ...] = ()) -> EncodedImage:
    """Read the first pass named in `pass_names` (lower case); by default, the image pass."""
    passes = _index_passes(path)
    channels = {name: entry[1] for name, entry in passes.items()}
    name = _choose_data_pass(channels, pass_names) if pass_names else _choose_image_pass(channels)
    parts = _read_parts(path)
    if pass_names and _is_world_space_normal(name, parts[0].header):
        raise IntrinsicError(
            f"the pass {name} is in world space; convert it to camera space, and name it 'normals'"
        )
    return _decode_pass(parts, *passes[name])


def write_exr(
    path: Path,
    pixels: np.ndarray,
    metadata: ImageMetadata = NO_METADATA,
    primaries: Sequence[float] = SRGB_PRIMARIES,
) -> None:
    """Write H×W, H×W×3 or premultiplied H×W×4 pixels losslessly, in their own float type."""
    import OpenEXR

    name = "Y" if pixels.ndim == 2 else "RGBA"[: pixels.shape[2]]
    header: dict[str, object] = {
        "compression": OpenEXR.ZIP_COMPRESSION,
        "type": OpenEXR.scanlineimage,
        "chromaticities": tuple(map(float, primaries)),
        "software": _SOFTWARE,
    }
    if metadata.copyright:
        header["owner"] = metadata.copyright.encode(errors="replace").decode()
    header |= metadata.camera.to_attributes()
    # OpenEXR ignores a write error while it closes a file, so it encodes into memory.
    encoded = io.BytesIO()
    OpenEXR.File(header, {name: np.ascontiguousarray(pixels)}).write(encoded)
    path.write_bytes(encoded.getvalue())
