"""A repeatable list of edits, built by `compose` and by the editing page."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..decomposition.result import Decomposition
from ..images.read import read_image
from .region import Region
from .step_cache import CacheLookup, compute_uncached
from .stroke_files import Point

Step = tuple[Any, ...]  # a method of Decomposition, then its arguments

# Each is a field of RegionEdit and a method of Decomposition.
AMOUNT_NAMES = ("remove_highlights", "soften_shadows", "remove_cast")


@dataclass(frozen=True)
class RegionEdit:
    """The edits of one region. The other fields are named as `compose`'s options are."""

    area: Region
    retexture: Path | None = None
    corners: tuple[Point, ...] = ()
    texture_scale: float = 1
    recolour: str | None = None
    light_colour: str = "#ffffff"
    light_strength: float = 1
    soften_shadows: float = 0
    remove_cast: float = 0
    remove_highlights: float = 0

    @property
    def is_identity(self) -> bool:
        return not _list_steps([self])

    def scale_texture(self, scale_x: float, scale_y: float) -> "RegionEdit":
        """Return this edit with its texture placed on the image resized by those factors."""
        return replace(
            self,
            corners=tuple((x * scale_x, y * scale_y) for x, y in self.corners),
            texture_scale=self.texture_scale * (1 if self.corners else scale_x),
        )


def _iter_surface_steps(edit: RegionEdit) -> Iterator[Step]:
    if edit.retexture:
        placement = edit.corners or None, edit.texture_scale
        yield Decomposition.retexture, edit.area, edit.retexture, *placement
    if edit.recolour:
        yield Decomposition.recolour, edit.area, edit.recolour


def _list_steps(edits: Sequence[RegionEdit]) -> tuple[Step, ...]:
    """Order the steps so that the colour cast is measured before any surface is recoloured."""
    amount_steps = [
        (getattr(Decomposition, name), getattr(edit, name), edit.area)
        for name in AMOUNT_NAMES
        for edit in edits
        if getattr(edit, name)
    ]
    surface_steps = [step for edit in edits for step in _iter_surface_steps(edit)]
    light_steps = [
        (Decomposition.relight, edit.area, edit.light_colour, edit.light_strength)
        for edit in edits
        if (edit.light_colour, edit.light_strength) != ("#ffffff", 1)
    ]
    return (*amount_steps, *surface_steps, *light_steps)


def apply_edits(
    decomposition: Decomposition,
    edits: Sequence[RegionEdit],
    compute_weights: Callable[[Region], np.ndarray | None],
    get_or_compute: CacheLookup = compute_uncached,
) -> Decomposition:
    """Apply `edits`. `get_or_compute` caches the result of each prefix of the steps."""

    def resolve_argument(argument: Any) -> Any:
        if isinstance(argument, Region):
            return compute_weights(argument)
        if isinstance(argument, Path):
            return get_or_compute(argument, partial(read_image, argument))
        return argument

    def apply_step(result: Decomposition, method: Any, *arguments: Any) -> Decomposition:
        return method(result, *map(resolve_argument, arguments))

    steps = _list_steps(edits)
    result = decomposition
    for count, step in enumerate(steps, 1):
        result = get_or_compute((decomposition, steps[:count]), partial(apply_step, result, *step))
    return result
