"""`decompose` and `Decomposer`: decode, downsample, estimate, refine, upsample and divide."""

from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, TypedDict, Unpack

from ..editing.scribbles import read_scribble_labels
from ..images.read import LinearImage
from ..methods.method import Method
from ..system.files import PathLike
from ..zoo.catalogue import DEFAULT_MODEL, RETINEX_NAMES, find_model, list_bundled_names
from .batching import BatchMethod, iter_batches
from .estimation import estimate_layers
from .inputs import (
    check_inference_pixels,
    check_unit_interval,
    compute_valid_mask,
    read_geometry,
    read_input_image,
)
from .lazy_layers import upsample_estimate
from .parallel_map import map_in_order
from .refinement import Refinement
from .result import Decomposition, make_empty_decomposition, wrap_layers
from .tensors import Source, convert_tensor

if TYPE_CHECKING:
    from .decomposed_set import DecomposedSet


class DecomposeOptions(TypedDict, total=False):
    """The keyword arguments of `Decomposer.__call__`."""

    mask: Source | None
    depth: Source | None
    normals: Source | None
    linear: bool
    srgb: bool
    bgr: bool
    marks: Source | None
    tileable: bool
    detail: float


class Decomposer:
    """Decomposes images with a model that is loaded once.

    Parameters
    ----------
    model : str or path
        A zoo name, a model directory, "retinex" or "retinex-per-channel".
    device : str
        "cpu", or with the `torch` extra "cuda" or "cuda:N". Retinex always uses the CPU.
    pixels : int, optional
        A larger image is downsampled to about this many pixels, and its shading is
        upsampled. The default is the input size in the model's prototxt; for Retinex, a megapixel.
    threads : int
        For the network; 0 uses every core.
    exact : bool
        Compute in float32 alone, as Caffe does. Otherwise most layers of the bundled models run in
        8 bits, which is faster and changes the shading by under 1% on average. On a GPU,
        convolutions otherwise run in float16.
    """

    def __init__(
        self,
        model: PathLike = DEFAULT_MODEL,
        device: str = "cpu",
        *,
        pixels: int | None = None,
        threads: int = 0,
        exact: bool = False,
    ) -> None:
        check_inference_pixels(pixels)
        self.method: Method
        if isinstance(model, str) and model in RETINEX_NAMES:
            from ..methods.retinex import Retinex

            self.method = Retinex(model, pixels)
        else:
            from ..methods.network import Network

            self.method = network = Network(find_model(model), "cpu", pixels, threads, exact)
            if device != "cpu":
                from ..engines.to_torch import parse_device
                from .gpu_pipeline import GpuPipeline

                self.method = GpuPipeline(network, parse_device(device), exact)

    def __call__(
        self,
        image: Source | LinearImage,
        mask: Source | None = None,
        *,
        depth: Source | None = None,
        normals: Source | None = None,
        linear: bool = False,
        srgb: bool = False,
        bgr: bool = False,
        marks: Source | None = None,
        tileable: bool = False,
        detail: float = 0.0,
    ) -> Decomposition:
        """Decompose one image. The arguments are those of `decompose`."""
        decoded, is_own = read_input_image(image, linear=linear, srgb=srgb, bgr=bgr)
        pixels = decoded.pixels
        valid = compute_valid_mask(decoded, mask)
        geometry = read_geometry(self.method, pixels.shape, depth, normals)
        labels = None
        if marks is not None:
            labels = read_scribble_labels(convert_tensor(marks), pixels.shape)
        refinement = Refinement(tileable, check_unit_interval("detail", detail), labels)
        has_options = valid is not None or geometry or tileable or not refinement.is_empty()
        if isinstance(self.method, BatchMethod) and not has_options:
            return self.method.decompose_batch([decoded])[0]
        if valid is not None and not valid.any():  # the image is fully transparent
            result = make_empty_decomposition(pixels.shape, valid)
        else:
            estimate = estimate_layers(self.method, pixels, valid, geometry, tileable)
            layers = upsample_estimate(pixels, valid, estimate.refine(refinement), is_own)
            result = wrap_layers(layers, valid)
        return result.copy_metadata_from(decoded, tileable=tileable)

    def map(
        self, pictures: Iterable[Source], **options: Unpack[DecomposeOptions]
    ) -> Iterator[Decomposition]:
        """Decompose many images on all CPUs, lazily and in order. `options` are those of a call."""
        has_options = self.method.needs or options.keys() - {"linear", "srgb", "bgr"}
        if isinstance(self.method, BatchMethod) and not has_options:
            read = partial(read_input_image, **options)  # type: ignore[misc]
            images = (image for image, _ in map_in_order(read, pictures))
            return self._map_batches(self.method, images)
        return map_in_order(partial(self, **options), pictures)

    def decompose_set(
        self,
        images: Iterable[Source],
        masks: Iterable[Source | None] | None = None,
        *,
        linear: bool = False,
        srgb: bool = False,
        bgr: bool = False,
    ) -> "DecomposedSet":
        """Decompose views of one scene, in any order, so that a shared surface has one albedo.

        `masks` has one mask, or None, for each image. The flags are those of `decompose`.
        The result is a lazy sequence, which reads each image again when it is accessed.
        """
        from .decomposed_set import DecomposedSet  # SciPy is slow to import

        return DecomposedSet(self, images, masks, linear=linear, srgb=srgb, bgr=bgr)

    def _map_batches(
        self, method: BatchMethod, images: Iterable[LinearImage]
    ) -> Iterator[Decomposition]:
        for batch in iter_batches(images):
            is_opaque = batch[0].alpha is None
            yield from method.decompose_batch(batch) if is_opaque else map(self, batch)


_load_bundled_decomposer = lru_cache(2)(Decomposer)


def decompose(
    image: Source,
    model: PathLike = DEFAULT_MODEL,
    mask: Source | None = None,
    *,
    depth: Source | None = None,
    normals: Source | None = None,
    linear: bool = False,
    srgb: bool = False,
    bgr: bool = False,
    marks: Source | None = None,
    tileable: bool = False,
    detail: float = 0.0,
) -> Decomposition:
    """Decompose an image into albedo and shading.

    Parameters
    ----------
    image : path, (H, W[, C]) array, tensor or PIL image
        Colour tags decide how it is read; without them, integers are sRGB and floats are linear.
        Floats that are evidently 8-bit codes need `srgb` or `linear`. Alpha acts as a mask.
        A tensor may have its channels first or last.
    model : str or path
        A zoo name, a model directory, "retinex" or "retinex-per-channel".
    mask : path, (H, W) array or PIL image, optional
        White or True marks the pixels to decompose.
    depth, normals : path or array, optional
        Metres along the view axis, and camera-space unit vectors, for models that take them.
    linear : bool
        Take the values as linear light, whatever their type or tags.
    srgb : bool
        Take the values as sRGB, whatever their type or tags. Floats must be in 0..1.
    bgr : bool
        The array or tensor `image` has OpenCV's channel order. Results are always RGB.
    marks : path, (H, W, 4) array or PIL image, optional
        Strokes on a transparent background. Those of one colour lie on one material.
    tileable : bool
        Treat opposite edges as neighbours.
    detail : float
        How much fine shading to leave in the albedo. At 1, only low frequencies are removed.

    Returns
    -------
    Decomposition
        `albedo` and `shading` are linear float32, H×W×3, and multiply to the image.

    Raises
    ------
    IntrinsicError
        For an image, mask or model that cannot be used.
    """
    # A directory's files may change between calls, so only bundled models are kept loaded.
    decomposer = (
        _load_bundled_decomposer(model) if model in list_bundled_names() else Decomposer(model)
    )
    return decomposer(
        image,
        mask,
        depth=depth,
        normals=normals,
        linear=linear,
        srgb=srgb,
        bgr=bgr,
        marks=marks,
        tileable=tileable,
        detail=detail,
    )
