"""Selects whole objects with SAM 2.1 tiny, which is downloaded only on request."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

import cachetools
import cv2
import numpy as np

from ..engines.onnx_session import make_options, open_session
from ..errors import IntrinsicError
from ..images.colour import encode_srgb
from ..system.cpus import count_usable_cpus
from ..system.model_hub import WEIGHTS_FILE, download_weights
from . import sam_graphs
from .matting import Selection, refine_outline
from .selection_grid import Points, SelectionGrid

REPOSITORY = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
DOWNLOAD_MEGABYTES = 156
CELL_COUNT = 700_000
MAX_ISLAND_FRACTION = 0.02  # of the mask's area; a smaller part without a point is removed
MAX_HOLE_LOGIT = 2.5  # a hole is filled unless its logits fall this far below zero
MAX_CACHED_PROMPTS = 32
NO_POSITIONS = np.zeros((0, 2))

Features = dict[str, np.ndarray]
_EXTRA_MESSAGE = (
    "selecting objects needs an extra: in a clone of caffe-intrinsic, run pip install '.[segment]'"
)


def _is_extra_installed() -> bool:
    return all(map(find_spec, ("huggingface_hub", "safetensors")))


def _find_weights() -> str | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(REPOSITORY, WEIGHTS_FILE, revision=REVISION)
    return path if isinstance(path, str) else None


def get_model_status() -> Literal["needs-extra", "needs-download", "ready"]:
    """Say whether objects can be selected, without using the network."""
    if not _is_extra_installed():
        return "needs-extra"
    return "ready" if _find_weights() else "needs-download"


def download_model() -> str:
    """Download the weights to the Hugging Face cache unless they are there. Return their path."""
    if not _is_extra_installed():
        raise IntrinsicError(_EXTRA_MESSAGE)
    return _find_weights() or download_weights(REPOSITORY, REVISION)


def _require_weights() -> str:
    if not _is_extra_installed():
        raise IntrinsicError(_EXTRA_MESSAGE)
    if (path := _find_weights()) is None:
        raise IntrinsicError(
            f"selecting objects needs {REPOSITORY} ({DOWNLOAD_MEGABYTES} MB): download it once "
            "with `caffe-intrinsic setup-segment`, or select_object(..., download=True)"
        )
    return path


class _Model(NamedTuple):
    encoder: Any  # ONNX Runtime sessions
    decoder: Any
    embed_prompt: Callable[[np.ndarray, list[int]], np.ndarray]


@cachetools.cached({}, condition=threading.Condition())
def _load_model(weights_path: str, process_id: int) -> _Model:
    """Load the model once in each process: a forked child cannot run its parent's sessions."""
    from safetensors.numpy import load_file

    weights = load_file(weights_path)
    prompt_weights = {k: v for k, v in weights.items() if k.startswith(("prompt", "mask_decoder"))}
    return _Model(
        _create_session(sam_graphs.build_encoder, weights),
        _create_session(sam_graphs.build_decoder, weights),
        partial(sam_graphs.embed_prompt, prompt_weights),
    )


def _create_session(build_graph: Callable[[Features, Features], bytes], weights: Features) -> Any:
    options = make_options(count_usable_cpus())
    options.enable_cpu_mem_arena = False  # it would keep the encoder's peak memory
    external_data: Features = {}
    graph = build_graph(weights, external_data)
    # The fused kernel is slower.
    return open_session(graph, options, external_data, disabled_optimizers=["SkipLayerNormFusion"])


def _parse_box(box: Sequence[float]) -> np.ndarray:
    """Return the (2, 2) top left and bottom right corners."""
    try:
        corners = np.array(box, float).reshape(2, 2)
        if np.isfinite(corners).all() and (corners[0] < corners[1]).all():
            return corners
    except (TypeError, ValueError):
        pass
    raise IntrinsicError(
        f"box must be (left, top, right, bottom), with left < right and top < bottom, got {box!r}"
    )


def _sample_logits(logits: np.ndarray, positions: np.ndarray) -> np.ndarray:
    columns, rows = (positions * logits.shape[-1]).astype(int).T
    return logits[..., rows, columns]


def _choose_mask(
    logits: np.ndarray, scores: np.ndarray, included: np.ndarray, excluded: np.ndarray
) -> np.ndarray:
    """Return the candidate that agrees with the most points, and then has the highest score."""
    agreement = (_sample_logits(logits, included) > 0).sum(1)
    agreement += (_sample_logits(logits, excluded) <= 0).sum(1)
    return logits[np.argmax(agreement + scores)]


def _remove_speckle(logits: np.ndarray, cells: list[tuple[int, int]]) -> np.ndarray:
    """Return `logits` without small islands and uncertain holes, except those that hold `cells`."""
    is_inside = logits > 0
    max_area = MAX_ISLAND_FRACTION * np.count_nonzero(is_inside)
    cleaned = logits.copy()
    for is_side, sign in ((is_inside, -1), (~is_inside, 1)):
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_side.view(np.uint8))
        is_speckle = statistics[:, cv2.CC_STAT_AREA] < max_area
        is_speckle[labels[logits < -MAX_HOLE_LOGIT]] = False
        is_speckle[[0, *(labels[cell] for cell in cells)]] = False
        cleaned[cv2.dilate(is_speckle[labels].view(np.uint8), None) > 0] = sign * MAX_HOLE_LOGIT
    return cleaned


class ObjectSelector:
    """Encodes one linear (H, W, 3) `image` once, for any number of prompts. It is thread-safe."""

    def __init__(self, image: np.ndarray, mask: np.ndarray | None) -> None:
        self._grid = SelectionGrid(image, mask, CELL_COUNT)
        self._features: Features | None = None
        self._logits: cachetools.LRUCache = cachetools.LRUCache(MAX_CACHED_PROMPTS)
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def encode(self) -> Features:
        """Return the image's features. The first call takes seconds, and releases the GIL."""
        with self._lock:
            if self._features is None:
                encoder = _load_model(_require_weights(), os.getpid()).encoder
                pixels = self._grid.image.pixels
                # The model knows exposed photos, and a linear file may have any scale.
                peak = float(np.quantile(pixels[::4, ::4], 0.99)) or 1
                white = peak / np.clip(peak, 0.25, 1)
                codes = cv2.resize(encode_srgb(pixels, scale=white), (sam_graphs.INPUT_SIDE,) * 2)
                outputs = encoder.run(None, {"image": codes[None] / np.float32(255)})
                self._features = dict(zip(sam_graphs.FEATURE_SHAPES, outputs, strict=True))
            return self._features

    def _decode(
        self, included: np.ndarray, excluded: np.ndarray, corners: np.ndarray
    ) -> np.ndarray:
        """Return the logits of one object. Each argument is (N, 2) normalised positions."""
        key = included.tobytes(), excluded.tobytes(), corners.tobytes()
        with self._lock:
            if key in self._logits:
                return self._logits[key]
        labels = [sam_graphs.BOX_TOP_LEFT, sam_graphs.BOX_BOTTOM_RIGHT][: len(corners)]
        labels += [sam_graphs.INCLUDED_POINT] * len(included)
        labels += [sam_graphs.EXCLUDED_POINT] * len(excluded)
        model = _load_model(_require_weights(), os.getpid())
        tokens = model.embed_prompt(np.vstack([corners, included, excluded]), labels)
        logits, scores = model.decoder.run(None, {**self.encode(), "tokens": tokens})
        # The first mask was trained on prompts of several points, and the others on single points.
        candidates = slice(1, None) if len(labels) == 1 else slice(None)
        logits = _choose_mask(logits[candidates], scores[candidates], included, excluded)
        positions = np.vstack([included, excluded]) * len(logits)
        logits = _remove_speckle(logits, [(int(y), int(x)) for x, y in positions])
        with self._lock:
            self._logits[key] = logits
        return logits

    def _decode_union(self, included: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Add the object at each point. One prompt with several objects gives a patchy mask."""
        union = np.full((sam_graphs.MASK_SIDE,) * 2, -MAX_HOLE_LOGIT * 10, np.float32)
        for point in included[:, None]:
            if _sample_logits(union, point)[0] > 0:
                continue
            logits = self._decode(point, NO_POSITIONS, NO_POSITIONS)
            if (is_covered := _sample_logits(logits, excluded) > 0).any():
                logits = self._decode(point, excluded[is_covered], NO_POSITIONS)
            union = np.maximum(union, logits)
        # Two objects that touch are both uncertain there, which would leave a crack.
        return cv2.morphologyEx(union, cv2.MORPH_CLOSE, None) if len(included) > 1 else union

    def select(self, points: Points, box: Sequence[float] | None, exclude: Points) -> Selection:
        """Select the objects at `points`, or the one in `box`, leaving out `exclude`."""
        grid = self._grid
        included = grid.locate_points(points, "points", required=box is None)
        excluded = grid.locate_points(exclude, "exclude")
        if box is None:
            logits = self._decode_union(included, excluded)
        else:
            corners = grid.normalise_points(_parse_box(box)).clip(0, 1)
            if not (corners[0] < corners[1]).all():
                raise IntrinsicError(f"box {box!r} is outside the image or its mask")
            logits = self._decode(included, excluded, corners)
        prior = (0.5 + cv2.resize(logits, grid.image.size[::-1]) / 4).clip(0, 1)
        radius = max(1, round(max(grid.image.size) / sam_graphs.MASK_SIDE))
        weights = refine_outline(prior, grid.image.pixels, radius)
        return grid.make_selection(cv2.medianBlur(weights, 3))  # removes the noise of compression
