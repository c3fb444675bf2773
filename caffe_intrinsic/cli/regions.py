"""Group the options of `compose` by region."""

from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..jobs.edit_pipeline import RegionEdit

SHAPE_OPTIONS = ("select", "select_object", "object_box", "region", "strokes")
REGION_OPTIONS = {*SHAPE_OPTIONS, "everywhere"}
AMOUNT_OPTIONS = {"soften_shadows", "remove_cast", "remove_highlights"}
EDIT_OPTIONS = {"recolour", "retexture", "light_colour", "light_strength", *AMOUNT_OPTIONS}
PREREQUISITES = {
    **dict.fromkeys(("exclude", "tolerance", "connected"), ("select",)),
    **dict.fromkeys(("corners", "texture_scale"), ("retexture",)),
    **dict.fromkeys(("recolour", "retexture"), SHAPE_OPTIONS),
    "exclude_object": ("select_object", "object_box"),
    **dict.fromkeys(REGION_OPTIONS, tuple(sorted(EDIT_OPTIONS))),
}
REPEATABLE_OPTIONS = {"select", "exclude", "select_object", "exclude_object"}


class OrderedOptionsCommand(click.Command):
    """Record the order of the options, which click discards."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["order"] = [
            parameter.name for parameter in self.make_parser(ctx).parse_args(list(args))[2]
        ]
        return super().parse_args(ctx, args)


def _format_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _format_choices(names: tuple[str, ...]) -> str:
    *others, last = map(_format_option, names)
    return f"{', '.join(others)} or {last}" if others else last


def _group_options(ctx: click.Context) -> Iterator[dict[str, Any]]:
    """Yield each region's options. One of REGION_OPTIONS between two edits starts a new region."""
    order = [name for name in ctx.meta["order"] if name in PREREQUISITES or name in EDIT_OPTIONS]
    values = {name: iter(ctx.params[name]) for name in order}
    group: dict[str, Any] = {}
    for position, name in enumerate(order):
        complete = REGION_OPTIONS & {*group} and EDIT_OPTIONS & {*group}
        if name in REGION_OPTIONS and complete and EDIT_OPTIONS & {*order[position:]}:
            yield group
            group = {}
        if name in REPEATABLE_OPTIONS:
            group[name] = (*group.get(name, ()), next(values[name]))
        elif name in group:
            raise click.UsageError(f"{_format_option(name)} is given twice for one region")
        else:
            group[name] = next(values[name])
    if group:
        yield group


def parse_region_edits(ctx: click.Context) -> Iterator["RegionEdit"]:
    from ..jobs.edit_pipeline import RegionEdit
    from ..jobs.region import Region

    for group in _group_options(ctx):
        for name in group:
            if name in PREREQUISITES and group.keys().isdisjoint(PREREQUISITES[name]):
                choices = _format_choices(PREREQUISITES[name])
                raise click.UsageError(f"{_format_option(name)} needs {choices}")
        if group.pop("everywhere", False) and REGION_OPTIONS & {*group}:
            raise click.UsageError("--everywhere needs its own edits, apart from a region's")
        region_fields = {
            field.name: group.pop(field.name) for field in fields(Region) if field.name in group
        }
        yield RegionEdit(Region(**region_fields), **group)
