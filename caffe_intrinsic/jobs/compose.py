"""Load a decomposition from the given files, apply edits, and write the composite."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

from ..decomposition.decomposer import Decomposer
from ..decomposition.inputs import compute_valid_mask
from ..decomposition.result import Decomposition
from ..editing.layers import DIVISION_EPSILON
from ..errors import IntrinsicError, prefix_errors
from ..images.colour import decode_to_linear
from ..images.read import LinearImage, check_image_size, read_image
from ..images.write import check_shading_range, write_image, write_layers
from ..zoo.catalogue import DEFAULT_MODEL
from .edit_pipeline import RegionEdit, apply_edits
from .layer_recovery import estimate_shading_scale, recover_decomposition
from .region import RegionRenderer
from .step_cache import create_cache
from .stroke_files import is_stroke_file
from .working_decomposition import ImageView, WorkingDecomposition

LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp")

DecomposerLoader = Callable[[str], Decomposer]


@dataclass(frozen=True)
class DecompositionSources:
    """The inputs of a decomposition. Fields are named as `compose`'s options are."""

    photo: Path | None = None
    albedo: Path | None = None
    shading: Path | None = None
    layers: Path | None = None
    mask: Path | None = None
    marks: Path | None = None
    keep: Path | None = None
    model: str | None = None
    linear: bool = False
    tileable: bool = False
    detail: float = 0

    def list_files(self) -> list[Path]:
        return [value for value in vars(self).values() if isinstance(value, Path)]

    def load_decomposition(
        self, input_image: LinearImage | None, load_decomposer: DecomposerLoader
    ) -> Decomposition:
        """Return the layers, before `refine`."""
        if self.layers:
            if self.albedo or self.shading:
                raise IntrinsicError("--layers holds both layers, so drop --albedo and --shading")
            result = Decomposition.open_layers(self.layers)
            if input_image:
                with prefix_errors(self.layers):
                    check_image_size("document", result.albedo, input_image.pixels.shape)
            return self._apply_options(result, input_image)
        if input_image is None and not (self.albedo and self.shading):
            raise IntrinsicError("give --photo, or --albedo and --shading, or --layers")

        layers: dict[str, LinearImage] = {}
        for name, path in (("albedo", self.albedo), ("shading", self.shading)):
            if path:
                layers[name] = read_image(path)
                with prefix_errors(path):
                    check_image_size(
                        name, layers[name].pixels, (input_image or layers["albedo"]).pixels.shape
                    )
        if input_image and not layers:
            return self._decompose_input(input_image, load_decomposer(self.model or DEFAULT_MODEL))
        if input_image and len(layers) == 1:
            return self._restore_shading_scale(
                self._complete_layer(input_image, layers), layers, input_image
            )
        albedo = layers["albedo"]
        result = Decomposition(
            albedo.pixels, layers["shading"].pixels, alpha=albedo.alpha, metadata=albedo.metadata
        )
        return self._apply_options(
            self._restore_shading_scale(result, layers, input_image), input_image
        )

    @property
    def has_one_layer(self) -> bool:
        return bool(self.albedo) != bool(self.shading)

    def _decompose_input(self, input_image: LinearImage, decomposer: Decomposer) -> Decomposition:
        return decomposer(input_image, self.mask, tileable=self.tileable)

    def _complete_layer(
        self, input_image: LinearImage, layers: dict[str, LinearImage]
    ) -> Decomposition:
        """Combine the one layer with the other. `detail`, `marks` and `keep` describe both."""

        def decompose(decomposer: Decomposer) -> Decomposition:
            result = self._decompose_input(input_image, decomposer)
            view = ImageView(input_image.pixels, result.mask)
            return self.refine(result, view, WorkingDecomposition(result, view.downsample()))

        ((name, layer),) = layers.items()
        path = self.albedo or self.shading
        assert path and self.photo
        result = recover_decomposition(
            name, layer, path, input_image, self.photo, self.model, decompose
        )
        if result.mask is None:  # stored layers have none
            result = replace(result, mask=compute_valid_mask(input_image, self.mask))
        return (result.with_albedo if name == "albedo" else result.with_shading)(layer.pixels)

    def _restore_shading_scale(
        self, result: Decomposition, layers: dict[str, LinearImage], input_image: LinearImage | None
    ) -> Decomposition:
        if "shading" not in layers or layers["shading"].has_absolute_scale:
            return result
        if input_image is None:
            raise IntrinsicError(
                f"{self.shading} has lost the tag that holds its scale; add --photo to restore it"
            )
        return replace(
            result,
            shading=result.shading * estimate_shading_scale(input_image.pixels, result.image),
        )

    def _apply_options(
        self, result: Decomposition, input_image: LinearImage | None
    ) -> Decomposition:
        """Apply `mask` and `tileable` to stored layers."""
        result = result.copy_metadata_from(input_image) if input_image else result
        mask = compute_valid_mask(LinearImage(result.albedo, result.alpha), self.mask)
        return replace(result, mask=mask, tileable=self.tileable)

    def refine(
        self, decomposition: Decomposition, view: ImageView, working: WorkingDecomposition
    ) -> Decomposition:
        """Apply `detail`, `marks` and `keep` to the full-size `decomposition` of `view`."""
        scribble_files = [path for path in (self.marks, self.keep) if path]
        if not scribble_files:
            return decomposition.with_detail(self.detail)
        if not any(map(is_stroke_file, scribble_files)):
            return decomposition.with_detail(self.detail).with_marks(self.marks, self.keep)
        if not all(map(is_stroke_file, scribble_files)):
            raise IntrinsicError(
                f"--marks {self.marks} and --keep {self.keep} must both be images or both be JSON"
            )
        source = working.decomposition if decomposition.estimate else decomposition
        refined = working.apply_stroke_files(source.with_detail(self.detail), self.marks, self.keep)
        return replace(
            working.resample(refined, view),
            alpha=decomposition.alpha,
            metadata=decomposition.metadata,
            high_bit_depth=decomposition.high_bit_depth,
            gamut=decomposition.gamut,
        )


def _find_excluded_pixels(decomposition: Decomposition) -> np.ndarray:
    """Return (H, W) bool, True outside the mask; for stored layers, where both are black."""
    if decomposition.mask is not None:
        return ~decomposition.mask
    outside = decomposition.shading[..., 0] == 0
    outside[outside] = ~(decomposition.albedo[outside] + decomposition.shading[outside]).any(1)
    return outside


def _add_highlights(
    decomposition: Decomposition,
    sources: DecompositionSources,
    input_image: LinearImage | None,
    load_decomposer: DecomposerLoader,
) -> Decomposition:
    """Estimate the highlights for stored layers, which have none."""
    if decomposition.specular is not None:
        return decomposition
    if input_image:
        estimate = load_decomposer(sources.model or DEFAULT_MODEL)(input_image, sources.mask)
        if estimate.specular is not None:
            specular = estimate.highlights / (decomposition.shading + DIVISION_EPSILON)
            return replace(decomposition, specular=specular)
    print("No highlights were found: that needs --photo and a U-Net", file=sys.stderr)
    return decomposition


def compose(
    sources: DecompositionSources,
    edits: Sequence[RegionEdit],
    *,
    needs_highlights: bool = False,
    load_decomposer: DecomposerLoader = Decomposer,
    working: WorkingDecomposition | None = None,
) -> Decomposition:
    """Return the edited decomposition. Pixels outside its mask are copied from `sources.photo`.

    Parameters
    ----------
    needs_highlights : bool
        Estimate highlights for stored layers even if no edit removes them.
    working : WorkingDecomposition, optional
        Of the same `sources`, to reuse its selections.
    """
    input_image = read_image(sources.photo, sources.linear) if sources.photo else None
    decomposition = sources.load_decomposition(input_image, load_decomposer)
    has_stored_layer = sources.albedo or sources.shading or sources.layers
    pixels = input_image.pixels if input_image and not has_stored_layer else decomposition.image
    view = ImageView(pixels, decomposition.mask)
    working = working or WorkingDecomposition(decomposition, view.downsample())
    if not sources.has_one_layer:
        decomposition = sources.refine(decomposition, view, working)
    if needs_highlights or any(edit.remove_highlights for edit in edits):
        decomposition = _add_highlights(decomposition, sources, input_image, load_decomposer)
    regions = RegionRenderer(working, view, create_cache(2))
    result = apply_edits(decomposition, edits, regions.compute_weights)
    if input_image is None:
        return result
    outside = _find_excluded_pixels(decomposition)[..., None]
    if not outside.any():
        return result
    shading = np.where(outside, input_image.pixels.clip(1), result.shading)
    albedo = np.where(outside, input_image.pixels.clip(0, 1), result.albedo)
    return replace(result, albedo=albedo, shading=shading, mask=None)


def _save_archive(result: Decomposition, path: Path) -> None:
    names = ["albedo", "shading"] + ["highlights"] * (result.specular is not None)
    with TemporaryDirectory(dir=path.parent) as directory, ZipFile(path, "w") as archive:
        layer_paths = [Path(directory, f"{name}.png") for name in names]
        result.save(*layer_paths)
        for layer_path in layer_paths:
            archive.write(layer_path, layer_path.name)


def _save_layer(result: Decomposition, layer: str, path: Path) -> None:
    if path.suffix.lower() in LOSSY_SUFFIXES:
        pixels = decode_to_linear(result.to_uint8(layer))
        write_image(path, pixels, result.alpha, metadata=result.metadata)
        return
    if layer == "shading":
        check_shading_range(path, result.albedo, result.shading)
    write_layers({path: getattr(result, layer)}, result.alpha, result.metadata)


def save_composite(result: Decomposition, path: Path, layer: str | None = None) -> None:
    """Write the image, one `layer` or, to a PSD or ZIP file, all layers."""
    save_all_layers = {".psd": Decomposition.save_layers, ".zip": _save_archive}.get(
        path.suffix.lower()
    )
    if save_all_layers and layer:
        raise IntrinsicError(f"{path} would hold all layers; drop --only {layer}")
    if save_all_layers:
        save_all_layers(result, path)
    elif layer:
        _save_layer(result, layer, path)
    else:
        result.save_image(path)
