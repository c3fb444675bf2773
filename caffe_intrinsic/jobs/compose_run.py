"""One run of `compose`, on one image or on a directory of them."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..decomposition.decomposer import Decomposer
from ..errors import IntrinsicError
from ..images.file_types import is_video
from ..system.output_manifest import OutputManifest, open_named_output
from ..zoo.catalogue import DEFAULT_MODEL
from .compose import DecompositionSources, compose, save_composite
from .edit_pipeline import RegionEdit
from .file_discovery import check_output_paths, discover_inputs
from .file_errors import report_failure, try_process
from .mask_discovery import MaskDirectory

PER_IMAGE_SOURCES = ("mask", "marks", "keep")


class ComposeRun:
    """Applies `edits` to `sources`, in which a directory stands for a file for each photo."""

    def __init__(
        self,
        sources: DecompositionSources,
        edits: tuple[RegionEdit, ...],
        layer: str | None,
        high_bit_depth: bool,
        overwrite: bool,
    ) -> None:
        self._sources = sources
        self._edits = edits
        self._layer = layer
        self._high_bit_depth = high_bit_depth
        self._overwrite = overwrite
        self._load_decomposer: Callable[[str], Decomposer] = cache(Decomposer)
        edit_paths = (
            path for edit in edits for path in (edit.area.region, edit.area.strokes, edit.retexture)
        )
        self._input_paths = [*sources.list_files(), *filter(None, edit_paths)]

    def _index_mask_directories(self, files: Mapping[Path, Path]) -> dict[Path, MaskDirectory]:
        paths = [getattr(self._sources, name) for name in PER_IMAGE_SOURCES]
        paths += [edit.area.region for edit in self._edits]
        return {path: MaskDirectory(path, files) for path in paths if path and path.is_dir()}

    def _list_protected_paths(self, directories: Iterable[MaskDirectory]) -> list[Path]:
        masks = [path for directory in directories for path in directory.paths.values()]
        return [*self._input_paths, *masks]

    def _write_result(
        self, photo: Path | None, directories: Mapping[Path, MaskDirectory], target: Path
    ) -> None:
        def resolve_path(path: Path | None) -> Path | None:
            if photo and path and path in directories:
                return directories[path].get_mask_path(photo)
            return path

        paths = {name: resolve_path(getattr(self._sources, name)) for name in PER_IMAGE_SOURCES}
        sources = replace(self._sources, photo=photo, **paths)  # type: ignore[arg-type]
        edits = [
            replace(edit, area=replace(edit.area, region=resolve_path(edit.area.region)))
            for edit in self._edits
        ]
        result = compose(
            sources,
            edits,
            needs_highlights=self._layer == "highlights",
            load_decomposer=self._load_decomposer,
        )
        if self._high_bit_depth:
            result = replace(result, high_bit_depth=True)
        save_composite(result, target, self._layer)

    def write_file(self, output_path: Path) -> None:
        photo = self._sources.photo
        directories = self._index_mask_directories({photo: Path()} if photo else {})
        if directories and not photo:
            raise IntrinsicError(f"{next(iter(directories))} is a directory, which needs --photo")
        protected_paths = self._list_protected_paths(directories.values())
        with open_named_output(output_path, protected_paths, self._overwrite) as temporary_path:
            self._write_result(photo, directories, temporary_path)

    def _discover_photos(
        self, photo_directory: Path, output_directory: Path
    ) -> tuple[list[Path], dict[Path, MaskDirectory]]:
        auxiliary_paths = [path for path in self._input_paths if path != photo_directory]
        files, summary = discover_inputs([photo_directory], auxiliary_paths, output_directory)
        if summary:
            print(summary, file=sys.stderr)
        if videos := [file for file in files if is_video(file)]:
            print(f"Skipped {len(videos)} video file(s), such as {videos[0]}", file=sys.stderr)
        directories = self._index_mask_directories(files)
        photos = [
            file
            for file in files
            if not is_video(file) and all(file in masks.images for masks in directories.values())
        ]
        if not photos:
            raise IntrinsicError(f"{photo_directory} has no images")
        return photos, directories

    def write_directory(self, output_directory: Path, output_format: str) -> int:
        """Write `output_directory`/<stem>.<format> for each photo, and return the failure count."""
        from tqdm import tqdm

        sources = self._sources
        assert sources.photo
        if sources.albedo or sources.shading or sources.layers:
            raise IntrinsicError(
                f"--photo {sources.photo} is a directory, so drop --albedo, --shading and --layers"
            )
        if output_directory.is_file():
            raise IntrinsicError(f"-o {output_directory} must be a directory, as --photo is one")
        if output_directory.resolve() == sources.photo.resolve():
            raise IntrinsicError(f"-o {output_directory} is --photo; choose another directory")
        self._load_decomposer(sources.model or DEFAULT_MODEL)  # an unknown model fails only once
        photos, directories = self._discover_photos(sources.photo, output_directory)
        output_paths = {
            photo: output_directory / f"{photo.stem}.{output_format}" for photo in photos
        }
        protected_paths = [*photos, *self._list_protected_paths(directories.values())]
        check_output_paths(output_paths, protected_paths)
        manifest = OutputManifest(output_directory, protected_paths, self._overwrite)

        def write_photo(photo: Path) -> None:
            with manifest.open_files(output_paths[photo].name, source=photo) as (temporary_path,):
                self._write_result(photo, directories, temporary_path)

        failure_count = 0
        for photo in tqdm(photos, unit="file", disable=None):
            if error_message := try_process(write_photo, photo):
                report_failure(error_message)
                failure_count += 1
        return failure_count
