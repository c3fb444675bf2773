"""`Decomposition`: the layers of an image. Its methods delegate to `editing` and `images`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ..editing import albedo_edits, shading_edits, shadow_lifting
from ..editing.albedo_edits import Colour
from ..editing.display import find_display_white
from ..editing.layers import DIVISION_EPSILON, Layers
from ..editing.matting import Selection
from ..editing.scribbles import read_scribble_labels
from ..editing.selection import DEFAULT_TOLERANCE, MaterialSelector
from ..editing.selection_grid import Points, parse_points
from ..editing.specular import remove_specular
from ..editing.texture import apply_texture
from ..errors import IntrinsicError, prefix_errors
from ..images.colour import encode_srgb
from ..images.gamut import SourceGamut
from ..images.metadata import NO_METADATA, ImageMetadata
from ..images.read import ImageSource, LinearImage, check_image_size, read_image, read_mask
from ..system.files import PathLike
from .division import divide_layers
from .estimation import LowResolutionEstimate
from .inputs import check_unit_interval
from .lazy_layers import EstimatedLayers, LazyLayers
from .refinement import Refinement

if TYPE_CHECKING:  # importing it takes as long as decomposing an image
    from ..editing.segmentation import ObjectSelector

DISPLAY_LAYERS = ("albedo", "shading", "highlights", "image")


def build_decomposition(
    image: np.ndarray,
    shading: np.ndarray,
    mask: np.ndarray | None = None,
    *,
    overwrite_image: bool = False,
) -> "Decomposition":
    """Compute albedo = image ÷ shading, and return both layers. See `divide_layers`."""
    albedo, shading = divide_layers(image, shading, mask, overwrite_image=overwrite_image)
    return Decomposition(albedo, shading, mask)


def make_empty_decomposition(shape: tuple[int, ...], mask: np.ndarray | None) -> "Decomposition":
    """Return zero layers of `shape`, for an image with no valid pixel."""
    albedo, shading = np.zeros((2, *shape), np.float32)
    return Decomposition(albedo, shading, mask)


def wrap_layers(
    layers: EstimatedLayers, mask: np.ndarray | None, is_filtered: bool = False
) -> "Decomposition":
    """Return `layers` as a result, without computing them.

    `is_filtered` says that their estimate alone cannot reproduce them.
    """
    specular = layers if layers.estimate.has_highlights else None
    origin = None if is_filtered else layers
    return Decomposition(layers, layers, mask, specular=specular, origin=origin)


class _LayerField:
    """A field that takes an array or `EstimatedLayers`, and always gives the array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, result: "Decomposition", layer: np.ndarray | EstimatedLayers) -> None:
        vars(result)[self._name] = layer

    def __get__(self, result: "Decomposition | None", owner: type) -> np.ndarray:
        if result is None:
            raise AttributeError(self._name)  # tells `dataclass` that there is no default
        layer = vars(result)[self._name]
        return getattr(layer, self._name) if isinstance(layer, EstimatedLayers) else layer


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Albedo and shading. Every edit returns a new result, so edits can be chained.

    A region is a mask of the image's size, soft or hard, such as `select` gives. An edit leaves
    every pixel outside its region as it was.

    Attributes
    ----------
    albedo : (H, W, 3) float32
        Linear reflectance in 0..1; zero outside the mask.
    shading : (H, W, 3) float32
        Linear light, with its colour and the exposure; may exceed 1; zero outside the mask.
    mask : (H, W) bool or None
        The pixels that were decomposed; None for all.
    alpha : (H, W) float32 or None
        The image's own alpha, which is kept in what is saved, as is its `metadata`.
    high_bit_depth : bool
        Whether the input had more than 8 bits.
    gamut : SourceGamut or None
        The colour space of a wide-gamut input, in which `save_image` writes.
    """

    albedo: _LayerField = _LayerField()
    shading: _LayerField = _LayerField()
    mask: np.ndarray | None = None
    alpha: np.ndarray | None = None
    _: KW_ONLY
    metadata: ImageMetadata = NO_METADATA
    high_bit_depth: bool = False
    gamut: SourceGamut | None = field(default=None, repr=False)
    tileable: bool = False
    specular: EstimatedLayers | np.ndarray | None = field(default=None, repr=False)
    origin: EstimatedLayers | None = field(default=None, repr=False)

    @property
    def estimate(self) -> LowResolutionEstimate | None:
        """What the layers were upsampled from; None if they were edited or read from files."""
        origin = self.origin
        if origin and all(
            vars(self)[name] is origin or vars(self)[name] is getattr(origin, name)
            for name in ("albedo", "shading")
        ):
            return origin.estimate
        return None

    @property
    def image(self) -> np.ndarray:
        """Albedo × shading: the image, with any edits, in linear light."""
        return self.albedo * self.shading

    @property
    def highlights(self) -> np.ndarray:
        """The part of `image` that is specular; zero from a model that does not predict it."""
        albedo, shading, specular = self._get_layers()
        return np.zeros_like(albedo) if specular is None else np.minimum(specular, albedo) * shading

    def to_uint8(
        self, layer: str, bgr: bool = False, *, shading_white: float | None = None
    ) -> np.ndarray:
        """Return a layer as (H, W, 3) 8-bit sRGB, for a display or, with `bgr`, for OpenCV.

        `layer` is "albedo", "shading", "highlights" or "image". The shading is divided by
        `shading_white`, which defaults to its 98th percentile. Values above white are clipped.
        """
        if layer not in DISPLAY_LAYERS:
            raise IntrinsicError(f"layer must be one of {', '.join(DISPLAY_LAYERS)}, got {layer!r}")
        if shading_white is not None and not 0 < shading_white < np.inf:
            raise IntrinsicError(f"shading_white must be positive and finite, got {shading_white}")
        source = vars(self).get(layer)
        if isinstance(source, LazyLayers) and not source.is_computed:
            codes = (
                source.encode_albedo()
                if layer == "albedo"
                else source.encode_shading(shading_white)
            )
        else:
            pixels = getattr(self, layer)
            white = (shading_white or find_display_white(pixels)) if layer == "shading" else 1
            codes = encode_srgb(pixels, scale=white)
        return cv2.cvtColor(codes, cv2.COLOR_RGB2BGR, codes) if bgr else codes

    def _get_layers(self) -> Layers:
        specular = self.specular
        if isinstance(specular, EstimatedLayers):
            specular = specular.specular_albedo
        return Layers(self.albedo, self.shading, specular)

    def _replace_layers(self, layers: Layers) -> "Decomposition":
        return replace(self, **layers._asdict())

    def copy_metadata_from(self, source: LinearImage, **changes: Any) -> "Decomposition":
        """To be saved with the alpha, tags, bit depth and gamut of `source`."""
        return replace(
            self,
            albedo=vars(self)["albedo"],  # reading the attributes would compute the layers
            shading=vars(self)["shading"],
            alpha=source.alpha,
            metadata=source.metadata,
            high_bit_depth=source.high_bit_depth,
            gamut=source.gamut,
            **changes,
        )

    # Files

    def save(self, albedo: PathLike, shading: PathLike, highlights: PathLike | None = None) -> None:
        """Write the layers, unclipped, as PNG, TIFF, EXR or NPY according to their names."""
        from ..images.write import check_shading_range, write_layers

        check_shading_range(Path(shading), self.albedo, self.shading)
        layers = {Path(albedo): self.albedo, Path(shading): self.shading}
        if highlights is not None:
            layers[Path(highlights)] = self.highlights
        write_layers(layers, self.alpha, self.metadata)

    def save_layers(self, path: PathLike) -> None:
        """Write a PSD with the albedo under its shading, which looks like the image."""
        from ..editing.psd import write_psd

        image = LinearImage(
            self.image, self.alpha, metadata=self.metadata, high_bit_depth=self.high_bit_depth
        )
        write_psd(Path(path), self.albedo, image)

    @classmethod
    def open_layers(cls, path: PathLike) -> "Decomposition":
        """Read what `save_layers` wrote, with whatever has been painted in it since."""
        from ..editing.psd import read_psd

        albedo, shading = read_psd(Path(path))
        return cls(albedo.pixels, shading).copy_metadata_from(albedo)

    def save_image(self, path: PathLike) -> None:
        """Write the image. PNG, JPEG and WebP clip at white; TIFF, EXR and NPY do not."""
        from ..images.write import write_image

        write_image(
            Path(path),
            self.image,
            self.alpha,
            metadata=self.metadata,
            high_bit_depth=self.high_bit_depth,
            gamut=self.gamut,
        )

    # Other decompositions of the same image

    def _refine(self, refinement: Refinement) -> "Decomposition":
        if refinement.is_empty() or (self.mask is not None and not self.mask.any()):
            return self
        image = self.image
        if estimate := self.estimate:
            estimate = estimate.refine(refinement)
            result = wrap_layers(
                LazyLayers(image, self.mask, estimate, overwrite_image=True), self.mask
            )
            specular = result.specular
        else:
            shading = refinement.apply(image, self.shading, self.mask)
            result = build_decomposition(image, shading, self.mask, overwrite_image=True)
            specular = None
            if self.specular is not None:
                specular = self.highlights / (result.shading + DIVISION_EPSILON)
        return replace(
            self,
            albedo=result.albedo,
            shading=result.shading,
            specular=specular,
            origin=result.origin,
        )

    def with_marks(
        self, marks: ImageSource | None = None, keep: ImageSource | None = None
    ) -> "Decomposition":
        """Correct the layers by strokes on transparent images of the image's size.

        Parameters
        ----------
        marks : optional
            Strokes of one colour lie on one material, so their differences are shading.
        keep : optional
            Strokes, or a mask, on things whose darkness or colour is albedo, not shading.
        """
        size = self.albedo.shape
        labels = read_scribble_labels(marks, size, keep)
        return self._refine(Refinement(self.tileable, scribble_labels=labels))

    def with_detail(self, detail: float) -> "Decomposition":
        """Move fine shading to the albedo: 0 changes nothing, and 1 leaves only low frequencies."""
        return self._refine(Refinement(self.tileable, check_unit_interval("detail", detail)))

    # Replacing a layer

    def _read_layer(self, name: str, source: ImageSource) -> np.ndarray:
        pixels = read_image(source).pixels
        with prefix_errors(source):
            check_image_size(name, pixels, self.albedo.shape)
        return pixels

    def with_albedo(self, albedo: ImageSource) -> "Decomposition":
        """Another albedo (a path, array or PIL image) under the same light."""
        return replace(self, albedo=self._read_layer("albedo", albedo))

    def with_shading(self, shading: ImageSource) -> "Decomposition":
        """The same albedo under other light."""
        return replace(self, shading=self._read_layer("shading", shading))

    # Selections

    @cached_property
    def materials(self) -> MaterialSelector:
        """What `select` works from. It is made at the first use."""
        return MaterialSelector(self._get_layers(), self.mask)

    @cached_property
    def objects(self) -> "ObjectSelector":
        """What `select_object` works from. Its `encode` may be called early, in another thread."""
        from ..editing.segmentation import ObjectSelector

        return ObjectSelector(self.image, self.mask)

    def find_material(
        self,
        points: Points,
        tolerance: float = DEFAULT_TOLERANCE,
        connected: bool = False,
        *,
        exclude: Points = (),
    ) -> Selection:
        """Like `select`, but return a selection that can be upsampled to any size."""
        tolerance = check_unit_interval("tolerance", tolerance)
        return self.materials.select(points, tolerance, connected, exclude)

    def find_object(
        self, points: Points = (), box: Sequence[float] | None = None, exclude: Points = ()
    ) -> Selection:
        """Like `select_object`, but return a selection that can be upsampled to any size."""
        return self.objects.select(points, box, exclude)

    def _upsample_selection(self, selection: Selection) -> np.ndarray:
        weights = selection.upsample(self.image)
        return weights if self.mask is None else weights * self.mask

    def select(
        self,
        points: Points,
        tolerance: float = DEFAULT_TOLERANCE,
        connected: bool = False,
        *,
        exclude: Points = (),
    ) -> np.ndarray:
        """A soft H×W mask of the material at some pixels, across light and shadow.

        Parameters
        ----------
        points : (x, y), or a list of those
            From the top left corner.
        tolerance : float
            From 0, which takes only the very same colour, to 1.
        connected : bool
            Take only the patches that hold the points, not the material everywhere.
        exclude : (x, y), or a list of those
            Pixels of similar materials to leave out.
        """
        selection = self.find_material(points, tolerance, connected, exclude=exclude)
        return self._upsample_selection(selection)

    def select_object(
        self,
        points: Points = (),
        box: Sequence[float] | None = None,
        exclude: Points = (),
        *,
        download: bool = False,
    ) -> np.ndarray:
        """A soft H×W mask of a whole object, by SAM 2.1. It needs the `segment` extra.

        The first call on a result encodes its image, which takes seconds.

        Parameters
        ----------
        points, exclude : (x, y), or a list of those
            Pixels on each object or part to add, and pixels to leave out.
        box : (left, top, right, bottom), optional
            Around one object. Any `points` then lie on that object.
        download : bool
            Download the model, 156 MB, unless it is in the Hugging Face cache.
        """
        if download:
            from ..editing.segmentation import download_model

            download_model()
        return self._upsample_selection(self.find_object(points, box, exclude))

    # Edits

    def _read_region(self, region: ImageSource) -> np.ndarray:
        weights = read_mask(region, self.albedo.shape)
        weights = weights if self.mask is None else weights * self.mask
        if not weights.any():
            raise IntrinsicError("the region is empty")
        return weights

    def _read_optional_region(self, region: ImageSource | None) -> np.ndarray | None:
        if region is not None:
            return self._read_region(region)
        return None if self.mask is None else self.mask.astype(np.float32)

    def recolour(self, region: ImageSource, colour: Colour) -> "Decomposition":
        """Recolour a region to "#rrggbb" or a linear RGB, keeping its texture and highlights."""
        layers = albedo_edits.replace_albedo(
            self._get_layers(), self._read_region(region), albedo_edits.parse_colour(colour)
        )
        return self._replace_layers(layers)

    def retexture(
        self,
        region: ImageSource,
        texture: ImageSource | LinearImage,
        corners: Points | None = None,
        scale: float = 1.0,
    ) -> "Decomposition":
        """Cover a region with a repeating texture, at `scale` times its size.

        It starts at the image's top left corner. With four (x, y) `corners`, it lies in
        perspective instead, with its top left, top right, bottom right and bottom left there.
        The surface shows through its transparent parts.
        """
        layers = apply_texture(
            self._get_layers(),
            self._read_region(region),
            texture if isinstance(texture, LinearImage) else read_image(texture),
            None if corners is None else parse_points(corners, "corners"),
            scale,
        )
        return self._replace_layers(layers)

    def relight(
        self, region: ImageSource | None, colour: Colour = "#ffffff", strength: float = 1.0
    ) -> "Decomposition":
        """Tint the light in a region, or with None everywhere, and multiply it by `strength`."""
        weights = self._read_optional_region(region)
        shading = shading_edits.relight_region(
            self.shading, weights, albedo_edits.parse_colour(colour), strength
        )
        return replace(self, shading=shading)

    def soften_shadows(
        self, amount: float = 0.5, region: ImageSource | None = None
    ) -> "Decomposition":
        """Lift what is darker than the well-lit parts: 0 changes nothing, 1 lifts it fully."""
        amount = check_unit_interval("amount", amount)
        weights = self._read_optional_region(region)
        return self._replace_layers(
            shadow_lifting.soften_shadows(self._get_layers(), weights, amount)
        )

    def remove_cast(
        self, amount: float = 1.0, region: ImageSource | None = None
    ) -> "Decomposition":
        """Tint the light so that the whitest materials look neutral, at the same brightness."""
        amount = check_unit_interval("amount", amount)
        weights = self._read_optional_region(region)
        shading = shading_edits.remove_colour_cast(self.albedo, self.shading, weights, amount)
        return replace(self, shading=shading)

    def remove_highlights(
        self, amount: float = 1.0, region: ImageSource | None = None
    ) -> "Decomposition":
        """Remove the specular component: 0 changes nothing, 1 leaves it matte."""
        amount = check_unit_interval("amount", amount)
        weights = self._read_optional_region(region)
        return self._replace_layers(remove_specular(self._get_layers(), weights, amount))
