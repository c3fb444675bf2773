import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from . import FILE, overwrite_option
from .regions import OrderedOptionsCommand, parse_region_edits

UNIT_INTERVAL = click.FloatRange(0, 1)
FILE_OR_DIRECTORY = click.Path(exists=True, path_type=Path)


def parse_point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise ValueError(f"{text} is not X,Y in pixels, such as 120,80") from None
    return x, y


def parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError:
        raise ValueError(f"{text} is not LEFT,TOP,RIGHT,BOTTOM in pixels") from None
    return left, top, right, bottom


def _region_option(*names: str, **settings: Any) -> Any:
    return click.option(*names, multiple=True, **settings)


def _amount_option(name: str, text: str) -> Any:
    return _region_option(
        name, type=UNIT_INTERVAL, is_flag=False, flag_value=1, metavar="[AMOUNT]", help=text
    )


@click.command(cls=OrderedOptionsCommand)
@click.option("--photo", type=FILE_OR_DIRECTORY, help="The original, or a directory of them.")
@click.option("--albedo", type=FILE, help="The albedo, edited or not.")
@click.option("--shading", type=FILE, help="The shading, edited or not.")
@click.option("--layers", type=FILE, help="Both, as a PSD of ours.")
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="PNG, JPEG, WebP, TIFF, EXR, NPY, PSD or ZIP; or a directory, if --photo is one.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["png", "jpg", "webp", "tiff", "exr", "npy", "psd", "zip"], False),
    help="For a directory.  [default: png]",
)
@click.option(
    "--only",
    type=click.Choice(["albedo", "shading", "highlights"]),
    help="Write this layer instead of the image.",
)
@click.option("--deep", is_flag=True, help="Write a 16-bit PNG or PSD, as for a 16-bit photo.")
@overwrite_option
@_region_option(
    "--select", type=parse_point, metavar="X,Y", help="The region is the material here."
)
@_region_option("--exclude", type=parse_point, metavar="X,Y", help="But not the material here.")
@_region_option(
    "--tolerance", type=UNIT_INTERVAL, help="Largest colour distance to select.  [default: 0.25]"
)
@_region_option("--connected", is_flag=True, help="Only the patch at --select, not everywhere.")
@_region_option(
    "--select-object", type=parse_point, metavar="X,Y", help="The region is the object here."
)
@_region_option("--exclude-object", type=parse_point, metavar="X,Y", help="A point outside it.")
@_region_option(
    "--object-box",
    type=parse_box,
    metavar="LEFT,TOP,RIGHT,BOTTOM",
    help="The region is the object in this box.",
)
@_region_option("--region", type=FILE_OR_DIRECTORY, help="The region is this mask, soft or hard.")
@_region_option("--strokes", type=FILE, help="Brush and lasso strokes for the region, as JSON.")
@_region_option(
    "--everywhere", is_flag=True, help="The region is the whole image, after another region."
)
@_region_option(
    "--recolour", "--recolor", "recolour", metavar="#RRGGBB", help="Recolour the region."
)
@_region_option("--retexture", type=FILE, help="Tile this image over the region.")
@_region_option(
    "--corners",
    type=parse_point,
    nargs=4,
    metavar="X,Y×4",
    help="Of a tile, clockwise from top left.",
)
@_region_option("--texture-scale", type=float, help="Times the tile's size.")
@_region_option(
    "--light-colour",
    "--light-color",
    "light_colour",
    metavar="#RRGGBB",
    help="Tint the region's light.",
)
@_region_option("--light-strength", type=float, help="Multiply the region's light.")
@_amount_option("--soften-shadows", "Lift the region's shadows.")
@_amount_option("--remove-cast", "Make the region's light white.")
@_amount_option("--remove-highlights", "Remove the region's highlights.")
@click.option("--model", help="Decomposes --photo.  [default: the one that made the given layer]")
@click.option(
    "--mask",
    type=FILE_OR_DIRECTORY,
    help="White marks the pixels to decompose; the rest stays as it is.",
)
@click.option("--marks", type=FILE_OR_DIRECTORY, help="Strokes of one colour lie on one material.")
@click.option(
    "--keep", type=FILE_OR_DIRECTORY, help="Strokes on dark materials to keep in the albedo."
)
@click.option("--tileable", is_flag=True, help="Treat opposite edges as neighbours.")
@click.option(
    "--detail", type=UNIT_INTERVAL, default=0, help="How much fine shading to leave in the albedo."
)
@click.option("--linear", is_flag=True, help="Take --photo as linear light.")
@click.pass_context
def compose(
    ctx: click.Context,
    out: Path,
    output_format: str | None,
    only: str | None,
    deep: bool,
    overwrite: bool,
    **options: Any,
) -> None:
    """Edit a photo or a directory of photos, or put an albedo and a shading back into an image.

    To edit several regions, follow each one with its edits. Without a region, an edit applies to
    the whole image. --region, --mask, --marks and --keep may name a directory with a file for
    each photo.
    """
    from ..jobs.compose import DecompositionSources
    from ..jobs.compose_run import ComposeRun

    sources = DecompositionSources(
        **{field.name: options[field.name] for field in fields(DecompositionSources)}
    )
    run = ComposeRun(sources, tuple(parse_region_edits(ctx)), only, deep, overwrite)
    if sources.photo and sources.photo.is_dir():
        if run.write_directory(out, output_format or "png"):
            sys.exit(1)
    elif output_format:
        raise click.UsageError(f"--format {output_format} needs a directory as --photo")
    else:
        run.write_file(out)
