"""The editing page's state for one photo, as sent and stored, and its meaning to `compose`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from ..editing.scribbles import Stroke
from ..editing.selection import DEFAULT_TOLERANCE
from ..jobs.compose import DecompositionSources
from ..jobs.edit_pipeline import RegionEdit
from ..jobs.region import Region
from ..jobs.stroke_files import MAX_COORDINATE, RegionStroke, StrokeMode, format_strokes
from ..zoo.catalogue import DEFAULT_MODEL

MAX_REGION_COUNT = 250  # a preview's region map has one byte a pixel

AssetName = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8}-[\w.-]+\Z")]
Colour = Annotated[str, Meta(pattern=r"\A#[0-9a-f]{6}\Z")]
Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Level = Annotated[int, Meta(ge=0, le=255)]
Points = tuple[tuple[Coordinate, Coordinate], ...]
AssetWriter = Callable[[str, str], Path]  # stores a text under a name, and returns its path


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """A field that is added later needs a default, so that stored edits stay readable."""


class Polyline(Record, frozen=True):
    id: str
    width: Annotated[float, Meta(ge=0, le=MAX_COORDINATE)]
    points: Annotated[Points, Meta(min_length=1)]


class MarkState(Polyline, frozen=True):
    colour: tuple[Level, Level, Level] | None = None  # None for a stroke of `--keep`


class StrokeState(Polyline, frozen=True):
    mode: StrokeMode = "add"


class RegionState(Record, frozen=True):
    """A region and its edits. See `Region` and `RegionEdit`."""

    id: str
    mask: AssetName | None = None
    select_object: Points = ()
    exclude_object: Points = ()
    object_box: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = None
    select: Points = ()
    exclude: Points = ()
    tolerance: Fraction = DEFAULT_TOLERANCE
    connected: bool = False
    strokes: tuple[StrokeState, ...] = ()
    texture: AssetName | None = None
    corners: Points = ()
    texture_scale: float = 1
    recolour: Colour | None = None
    light_colour: Colour = "#ffffff"
    light_strength: float = 1
    soften_shadows: Fraction = 0

    def _build_region(self, asset_directory: Path, write_asset: AssetWriter) -> Region:
        has_object = bool(self.select_object or self.object_box)
        strokes = [
            RegionStroke(stroke.mode, stroke.width, stroke.points) for stroke in self.strokes
        ]
        # Without any part, a Region would be the whole image. A file of no strokes is empty.
        needs_file = strokes or not (self.mask or has_object or self.select)
        return Region(
            region=asset_directory / self.mask if self.mask else None,
            select_object=self.select_object,
            exclude_object=self.exclude_object if has_object else (),
            object_box=self.object_box,
            select=self.select,
            exclude=self.exclude if self.select else (),
            tolerance=self.tolerance if self.select else DEFAULT_TOLERANCE,
            connected=self.connected and bool(self.select),
            strokes=write_asset("strokes.json", format_strokes(strokes)) if needs_file else None,
        )

    def build_edit(self, asset_directory: Path, write_asset: AssetWriter) -> RegionEdit:
        return RegionEdit(
            self._build_region(asset_directory, write_asset),
            retexture=asset_directory / self.texture if self.texture else None,
            corners=self.corners if self.texture else (),
            texture_scale=self.texture_scale if self.texture else 1,
            recolour=self.recolour,
            light_colour=self.light_colour,
            light_strength=self.light_strength,
            soften_shadows=self.soften_shadows,
        )


class EditState(Record, frozen=True):
    model: str = DEFAULT_MODEL
    tileable: bool = False
    detail: Fraction = 0
    marks: tuple[MarkState, ...] = ()
    regions: Annotated[tuple[RegionState, ...], Meta(max_length=MAX_REGION_COUNT)] = ()
    soften_shadows: Fraction = 0
    remove_cast: Fraction = 0
    remove_highlights: Fraction = 0

    def list_marks(self) -> list[Stroke]:
        return [Stroke(mark.colour, mark.width, mark.points) for mark in self.marks if mark.colour]

    def build_sources(self, photo: Path, write_asset: AssetWriter) -> DecompositionSources:
        marks = self.list_marks()
        keep = [
            Stroke((0, 0, 0), mark.width, mark.points) for mark in self.marks if not mark.colour
        ]
        return DecompositionSources(
            photo,
            marks=write_asset("marks.json", format_strokes(marks)) if marks else None,
            keep=write_asset("keep.json", format_strokes(keep)) if keep else None,
            model=None if self.model == DEFAULT_MODEL else self.model,
            tileable=self.tileable,
            detail=self.detail,
        )

    def build_global_edit(self) -> RegionEdit:
        return RegionEdit(
            Region(),
            soften_shadows=self.soften_shadows,
            remove_cast=self.remove_cast,
            remove_highlights=self.remove_highlights,
        )
