"""Writes a renders directory, in parallel. A run can be resumed, and divided into shards."""

import json
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ..datasets.records import read_record
from ..datasets.renders import find_samples, write_relit_sample, write_sample
from ..errors import IntrinsicError
from ..images.resize import limit_image_size
from ..images.visualisation import make_image_grid, normalise_exposure
from ..images.write import write_image
from ..materials.library import AssetLibrary, open_library
from ..system.cpus import count_usable_cpus
from ..system.output_manifest import OutputManifest, lock_directory
from . import llvm

MAX_PIXEL_COUNT = 2048 * 2048
RECORD_NAME = "render.json"
CONTACT_SHEET_NAME = "contact-sheet.png"


@dataclass(frozen=True)
class RenderSettings:
    """The settings that, with its index, determine a sample.

    The field names are public: they are the keys of `render.json`.
    """

    seed: int = 0
    width: int = 320
    height: int = 240
    lights: int = 2
    kind: str = "any"
    materials: Path | None = None
    skies: Path | None = None
    models: Path | None = None

    def open_library(self) -> AssetLibrary:
        return open_library(self.materials, self.skies, self.models)

    def serialise(self) -> dict[str, object]:
        """Return the content of `render.json`. Asset directories are recorded by checksum."""
        values = {key: value for key, value in asdict(self).items() if isinstance(value, int | str)}
        return {"format": 1, **values, **self.open_library().compute_checksums()}

    def get_sample_directory(self, root: Path, sample_index: int) -> Path:
        return (
            root
            / f"scene-{sample_index // self.lights:06d}"
            / f"light-{sample_index % self.lights:02d}"
        )


def _exit_with_parent() -> None:
    """Exit when the parent does. Otherwise a pool's workers outlive a killed parent."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _initialise_worker(gpu: int | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # One process per core scales better than threads, as scenes are built in Python.
    os.environ.update(OIDN_NUM_THREADS="1", OIDN_SET_AFFINITY="0")
    if gpu is not None:
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = (
            visible_devices.split(",")[gpu] if visible_devices else str(gpu)
        )
    import cv2
    import drjit
    import mitsuba
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)
    cv2.setNumThreads(1)
    drjit.set_thread_count(1)
    mitsuba.set_variant("llvm_ad_rgb" if gpu is None else "cuda_ad_rgb")
    mitsuba.set_log_level(mitsuba.LogLevel.Error)


def _write_scene_samples(root: Path, settings: RenderSettings, sample_indices: list[int]) -> int:
    from .sample import render_scene

    scene_index = sample_indices[0] // settings.lights
    library = settings.open_library()
    samples = render_scene(
        settings.seed,
        scene_index,
        settings.lights,
        settings.width,
        settings.height,
        settings.kind,
        library,
    )
    first_directory = settings.get_sample_directory(root, sample_indices[0])
    for sample_index in sample_indices:
        directory = settings.get_sample_directory(root, sample_index)
        sample = samples[sample_index % settings.lights]
        try:
            if directory == first_directory:
                write_sample(directory, sample)
            else:
                write_relit_sample(directory, sample, first_directory)
        except OSError:
            if not directory.is_dir():  # otherwise an overlapping shard wrote it first
                raise
    return len(sample_indices)


def _write_or_check_record(root: Path, manifest: OutputManifest, settings: RenderSettings) -> None:
    expected = settings.serialise()
    stored = read_record(root / RECORD_NAME)
    if stored is None:
        manifest.write(RECORD_NAME, json.dumps(expected) + "\n")
    elif changed_keys := [key for key in stored | expected if stored.get(key) != expected.get(key)]:
        differences = (
            f"{'other' if key in stored else 'no'} {key}"
            if key in ("materials", "skies", "models")
            else f"{key} {stored.get(key)}"
            for key in changed_keys
        )
        raise IntrinsicError(
            f"{root} was rendered with {', '.join(differences)}: "
            "use those settings, or another directory"
        )
    else:
        manifest.register_existing_files(RECORD_NAME, CONTACT_SHEET_NAME)
    manifest.check(CONTACT_SHEET_NAME)


def _write_contact_sheet(path: Path, directories: list[Path]) -> None:
    rows = []
    for sample in (find_samples(directory)[0].read() for directory in directories):
        assert sample.normals is not None and sample.depth is not None
        normals = ((sample.normals + 1) / 2) ** 2.2
        depth = normalise_exposure(sample.depth) ** 2.2
        tiles = (sample.image, sample.albedo, normalise_exposure(sample.shading), normals, depth)
        rows.append([limit_image_size(tile, 200) for tile in tiles])
    paired = [
        [tile for row in rows[index : index + 2] for tile in row]
        for index in range(0, len(rows), 2)
    ]
    write_image(path, make_image_grid(paired))


def _render_in_parallel(
    root: Path,
    settings: RenderSettings,
    missing_indices: list[list[int]],
    sample_count: int,
    jobs: int,
    gpu: int | None,
) -> None:
    if gpu is None:
        llvm.configure_llvm()
    completed_count = sample_count - sum(map(len, missing_indices))
    pool = ProcessPoolExecutor(
        jobs, multiprocessing.get_context("spawn"), _initialise_worker, (gpu,)
    )
    try:
        with tqdm(
            total=sample_count, initial=completed_count, unit="sample", desc="render"
        ) as progress:
            for written_count in pool.map(
                partial(_write_scene_samples, root, settings), missing_indices
            ):
                progress.update(written_count)
    except BrokenProcessPool as error:
        requirement = "OptiX, which comes with NVIDIA's driver"
        if gpu is None:
            library = os.environ["DRJIT_LIBLLVM_PATH"]
            requirement = f"{library} (unset DRJIT_LIBLLVM_PATH to get a working LLVM)"
        raise IntrinsicError(
            f"a render worker crashed: it ran out of memory, or cannot use {requirement}"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def render_samples(
    root: Path,
    count: int,
    settings: RenderSettings,
    shard: tuple[int, int] = (1, 1),
    jobs: int | None = None,
    gpu: int | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Render the missing samples below index `count` in `shard`, which is (K, N).

    Return the directories of all the shard's samples, whether new or existing.
    """
    if settings.width * settings.height > MAX_PIXEL_COUNT:
        size = f"{settings.width}×{settings.height}"
        raise IntrinsicError(f"renders are limited to {MAX_PIXEL_COUNT:,} pixels, got {size}")
    if gpu is not None:
        from ..engines.to_torch import get_cuda_device

        get_cuda_device(gpu)
    inputs = settings.open_library().files()
    scenes = [
        range(index, min(index + settings.lights, count))
        for index in range(0, count, settings.lights)
    ]
    shard_scenes = scenes[shard[0] % shard[1] :: shard[1]]
    directories = [
        settings.get_sample_directory(root, index) for scene in shard_scenes for index in scene
    ]
    with lock_directory(root, f"{shard[0] % shard[1]}-of-{shard[1]}"):
        manifest = OutputManifest(root, inputs, overwrite)
        _write_or_check_record(root, manifest, settings)
        missing_indices = [
            [index for index in scene if not settings.get_sample_directory(root, index).exists()]
            for scene in shard_scenes
        ]
        if missing_indices := [
            sample_indices for sample_indices in missing_indices if sample_indices
        ]:
            _render_in_parallel(
                root, settings, missing_indices, len(directories), jobs or count_usable_cpus(), gpu
            )
        if directories:
            with manifest.open_files(CONTACT_SHEET_NAME) as (temporary_path,):
                _write_contact_sheet(temporary_path, directories[:: settings.lights][:24])
    return directories
