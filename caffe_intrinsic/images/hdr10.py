"""Converts a frame's HDR10 static metadata to the x264 parameters that write it as SEI messages."""

from typing import Any

import numpy as np

_CHROMATICITY_UNITS, _LUMINANCE_UNITS = 50_000, 10_000  # of SMPTE ST 2086, in 1 and in 1 cd/m²


def format_hdr10_parameters(frame: Any) -> str:
    """Format the value of `x264-params`, which is empty for a frame without this metadata."""
    parameters = []
    if (mastering := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        fields = np.frombuffer(mastering, np.int32)  # ten rationals, then two presence flags
        if fields[20] and fields[21]:
            values = fields[0:20:2] / fields[1:20:2]
            points = np.rint(values[:8] * _CHROMATICITY_UNITS).reshape(4, 2)
            red, green, blue, white = (f"({x:.0f},{y:.0f})" for x, y in points)
            minimum, maximum = values[8:] * _LUMINANCE_UNITS
            luminance = f"({maximum:.0f},{minimum:.0f})"
            parameters.append(f"mastering-display=G{green}B{blue}R{red}WP{white}L{luminance}")
    if (light_level := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        max_content, max_frame_average = np.frombuffer(light_level, np.uint32)[:2]
        parameters.append(f"cll={max_content},{max_frame_average}")
    return ":".join(parameters)
