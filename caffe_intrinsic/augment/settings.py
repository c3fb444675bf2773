"""The probability and strength of each augmentation transform."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.random import Generator

from ..errors import IntrinsicError, prefix_errors
from ..materials.distributions import sample_log_uniform

CROP_TYPES = ("object", "scene", "flat", "photo")
MAX_STRENGTH_FACTOR = 5  # times the upper end of the default; far beyond it, crops overflow
MAX_JPEG_QUALITY = 100
DEFAULT_SETTINGS_PATH = Path(__file__).with_name("settings.toml")


@dataclass(frozen=True)
class Setting:
    probability: dict[str, float]  # by crop type
    strength: tuple[float, float]

    def sample_strength(self, rng: Generator) -> float:
        low, high = self.strength
        return sample_log_uniform(rng, low, high) if low else rng.uniform(low, high)


def _are_in_range(values: list[Any], maximum: float) -> bool:
    return all(
        isinstance(value, int | float) and 0 <= value <= maximum and value < math.inf
        for value in values
    )


def _parse_setting(name: str, chance: Any = 1, strength: Any = (0, 0)) -> Setting:
    """Validate one TOML entry. The parameter names `chance` and `strength` are its keys."""
    probabilities = chance if isinstance(chance, dict) else dict.fromkeys(CROP_TYPES, chance)
    if unknown := sorted(set(probabilities) - set(CROP_TYPES)):
        raise IntrinsicError(
            f"{name}: unknown crop type '{unknown[0]}' in chance; expected {', '.join(CROP_TYPES)}"
        )
    if not _are_in_range([*probabilities.values()], 1):
        raise IntrinsicError(f"{name}: chance must be from 0 to 1, got {chance!r}")
    bounds = [*strength] if isinstance(strength, list | tuple) else [strength] * 2
    if len(bounds) != 2:
        raise IntrinsicError(f"{name}: strength must be a number or [low, high], got {strength!r}")
    if not _are_in_range(bounds, math.inf):
        raise IntrinsicError(f"{name}: strength must be finite and not negative, got {strength!r}")
    if bounds[0] > bounds[1]:
        raise IntrinsicError(f"{name}: strength [low, high] needs low <= high, got {strength!r}")
    return Setting(
        {crop_type: probabilities.get(crop_type, 0) for crop_type in CROP_TYPES},
        (bounds[0], bounds[1]),
    )


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig", "replace"))
    except tomllib.TOMLDecodeError as error:
        raise IntrinsicError(f"not TOML: {error}") from None
    except RecursionError:
        raise IntrinsicError("its tables or arrays are nested too deeply") from None


def _override_setting(name: str, default_entry: dict[str, Any], entry: Any) -> Setting:
    if not isinstance(entry, dict) or not set(entry) <= set(default_entry):
        raise IntrinsicError(f"{name} takes a table of {' and '.join(default_entry)}")
    default = _parse_setting(name, **default_entry)
    merged = default_entry | entry
    if isinstance(entry.get("chance"), dict):
        merged["chance"] = default.probability | entry["chance"]
    setting = _parse_setting(name, **merged)
    limit = MAX_JPEG_QUALITY if name == "compress" else MAX_STRENGTH_FACTOR * default.strength[1]
    if setting.strength[1] > limit:
        raise IntrinsicError(
            f"{name}: strength must be at most {limit:g}, got {setting.strength[1]}"
        )
    return setting


def read_settings(path: Path | None = None) -> dict[str, Setting]:
    """Return the defaults, with the entries that the file at `path` names replaced."""
    defaults = _parse_toml(DEFAULT_SETTINGS_PATH)
    settings = {name: _parse_setting(name, **entry) for name, entry in defaults.items()}
    with prefix_errors(path):
        for name, entry in (_parse_toml(path) if path else {}).items():
            if name not in defaults:
                raise IntrinsicError(
                    f"there is no transform '{name}'; {DEFAULT_SETTINGS_PATH} lists them"
                )
            settings[name] = _override_setting(name, defaults[name], entry)
    return settings


def serialise_settings(settings: dict[str, Setting], has_photos: bool = False) -> dict[str, object]:
    """Return, as JSON, the settings that decide the crops.

    Run directories and the names of shards depend on this, so a newer key or crop type appears
    only where it has an effect.
    """
    crop_types = [crop_type for crop_type in CROP_TYPES if has_photos or crop_type != "photo"]
    record: dict[str, object] = {
        name: {
            "chance": {crop_type: setting.probability[crop_type] for crop_type in crop_types},
            "strength": [*setting.strength],
        }
        for name, setting in settings.items()
    }
    if not has_photos:
        del record["photo"]
    if not any(settings["darken_material"].probability.values()):
        del record["darken_material"]
    return record
