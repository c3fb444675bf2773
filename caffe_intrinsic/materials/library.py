"""The user's scanned materials, environment maps and 3D models, each of which is optional."""

from functools import cache
from pathlib import Path

import xxhash

from ..system.output_manifest import compute_checksum
from .environment_maps import EnvironmentMaps
from .models import Models
from .scanned_materials import ScannedMaterials


class AssetLibrary:
    def __init__(
        self, materials: Path | None = None, skies: Path | None = None, models: Path | None = None
    ) -> None:
        self.scanned_materials = ScannedMaterials(materials) if materials else None
        self.environment_maps = EnvironmentMaps(skies) if skies else None
        self.models = Models(models) if models else None

    def files(self) -> list[Path]:
        collections = self.scanned_materials, self.environment_maps, self.models
        return [
            path for collection in collections if collection for path in collection.list_files()
        ]

    def compute_checksums(self) -> dict[str, str]:
        """Return a hash of each collection's files, keyed by its command-line option."""
        collections = {
            "materials": self.scanned_materials,
            "skies": self.environment_maps,
            "models": self.models,
        }
        return {
            name: xxhash.xxh3_64_hexdigest(
                "".join(map(compute_checksum, collection.list_files())).encode()
            )
            for name, collection in collections.items()
            if collection
        }


open_library = cache(AssetLibrary)
