"""Refuses the PSD features that psd-tools would skip or only approximate when it composites."""

from typing import Any

from psd_tools import PSDImage
from psd_tools.api.layers import AdjustmentLayer
from psd_tools.constants import BlendMode, Tag

from ..errors import IntrinsicError

_SUPPORTED_ADJUSTMENTS = frozenset(
    """blackandwhite brightnesscontrast channelmixer curves exposure huesaturation invert levels
    posterize selectivecolor threshold""".split()
)
_SUPPORTED_EFFECTS = frozenset(["ColorOverlay"])
# In these modes, fill opacity changes the blend function instead of scaling alpha.
_FILL_DEPENDENT_MODES = frozenset(
    BlendMode[name]
    for name in """COLOR_BURN COLOR_DODGE DIFFERENCE HARD_MIX LINEAR_BURN LINEAR_DODGE LINEAR_LIGHT
    VIVID_LIGHT""".split()
)
_FULL_BLEND_RANGE = (0, 65535)


def get_layer_name(layer: Any) -> str:
    """Return the name without the terminator that some editors store."""
    return str(layer.name).strip("\0")


def _find_unsupported_feature(layer: Any) -> str | None:
    blocks = layer.tagged_blocks
    if isinstance(layer, AdjustmentLayer):
        if layer.kind not in _SUPPORTED_ADJUSTMENTS:
            return f"a {type(layer).__name__} adjustment"
    elif not layer.is_group() and not layer.has_pixels():
        is_unknown_kind = layer.kind == "pixel" and layer.low_level.flags.pixel_data_irrelevant
        if is_unknown_kind or layer.kind in ("type", "smartobject"):
            return "content with no rendered pixels"
    for effect in layer.effects.active:
        if type(effect).__name__ not in _SUPPORTED_EFFECTS:
            return f"the effect {type(effect).__name__}"
    if Tag.EFFECTS_LAYER in blocks and not len(layer.effects):
        legacy_effects = blocks.get_data(Tag.EFFECTS_LAYER).values()
        if any(getattr(effect, "enabled", False) for effect in legacy_effects):
            return "a Photoshop 5 layer effect"
    mode_name = layer.blend_mode.name.replace("_", " ").title()
    if layer.blend_mode == BlendMode.DISSOLVE:
        return f"the blend mode {mode_name}"
    if layer.blend_mode in _FILL_DEPENDENT_MODES and layer.fill_opacity < 255:
        return f"fill opacity with the blend mode {mode_name}"
    ranges = layer.low_level.blending_ranges
    for channel in [ranges.composite_ranges, *(ranges.channel_ranges or ())]:
        if any(tuple(limits) != _FULL_BLEND_RANGE for limits in channel or ()):
            return "Blend If ranges"
    if blocks.get_data(Tag.CHANNEL_BLENDING_RESTRICTIONS_SETTING):
        return "channels excluded from blending"
    return None


def check_layers_supported(document: PSDImage) -> None:
    """Raise `IntrinsicError` for the first visible layer that cannot be composited exactly."""
    for layer in document.descendants():
        if layer.is_visible() and (feature := _find_unsupported_feature(layer)):
            raise IntrinsicError(
                f"the layer '{get_layer_name(layer)}' has {feature}, which is not supported; "
                "rasterise, merge or hide that layer"
            )
