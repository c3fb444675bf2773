"""Converts a renders directory to shuffled HDF5 shards, one sample in memory at a time."""

import hashlib
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from tqdm import tqdm

from ..augment.sampler import DEFAULT_CROP_SIZE, Sampler
from ..augment.settings import read_settings, serialise_settings
from ..datasets.records import read_record
from ..datasets.renders import (
    VALIDATION_FRACTION,
    SampleFiles,
    find_samples,
    split_by_scene,
    split_photos,
)
from ..errors import IntrinsicError
from ..materials.library import open_library
from ..system.cpus import count_usable_cpus
from ..system.output_manifest import OutputManifest, lock_directory

SHARD_BYTES = 128 << 20  # Caffe loads a shard whole
METADATA_FILE = "shards.json"
LIST_FILES = ("train.txt", "val.txt")
_PATH_FIELDS = ("materials", "skies", "augmentations", "photos")
Row = dict[str, np.ndarray]


@dataclass(frozen=True)
class ConversionSettings:
    """The options of make-hdf5. Field names are also keys of shards.json."""

    validation: float = VALIDATION_FRACTION
    crop: int | None = None
    per_sample: int = 1
    augment: bool = False
    seed: int = 0
    materials: Path | None = None
    skies: Path | None = None
    augmentations: Path | None = None
    photos: Path | None = None

    def __post_init__(self) -> None:
        if not self.augment and (self.materials or self.skies or self.augmentations or self.photos):
            raise IntrinsicError(
                "--materials, --skies, --photos and --augmentations need --augment"
            )

    def serialise(self) -> dict[str, object]:
        """Return the settings for shards.json, with contents or checksums in place of paths."""
        metadata = {key: value for key, value in asdict(self).items() if key not in _PATH_FIELDS}
        if self.augment:
            metadata["augmentations"] = serialise_settings(
                read_settings(self.augmentations), bool(self.photos)
            )
        if self.photos:
            photos = [photo for split in split_photos(self.photos, 0) for photo in split]
            metadata["photos"] = _hash_inputs(photos, self.photos, {})
        return metadata | open_library(self.materials, self.skies).compute_checksums()

    def build_sampler(
        self, samples: list[SampleFiles], photos: list[SampleFiles], seed: int
    ) -> Sampler:
        library = open_library(self.materials, self.skies)
        augmentations = read_settings(self.augmentations)
        return Sampler(
            samples,
            self.crop or DEFAULT_CROP_SIZE,
            seed,
            cached=64,
            library=library,
            settings=augmentations,
            photos=photos,
        )


class _UnaugmentedRows:
    """Unaugmented samples, whole or randomly cropped, in shuffled order."""

    def __init__(
        self, samples: list[SampleFiles], settings: ConversionSettings, size: tuple[int, ...]
    ) -> None:
        self.samples = samples
        self.settings = settings
        self.size = size
        self.order = np.random.default_rng(settings.seed).permutation(
            len(samples) * settings.per_sample
        )

    def __getitem__(self, index: int) -> Row:
        files = self.samples[self.order[index] % len(self.samples)]
        sample = files.read()
        crop = self.settings.crop
        region = np.s_[:, :]
        height, width = sample.mask.shape
        if crop > min(height, width) if crop else (height, width) != self.size:
            expected_size = (
                f"--crop {crop}" if crop else f"the first sample's {self.size[1]}×{self.size[0]}"
            )
            raise IntrinsicError(
                f"{files.passes['albedo']} is {width}×{height}, which does not fit {expected_size}"
            )
        if crop:
            rng = np.random.default_rng([self.settings.seed, index])
            top, left = rng.integers([height - crop + 1, width - crop + 1])
            region = np.s_[top : top + crop, left : left + crop]
        blobs = {
            name: values[region] for name, values in vars(sample).items() if values is not None
        }
        blobs["image"] = blobs["albedo"] * blobs["shading"]
        return {name: np.atleast_3d(blob).transpose(2, 0, 1) for name, blob in blobs.items()}


def _write_shard(
    get_row: Callable[[int], Row], outputs: OutputManifest, progress: tqdm, path: Path, rows: range
) -> None:
    if path.exists():
        progress.update(len(rows))
        return
    with outputs.open_files(path.name) as (temporary_path,), h5py.File(temporary_path, "w") as file:
        datasets: dict[str, h5py.Dataset] = {}
        for position, index in enumerate(rows):
            if progress.disable:  # closed: another shard failed, or the user interrupted
                raise InterruptedError
            for name, blob in get_row(index).items():
                if name not in datasets:
                    datasets[name] = file.create_dataset(name, (len(rows), *blob.shape), "f4")
                datasets[name][position] = np.ascontiguousarray(blob, np.float32)
            progress.update()


def _hash_inputs(samples: list[SampleFiles], root: Path, settings: dict[str, object]) -> str:
    """Hash `settings` and the path, size and modification time of each file."""
    digest = hashlib.sha256(json.dumps(settings).encode())
    for path in (path for sample in samples for path in sample.passes.values()):
        status = path.stat()
        digest.update(
            os.fsencode(f"{path.relative_to(root)} {status.st_size} {status.st_mtime_ns}")
        )
    return digest.hexdigest()[:8]


def _write_shards(
    samples: list[SampleFiles],
    outputs: OutputManifest,
    settings: ConversionSettings,
    content_hash: str,
) -> tuple[dict[str, list[Path]], dict[str, int]]:
    """Return the shard paths and the row count of the "train" and "val" splits."""
    size = samples[0].read().mask.shape
    output_directory = outputs.directory.absolute()
    splits = dict(zip(("train", "val"), split_by_scene(samples, settings.validation), strict=True))
    row_counts = {
        name: len(split_samples) * settings.per_sample for name, split_samples in splits.items()
    }
    photos = dict(zip(splits, split_photos(settings.photos, settings.validation), strict=True))
    shards = {}
    with (
        ThreadPoolExecutor(count_usable_cpus()) as pool,
        tqdm(total=sum(row_counts.values()), desc="convert", unit="row") as progress,
    ):
        for seed, (name, split_samples) in enumerate(splits.items(), 2 * settings.seed):
            rows = (
                settings.build_sampler(split_samples, photos[name], seed)
                if settings.augment
                else _UnaugmentedRows(split_samples, settings, size)
            )
            rows_per_shard = max(1, SHARD_BYTES // sum(4 * blob.size for blob in rows[0].values()))
            row_ranges = [
                range(k, min(k + rows_per_shard, row_counts[name]))
                for k in range(0, row_counts[name], rows_per_shard)
            ]
            shards[name] = [
                output_directory / f"{name}-{content_hash}-{k:05d}.h5"
                for k in range(len(row_ranges))
            ]
            write = partial(_write_shard, rows.__getitem__, outputs, progress)
            list(pool.map(write, shards[name], row_ranges))
    return shards, row_counts


def make_hdf5(
    renders: Path, output_directory: Path, settings: ConversionSettings, overwrite: bool = False
) -> dict[str, int]:
    """Write shards with train.txt and val.txt, and return how many rows each has.

    Shard names include a hash of the inputs, so a rerun resumes, and a changed set
    replaces the old one only once it is complete.
    """
    samples = find_samples(renders)
    serialised_settings = settings.serialise()
    content_hash = _hash_inputs(samples, renders, serialised_settings)
    with lock_directory(output_directory):
        outputs = OutputManifest(output_directory, [settings.augmentations], overwrite)
        previous_shards = []
        if previous := read_record(output_directory / METADATA_FILE):
            previous_shards = [
                path.name for path in output_directory.glob(f"*-{previous.get('stamp')}-*.h5")
            ]
            outputs.register_existing_files(
                METADATA_FILE, *LIST_FILES, *previous_shards, source=renders
            )
        outputs.check(METADATA_FILE, *LIST_FILES, source=renders)
        shards, row_counts = _write_shards(samples, outputs, settings, content_hash)
        metadata = {"format": 1, "stamp": content_hash, **serialised_settings, "rows": row_counts}
        with outputs.open_files(METADATA_FILE, *LIST_FILES, source=renders) as (
            metadata_path,
            *list_paths,
        ):
            metadata_path.write_text(json.dumps(metadata) + "\n")
            for temporary_path, paths in zip(list_paths, shards.values(), strict=True):
                temporary_path.write_bytes(b"".join(os.fsencode(path) + b"\n" for path in paths))
        for name in previous_shards:
            if content_hash not in name:
                outputs.remove(name)
    return row_counts
