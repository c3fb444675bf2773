"""The evaluation protocol for each ground-truth type: its metrics and its thumbnails."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..datasets.benchmarks.benchmark import BenchmarkImage, GroundTruthType, View
from ..datasets.benchmarks.iiw import AnnotatedImage
from ..datasets.benchmarks.mit import SpecularImage
from ..errors import prefix_errors
from ..images.read import check_image_size
from . import metrics
from .baselines import Layers


class Metric(NamedTuple):
    title: str
    description: str
    best: float = 0
    in_captions: bool = True  # also shown above each scene's thumbnails


METRICS = {
    "shadow_left": Metric("Shadow left", "the fraction of a cast shadow that stays in the albedo"),
    "tint_left": Metric("Tint left", "the same for the shadow's colour"),
    "texture_kept": Metric(
        "Texture kept",
        "the fraction of the photo's fine detail that is in the albedo. Fine relief is shading, so "
        "about 0.8 is best; a flat albedo, which leaves no shadow, has 0",
        best=0.8,
    ),
    "colour_leak": Metric(
        "Colour leak", "how much the albedo changes with the light, over how much it varies"
    ),
    "whdr": Metric("WHDR", "the weighted fraction of the judgements that the albedo fails"),
    "albedo_rmse": Metric(
        "Albedo RMSE", "the plain error, which mostly rewards brightness", in_captions=False
    ),
    "lighting_rmse": Metric("Lighting RMSE", "the same for the shading", in_captions=False),
    "albedo_rmse_aligned": Metric(
        "Albedo, aligned", "the RMSE at each image's best scale", in_captions=False
    ),
    "lighting_rmse_aligned": Metric(
        "Lighting, aligned", "the same for the shading", in_captions=False
    ),
    "albedo_mse_aligned": Metric(
        "Albedo MSE, aligned", "the albedo's, without the root", in_captions=False
    ),
    "lmse": Metric("LMSE", "the error at each 20×20 window's best scale; the best guide here"),
    "light_leak": Metric(
        "Light leak", "how much the albedo changes with the light, over how much it varies"
    ),
    "gloss_left": Metric("Gloss left", "the error of a glossy object's highlights; 1 for none"),
    "contrast_slope": Metric(
        "Contrast slope",
        "the regression slope of estimated on true log albedo. 1 is best; a constant albedo has 0",
        best=1,
    ),
}

LayersByMethod = Mapping[str, Layers]
MetricValues = Mapping[str, Sequence[float]]  # by method, in the order of `metric_keys`


def _require_same_size(sample: BenchmarkImage, first: BenchmarkImage) -> None:
    with prefix_errors(f"{sample.path} is not the same view as {first.path}"):
        check_image_size("photo", sample.image, first.image.shape)


def _score_shadow_pair(results: Iterable[tuple[BenchmarkImage, LayersByMethod]]) -> MetricValues:
    (shaded, shaded_layers), (lit, lit_layers) = results
    _require_same_size(lit, shaded)
    inputs = metrics.ShadowPair(shaded.image, lit.image)
    return {
        method: metrics.ShadowPair(shaded_layers[method].albedo, layers.albedo).relative_to(inputs)
        for method, layers in lit_layers.items()
    }


def _score_relit(results: Iterable[tuple[BenchmarkImage, LayersByMethod]]) -> MetricValues:
    variances: dict[str, metrics.AlbedoVariance] = defaultdict(metrics.AlbedoVariance)
    first = None
    for sample, by_method in results:
        _require_same_size(sample, first := first or sample)
        for method, layers in by_method.items():
            variances[method].add(metrics.compute_blurred_log(layers.albedo, 1))
    return {method: [variance.compute_ratio()] for method, variance in variances.items()}


def _score_judgements(results: Iterable[tuple[AnnotatedImage, LayersByMethod]]) -> MetricValues:
    [(sample, by_method)] = results
    return {
        name: [metrics.compute_whdr(layers.albedo, sample.judgements)]
        for name, layers in by_method.items()
    }


def _compute_errors(view: View, layers: Layers) -> list[float]:
    albedo, albedo_aligned = metrics.compute_squared_errors(view.albedo, layers.albedo, view.valid)
    shading, shading_aligned = metrics.compute_squared_errors(
        view.shading, layers.shading, view.valid
    )
    slope = metrics.compute_contrast_slope(view.albedo, layers.albedo, view.valid)
    return [*np.sqrt([albedo, shading, albedo_aligned, shading_aligned]), albedo_aligned, slope]


def _compute_errors_and_lmse(view: View, layers: Layers) -> list[float]:
    return [
        *_compute_errors(view, layers),
        metrics.compute_lmse(view, layers.albedo, layers.shading),
    ]


def _score_dense_layers(
    compute_errors: Callable[[View, Layers], list[float]],
    results: Iterable[tuple[View, LayersByMethod]],
) -> MetricValues:
    """Return `light_leak` (NaN unless the views differ in lighting only), then the mean errors."""
    rows: dict[str, list[list[float]]] = defaultdict(list)
    variances: dict[str, metrics.AlbedoVariance] = defaultdict(metrics.AlbedoVariance)
    first = None
    has_constant_albedo = True
    for view, by_method in (result for result in results if result[0].valid.any()):
        first = first or view
        has_constant_albedo = has_constant_albedo and np.array_equal(view.albedo, first.albedo)
        for method, layers in by_method.items():
            rows[method].append(compute_errors(view, layers))
            if has_constant_albedo:
                variances[method].add(metrics.compute_masked_log(layers.albedo, first.valid))
    return {
        method: [
            variances[method].compute_ratio() if has_constant_albedo else np.nan,
            *np.mean(rows[method], axis=0),
        ]
        for method in rows
    }


def _score_diffuse(results: Iterable[tuple[View, LayersByMethod]]) -> MetricValues:
    [(view, by_method)] = results
    return {
        name: [metrics.compute_lmse(view, layers.albedo, layers.shading)]
        for name, layers in by_method.items()
    }


def _score_specular(results: Iterable[tuple[SpecularImage, LayersByMethod]]) -> MetricValues:
    [(sample, by_method)] = results
    return {
        method: [
            metrics.compute_specular_residual(
                sample.image, sample.highlights, layers.highlights, sample.mask
            )
        ]
        for method, layers in by_method.items()
    }


class Protocol(NamedTuple):
    score: Callable[[Iterable[tuple[Any, LayersByMethod]]], MetricValues]
    metric_keys: tuple[str, ...]
    thumbnail_count: int  # of each scene's images, in the report
    layers: tuple[str, ...]  # shown for each of those images


_DENSE_METRIC_KEYS = (
    "light_leak",
    "albedo_rmse",
    "lighting_rmse",
    "albedo_rmse_aligned",
    "lighting_rmse_aligned",
    "albedo_mse_aligned",
    "contrast_slope",
)
_ALBEDO_AND_SHADING = ("albedo", "shading")
PROTOCOLS = {
    GroundTruthType.SHADOW_PAIR: Protocol(
        _score_shadow_pair, ("shadow_left", "tint_left", "texture_kept"), 2, ("albedo",)
    ),
    GroundTruthType.RELIT: Protocol(_score_relit, ("colour_leak",), 3, ("albedo",)),
    GroundTruthType.JUDGEMENTS: Protocol(_score_judgements, ("whdr",), 1, _ALBEDO_AND_SHADING),
    GroundTruthType.LAYERS: Protocol(
        partial(_score_dense_layers, _compute_errors_and_lmse),
        (*_DENSE_METRIC_KEYS, "lmse"),
        1,
        _ALBEDO_AND_SHADING,
    ),
    GroundTruthType.MIT_LIGHTS: Protocol(
        partial(_score_dense_layers, _compute_errors), _DENSE_METRIC_KEYS, 1, _ALBEDO_AND_SHADING
    ),
    GroundTruthType.MIT_DIFFUSE: Protocol(_score_diffuse, ("lmse",), 1, _ALBEDO_AND_SHADING),
    GroundTruthType.SPECULAR: Protocol(_score_specular, ("gloss_left",), 1, ("highlights",)),
}
