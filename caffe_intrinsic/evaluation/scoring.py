"""Runs methods over a benchmark."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..datasets.benchmarks.benchmark import (
    Benchmark,
    BenchmarkImage,
    BenchmarkScene,
    GroundTruthType,
    View,
)
from ..datasets.benchmarks.mit import SpecularImage
from ..decomposition.decomposer import Decomposer
from ..decomposition.result import build_decomposition
from ..images.read import LinearImage
from ..methods.retinex import THRESHOLD_GRID, Retinex, Thresholds
from . import metrics
from .baselines import BASELINES, Layers
from .bootstrap import MeanEstimate, estimate_mean
from .predictions import Predictions
from .protocols import METRICS, PROTOCOLS, LayersByMethod, Protocol
from .thumbnails import ThumbnailRow, make_thumbnail_rows

MAX_THUMBNAIL_SCENES = 24
Scores = dict[str, float]
EstimateTable = dict[str, dict[str, MeanEstimate]]  # by method, then metric
Predictor = Callable[[BenchmarkImage], Layers]


@dataclass
class Evaluation:
    benchmark: Benchmark
    metric_keys: list[str]
    scores: dict[str, dict[str, Scores]] = field(default_factory=dict)  # by method, then scene
    thumbnails: dict[str, list[ThumbnailRow]] = field(default_factory=dict)  # by scene
    thresholds: dict[str, Thresholds] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def reference_method(self) -> str:
        """The first method, which `estimate_differences` compares the others with."""
        return next(iter(self.scores))

    def _get_values(self, method: str, scenes: list[str], key: str) -> np.ndarray:
        return np.array([self.scores[method][name][key] for name in scenes])

    def _estimate_by_group(
        self, methods: list[str], get_values: Callable[[str, list[str], str], np.ndarray]
    ) -> dict[str, EstimateTable]:
        groups = {"all": list(self.benchmark.scenes), **self.benchmark.groups}
        return {
            group: {
                method: {
                    key: estimate_mean(get_values(method, scenes, key)) for key in self.metric_keys
                }
                for method in methods
            }
            for group, scenes in groups.items()
        }

    def estimate_means(self) -> dict[str, EstimateTable]:
        """Return means over scenes, by group. NaN where a metric does not apply."""
        return self._estimate_by_group(list(self.scores), self._get_values)

    def estimate_differences(self) -> dict[str, EstimateTable]:
        """Return each later method's mean difference from the first, paired by scene, by group."""

        def compute_differences(method: str, scenes: list[str], key: str) -> np.ndarray:
            reference = self._get_values(self.reference_method, scenes, key)
            return self._get_values(method, scenes, key) - reference

        return self._estimate_by_group(list(self.scores)[1:], compute_differences)

    def compute_summary(self) -> dict[str, dict[str, Scores]]:
        """Return `estimate_means` without the intervals."""
        return map_estimates(lambda estimate: estimate.mean, self.estimate_means())


def map_estimates[Value](
    function: Callable[[MeanEstimate], Value], tables: dict[str, EstimateTable]
) -> dict[str, dict[str, dict[str, Value]]]:
    return {
        group: {
            method: {key: function(estimate) for key, estimate in row.items()}
            for method, row in table.items()
        }
        for group, table in tables.items()
    }


def _compute_grid_errors(scene: BenchmarkScene) -> list[float]:
    view = scene.read(*scene.image_paths[GroundTruthType.MIT_DIFFUSE])
    assert isinstance(view, View)
    gradients = Retinex("retinex", factorise=True).gradients(view.image, view.mask)
    results = (
        build_decomposition(view.image, gradients.shading(thresholds))
        for thresholds in THRESHOLD_GRID
    )
    return [metrics.compute_lmse(view, result.albedo, result.shading) for result in results]


def tune_retinex(benchmark: Benchmark, pool: Executor) -> dict[str, Thresholds]:
    """Choose each MIT object's thresholds by leave-one-out cross-validation of the LMSE."""
    scenes = benchmark.scenes
    names = [name for name in scenes if scenes[name]().image_paths.get(GroundTruthType.MIT_DIFFUSE)]
    if len(names) < 2:
        return {}
    rows = pool.map(lambda name: _compute_grid_errors(scenes[name]()), names)
    errors = dict(zip(names, tqdm(rows, "tune Retinex", len(names)), strict=True))
    return {
        held_out: THRESHOLD_GRID[
            np.sum([row for name, row in errors.items() if name != held_out], axis=0).argmin()
        ]
        for held_out in scenes
    }


def _predict_with_decomposer(decomposer: Decomposer, masks: bool, sample: BenchmarkImage) -> Layers:
    depth = sample.geometry.get("depth")
    normals = sample.geometry.get("normals")
    result = decomposer(
        LinearImage(sample.image), sample.mask if masks else None, depth=depth, normals=normals
    )
    highlights = result.highlights if isinstance(sample, SpecularImage) else None  # computed lazily
    return Layers(result.albedo, result.shading, highlights)


def _predict_with_baseline(
    baseline: Callable[[np.ndarray], Layers], sample: BenchmarkImage
) -> Layers:
    return baseline(sample.image)


def _iter_predictions(
    samples: Iterator[BenchmarkImage],
    predictors: dict[str, Predictor],
    protocol: Protocol,
    thumbnails: list[ThumbnailRow] | None,
    pool: Executor,
) -> Iterator[tuple[BenchmarkImage, LayersByMethod]]:
    """Yield each image with every method's layers, and append the first few to `thumbnails`."""
    for index, sample in enumerate(samples):
        futures = {
            method: pool.submit(predictor, sample) for method, predictor in predictors.items()
        }
        by_method = {method: future.result() for method, future in futures.items()}
        if thumbnails is not None and index < protocol.thumbnail_count:
            thumbnails += make_thumbnail_rows(sample, by_method, protocol.layers)
        yield sample, by_method


def _score_scene(
    evaluation: Evaluation,
    name: str,
    predictors: dict[str, Predictor],
    keep_thumbnails: bool,
    pool: Executor,
) -> None:
    scene = evaluation.benchmark.scenes[name]()
    thumbnails = evaluation.thumbnails.setdefault(name, []) if keep_thumbnails else None
    for method in predictors:
        evaluation.scores.setdefault(method, {})[name] = dict.fromkeys(
            evaluation.metric_keys, np.nan
        )
    for truth_type, paths in scene.image_paths.items():
        if not paths:
            continue
        protocol = PROTOCOLS[truth_type]
        applicable = {
            method: predictor
            for method, predictor in predictors.items()
            if not isinstance(predictor, Predictions) or truth_type in predictor.truth_types
        }
        results = _iter_predictions(map(scene.read, paths), applicable, protocol, thumbnails, pool)
        for method, values in protocol.score(results).items():
            evaluation.scores[method][name].update(
                zip(protocol.metric_keys, map(float, values), strict=True)
            )


def evaluate(
    benchmark: Benchmark,
    models: Sequence[str],
    masks: bool = True,
    predictions: Sequence[Path] = (),
    linear: bool = False,
    keep_thumbnails: bool = False,
    load_decomposer: Callable[[str], Decomposer] = Decomposer,
) -> Evaluation:
    """Score `models`, directories of `predictions` and the baselines on `benchmark`.

    Parameters
    ----------
    masks : bool
        Pass each image's mask to the models.
    linear : bool
        Read the prediction files as linear, not sRGB.
    keep_thumbnails : bool
        Keep thumbnails of up to MAX_THUMBNAIL_SCENES scenes for a report.
    load_decomposer : callable
        Takes an entry of `models`.
    """
    paths: dict[GroundTruthType, list[Path]] = defaultdict(list)
    for scene in benchmark.scenes.values():
        for truth_type, scene_paths in scene().image_paths.items():
            paths[truth_type] += scene_paths
    metric_keys = {key for truth_type in paths for key in PROTOCOLS[truth_type].metric_keys}
    evaluation = Evaluation(benchmark, [key for key in METRICS if key in metric_keys])

    predictors: dict[str, Predictor] = {}
    retinexes = []
    for model in models:
        decomposer = load_decomposer(model)
        if decomposer.method.needs and not benchmark.has_geometry:
            needs = " and ".join(decomposer.method.needs)
            evaluation.skipped[model] = f"it needs {needs}, which this data does not have"
        else:
            predictors[model] = partial(_predict_with_decomposer, decomposer, masks)
            retinexes += [decomposer.method] if isinstance(decomposer.method, Retinex) else []
    names = [directory.resolve().name for directory in predictions]
    for name, directory in zip(names, predictions, strict=True):
        is_unique = [*models, *BASELINES, *names].count(name) == 1
        predictors[name if is_unique else f"{directory}/"] = Predictions(directory, paths, linear)
    predictors |= {
        name: partial(_predict_with_baseline, baseline) for name, baseline in BASELINES.items()
    }

    thumbnail_interval = math.ceil(len(benchmark.scenes) / MAX_THUMBNAIL_SCENES)
    with ThreadPoolExecutor(2) as pool:
        evaluation.thresholds = tune_retinex(benchmark, pool) if retinexes else {}
        for index, name in enumerate(tqdm(benchmark.scenes, f"score {benchmark.kind}")):
            for retinex in retinexes:
                retinex.factorise = True
                retinex.thresholds = evaluation.thresholds.get(name, retinex.thresholds)
            _score_scene(
                evaluation,
                name,
                predictors,
                keep_thumbnails and index % thumbnail_interval == 0,
                pool,
            )
    return evaluation
