"""Decompose many files into one directory. A file that fails does not stop the others."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from ..decomposition.batching import BatchMethod
from ..decomposition.decomposer import Decomposer
from ..decomposition.estimation import LazyMethod
from ..decomposition.parallel_map import map_in_order
from ..decomposition.result import Decomposition
from ..errors import IntrinsicError
from ..images.colour import premultiply_alpha
from ..images.encoded_image import EncodedImage
from ..images.file_types import is_video
from ..images.read import LinearImage, decode_source, read_image, read_mask
from ..images.resize import limit_image_size
from ..images.visualisation import make_comparison_row, make_image_grid
from ..images.write import (
    MAX_PNG_SCALE,
    check_shading_range,
    write_image,
    write_jpeg_codes,
    write_layers,
)
from ..system.output_manifest import OutputManifest, compute_checksum
from ..zoo.catalogue import DEFAULT_MODEL, VIDEO_MODEL
from .batch_options import BatchOptions
from .earlier_results import clean_stale_layers, describe_other_formats, verify_source
from .file_discovery import assign_mirrored_stems, check_output_paths, discover_inputs
from .file_errors import log_message, report_failure, try_process
from .mask_discovery import MaskDirectory
from .result_names import REQUIRED_LAYERS, SINGLE_LAYER_LABEL, format_layer_name

MAX_PIXELS_IN_FLIGHT = 26_000_000  # bounds a batch to about the memory of one camera image
COMPARISON_SIZE = 800
IMAGE_ONLY_OPTIONS = ("depth", "normals", "marks", "tileable", "detail")


def _build_comparison(input_image: LinearImage, result: Decomposition) -> LinearImage:
    """Put the image and both layers side by side, each with the image's alpha."""
    layers = input_image.pixels, result.albedo, result.shading
    image, albedo, shading = (premultiply_alpha(layer, input_image.alpha) for layer in layers)
    pixels = make_image_grid([make_comparison_row(image, albedo, shading, COMPARISON_SIZE)])
    if input_image.alpha is None:
        return LinearImage(pixels)
    alpha = make_image_grid([[limit_image_size(input_image.alpha, COMPARISON_SIZE)] * 3])
    return LinearImage(pixels / np.where(alpha > 0, alpha, 1), alpha[..., 0])


def _write_result(result: Decomposition, paths: dict[str, Path]) -> None:
    """Write each layer in `paths`, whose key "psd" stands for albedo and shading."""
    if "psd" in paths:
        result.save_layers(paths.pop("psd"))
    if "shading" in paths:
        check_shading_range(paths["shading"], result.albedo, result.shading)
    if "albedo" not in paths or paths["albedo"].suffix != ".jpg":
        layers = {path: getattr(result, layer) for layer, path in paths.items()}
        write_layers(layers, result.alpha, result.metadata)
    elif result.alpha is None:
        write_jpeg_codes(paths["albedo"], result.to_uint8("albedo"), result.metadata)
    else:
        write_image(paths["albedo"], result.albedo, result.alpha, metadata=result.metadata)


def _create_output_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except OSError as error:
        raise IntrinsicError(f"cannot write into {directory}: {error.strerror}") from None


class BatchRun:
    """One run of `decompose`. The constructor finds the inputs and loads their models."""

    def __init__(self, inputs: Sequence[Path], options: BatchOptions) -> None:
        self.options = options
        self._image_options = {name: getattr(options, name) for name in IMAGE_ONLY_OPTIONS}
        self._load_decomposer: Callable[[str], Decomposer] = cache(
            lambda name: Decomposer(
                name, options.device, pixels=options.pixels, exact=options.exact
            )
        )
        directory = options.output_directory
        auxiliary_paths = list(
            filter(None, (options.mask, options.depth, options.normals, options.marks))
        )
        # Each input, with its subdirectory of the output directory.
        self._files, skipped_summary = discover_inputs(
            inputs, auxiliary_paths, directory, options.recursive
        )
        protected_paths = [*self._files, *auxiliary_paths]
        self._masks = None
        if options.mask and options.mask.is_dir():
            self._masks = MaskDirectory(options.mask, self._files)
            self._files = self._masks.images
            protected_paths += self._masks.paths.values()
        self._videos = dict.fromkeys(filter(is_video, self._files))
        self._stems = self._assign_stems(protected_paths)
        self._labels = [SINGLE_LAYER_LABEL] if options.only else []

        for decomposer in dict.fromkeys(
            self._get_decomposer(file in self._videos) for file in self._files
        ):
            self._warn_ignored_options(decomposer)
            if options.writes_highlights and isinstance(decomposer.method, LazyMethod):
                decomposer.method.defers_highlights = False
        if self._videos and options.format:
            log_message("--format does not apply to video, which becomes MP4")
        _create_output_directory(directory)
        if skipped_summary:
            log_message(skipped_summary)
        outputs = OutputManifest(directory, protected_paths, options.overwrite, verify_source)
        self._manifests = {
            subdirectory: outputs.open_subdirectory(subdirectory)
            for subdirectory in set(self._files.values())
        }

    def run(self) -> int:
        """Decompose every input, and return the failure count. A single input's error is raised."""
        images = [file for file in self._files if file not in self._videos]
        failed_files = self._process_files(self._decompose_file, [*images, *self._videos])
        return len(failed_files)

    def _assign_stems(self, protected_paths: list[Path]) -> dict[Path, str]:
        directory = self.options.output_directory
        if not self.options.only:
            return assign_mirrored_stems(self._files, directory, protected_paths)
        # Other programs refer to an image by its name, so a collision is not resolved by renaming.
        output_paths = {
            file: directory
            / subdirectory
            / f"{file.stem}{self._get_suffix(file, self.options.format)}"
            for file, subdirectory in self._files.items()
        }
        check_output_paths(output_paths, protected_paths)
        return {file: file.stem for file in self._files}

    def _get_decomposer(self, is_video_file: bool) -> Decomposer:
        return self._load_decomposer(
            self.options.model or (VIDEO_MODEL if is_video_file else DEFAULT_MODEL)
        )

    def _get_image_decomposer(self, file: Path) -> Decomposer:
        return self._get_decomposer(is_video_file=False)

    def _get_outputs(self, file: Path) -> OutputManifest:
        return self._manifests[self._files[file]]

    def _get_mask_path(self, file: Path) -> Path | None:
        return self._masks.get_mask_path(file) if self._masks else self.options.mask

    def _get_suffix(self, file: Path, layer_format: str | None) -> str:
        return ".mp4" if file in self._videos else f".{layer_format or 'png'}"

    def _get_output_names(self, file: Path, layer_format: str | None) -> dict[str, str]:
        """Return the file name for each layer of a result. The key "psd" stands for both layers."""
        stem = self._stems[file]
        default_suffix = self._get_suffix(file, None)
        suffix = self._get_suffix(file, layer_format)
        if self.options.only:
            return {self.options.only: f"{stem}{suffix}"}
        if suffix == ".psd":
            names = {"psd": f"{stem}.psd"}
            suffix = default_suffix
        else:
            names = {layer: format_layer_name(stem, layer, suffix) for layer in REQUIRED_LAYERS}
        if self.options.highlights:
            names["highlights"] = format_layer_name(stem, "highlights", suffix)
        if self.options.compare:
            names["compare"] = format_layer_name(stem, "compare", default_suffix)
        return names

    def _check_outputs(self, file: Path) -> None:
        names = self._get_output_names(file, self.options.format)
        self._get_outputs(file).check(*names.values(), source=file)

    @contextmanager
    def _open_outputs(self, file: Path, layer_format: str | None) -> Iterator[dict[str, Path]]:
        """Yield a temporary path for each part of the result of `file`."""
        outputs = self._get_outputs(file)
        names = self._get_output_names(file, layer_format)
        with outputs.open_files(*names.values(), source=file, labels=self._labels) as paths:
            yield dict(zip(names, paths, strict=True))
            previous_path = outputs.directory / paths[0].name
            is_rerun = previous_path.is_file()
            replaced = is_rerun and compute_checksum(previous_path) != compute_checksum(paths[0])
        stem = self._stems[file]
        if self.options.only:
            message = describe_other_formats(outputs, stem, paths[0].suffix)
        else:
            message = clean_stale_layers(outputs, stem, names.values(), file, replaced)
        if message:
            log_message(message)
        if stem != file.stem:
            log_message(f"{file} became {stem}_*, as {file.stem}_* was taken")

    def _read_inputs(self, file: Path) -> tuple[EncodedImage, Path | np.ndarray | None]:
        """Return the image and its mask."""
        mask_path = self._get_mask_path(file)
        encoded = decode_source(file)
        encoded.metadata = replace(encoded.metadata, keep_location=self.options.keep_location)
        orientation = encoded.metadata.orientation
        if self._masks and mask_path and orientation > 1:
            # Photogrammetry programs ignore the orientation, so their masks are of stored pixels.
            return encoded, read_mask(mask_path, encoded.colour.shape, orientation)
        return encoded, mask_path

    def _decompose_file(self, file: Path) -> None:
        if file in self._videos:
            self._decompose_video(file)
        else:
            self._check_outputs(file)
            self._decompose_image(file)

    def _decompose_image(self, file: Path) -> None:
        options = self.options
        encoded, mask = self._read_inputs(file)
        decomposer = self._get_image_decomposer(file)
        result = decomposer(encoded, mask, linear=options.linear, **self._image_options)
        comparison = None
        if options.compare:
            comparison = _build_comparison(read_image(encoded, options.linear), result)
        del encoded, mask
        needs_exr = (
            options.format is None
            and options.only != "albedo"
            and result.shading.max() > MAX_PNG_SCALE
        )
        with self._open_outputs(file, "exr" if needs_exr else options.format) as paths:
            if comparison:
                write_image(paths.pop("compare"), comparison.pixels, comparison.alpha)
            _write_result(result, paths)
        if needs_exr:
            log_message(f"{file} has EXR layers, as its shading exceeds the dynamic range of a PNG")

    def _decompose_video(self, file: Path) -> None:
        from .video import decompose_video

        if option_name := next(
            (name for name, value in self._image_options.items() if value), None
        ):
            raise IntrinsicError(f"--{option_name} does not apply to a video")
        with self._open_outputs(file, None) as paths:
            decompose_video(
                file,
                paths,
                self._get_decomposer(is_video_file=True),
                self._get_mask_path(file),
                self.options.linear,
            )

    def _warn_ignored_options(self, decomposer: Decomposer) -> None:
        for name in ("depth", "normals"):
            if self._image_options[name] and name not in decomposer.method.needs:
                log_message(f"--{name} does nothing, as {decomposer.method.name} does not take it")
        if self.options.device != "cpu" and not isinstance(decomposer.method, BatchMethod):
            log_message(f"--device does nothing, as {decomposer.method.name} runs on the CPU")
        if self.options.writes_highlights and not decomposer.method.has_highlights:
            log_message(
                f"--highlights gives black, as {decomposer.method.name} does not look for them"
            )

    def _process_files(
        self, process: Callable[[Path], None], files: Collection[Path], stage: str = ""
    ) -> set[Path]:
        """Call `process` on each of `files`, report the errors, and return the files that failed.

        Videos must be last in `files`. `stage` labels the progress bar.
        """
        try_file = partial(try_process, process)
        if len(self._files) == 1:
            if files and (error_message := try_file(*files)):
                raise IntrinsicError(error_message)
            return set()

        from tqdm import tqdm  # slow to import, and unused for a single file

        def iter_errors() -> Generator[str | None, None, None]:
            images = [file for file in files if file not in self._videos]
            yield from map_in_order(try_file, images, MAX_PIXELS_IN_FLIGHT)
            yield from map(try_file, self._videos)  # on this thread, where Ctrl-C reaches them

        failed_files = set()
        progress = tqdm(files, stage, unit="file", disable=None)
        with closing(iter_errors()) as outcomes:
            for file, error_message in zip(progress, outcomes, strict=True):
                if error_message:
                    report_failure(error_message)
                    failed_files.add(file)
        return failed_files
