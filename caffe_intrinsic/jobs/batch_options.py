"""The options of `decompose`, and the combinations of them that it refuses."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import IntrinsicError

# For each option, those that cannot be used with it.
_INCOMPATIBLE_OPTIONS = {
    "only": ("highlights", "compare"),
    "consistent": ("depth", "normals", "marks", "tileable"),
}


@dataclass(frozen=True)
class BatchOptions:
    output_directory: Path
    model: str | None = None
    format: str | None = None
    mask: Path | None = None
    depth: Path | None = None
    normals: Path | None = None
    marks: Path | None = None
    tileable: bool = False
    detail: float = 0
    linear: bool = False
    highlights: bool = False
    compare: bool = False
    only: str | None = None
    consistent: bool = False
    recursive: bool = False
    keep_location: bool = False
    device: str = "cpu"
    pixels: int | None = None
    exact: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        for name, other_names in _INCOMPATIBLE_OPTIONS.items():
            for other_name in other_names:
                if getattr(self, name) and getattr(self, other_name):
                    raise IntrinsicError(f"--{name} cannot be used with --{other_name}")
        if self.format == "jpg" and self.only != "albedo":
            raise IntrinsicError(
                "--format jpg needs --only albedo, as a JPEG would clip the other layers at white"
            )
        if self.format == "psd" and self.only:
            raise IntrinsicError("--only cannot be used with --format psd, which holds both layers")

    @property
    def writes_highlights(self) -> bool:
        return self.highlights or self.only == "highlights"
