"""The Color Interop Forum's colour space IDs, which EXR files hold as `colorInteropID`."""

from collections.abc import Sequence

from .colour import (
    ADOBE_RGB_GAMMA,
    ADOBE_RGB_PRIMARIES,
    BT2020_PRIMARIES,
    DISPLAY_P3_PRIMARIES,
    SRGB_PRIMARIES,
    XYZ_PRIMARIES,
    TransferFunction,
)

_ACES_WHITE = (0.32168, 0.33767)
_PRIMARIES: dict[str, Sequence[float]] = {
    "rec709": SRGB_PRIMARIES,
    "p3d65": DISPLAY_P3_PRIMARIES,
    "rec2020": BT2020_PRIMARIES,
    "adobergb": ADOBE_RGB_PRIMARIES,
    "ap0": (0.7347, 0.2653, 0, 1, 0.0001, -0.077, *_ACES_WHITE),
    "ap1": (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, *_ACES_WHITE),
    "ciexyzd65": XYZ_PRIMARIES,
}
_TRANSFER_FUNCTIONS: dict[str, TransferFunction] = {
    "lin": 1,
    "srgb": "srgb",
    "srgbe": "srgb",
    "g18": 1.8,
    "g22": 2.2,
    "g24": 2.4,
    "g26": 2.6,
    "pq": "pq",
    "hlg": "hlg",
}


def resolve_colour_space(
    interop_id: object, chromaticities: Sequence[float] | None
) -> tuple[Sequence[float] | None, TransferFunction | None]:
    """Return primaries and a transfer function. A known `interop_id` overrides `chromaticities`.

    An unsupported ID is returned as the transfer function, so only decoding colours raises.
    """
    if not interop_id or interop_id == "unknown":
        return chromaticities, None
    if interop_id == "data":
        return None, None
    name = str(interop_id).rpartition(":")[2]  # without the namespace
    transfer_name, _, suffix = name.partition("_")
    primaries_name = suffix.removesuffix("_scene").removesuffix("_display")
    primaries = _PRIMARIES.get(primaries_name, chromaticities)
    if primaries is None or transfer_name not in _TRANSFER_FUNCTIONS:
        return None, f"colorInteropID {interop_id}"
    if (transfer_name, primaries_name) == ("g22", "adobergb"):
        return primaries, ADOBE_RGB_GAMMA
    return primaries, _TRANSFER_FUNCTIONS[transfer_name]
