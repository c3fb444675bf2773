import re
from importlib.util import find_spec
from pathlib import Path

import click

from . import DIRECTORY, NEW_DIRECTORY, NON_NEGATIVE, POSITIVE, overwrite_option

KINDS = """any varied lifelike realistic object table room yard figure den heap street country
ground clutter product isolated""".split()


def _parse_size(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)[xX×]([1-9]\d*)", text)):
        raise click.BadParameter("write it as WIDTHxHEIGHT, such as 320x240")
    return int(match[1]), int(match[2])


def _parse_shard(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/([1-9]\d*)", text)) or int(match[1]) > int(match[2]):
        raise click.BadParameter("write it as K/N, with K from 1 to N (or from 0 to N-1)")
    return int(match[1]), int(match[2])


@click.command()
@click.option("-o", "--out", required=True, type=NEW_DIRECTORY, help="The renders directory.")
@click.option(
    "--count", required=True, type=click.IntRange(1, 10**6), help="Samples in the whole set."
)
@click.option("--seed", default=0, type=NON_NEGATIVE)
@click.option("--shard", default="1/1", callback=_parse_shard, help="Render part K of N.")
@click.option("--size", default="320x240", callback=_parse_size)
@click.option("--lights", default=2, type=click.IntRange(1, 100), help="Lightings of each scene.")
@click.option("--kind", default="any", type=click.Choice(KINDS), help="A mix, or one kind.")
@click.option("--materials", type=DIRECTORY, help="Tiling base-colour and normal maps.")
@click.option("--skies", type=DIRECTORY, help="Environment maps.")
@click.option("--models", type=DIRECTORY, help="3D models (glTF or OBJ) to put in the scenes.")
@click.option("--gpu", type=NON_NEGATIVE, help="Trace and denoise on this GPU.  [default: the CPU]")
@click.option("--jobs", type=POSITIVE, help="Processes.  [default: one for each core]")
@overwrite_option
def render(
    out: Path,
    count: int,
    seed: int,
    shard: tuple[int, int],
    size: tuple[int, int],
    lights: int,
    kind: str,
    materials: Path | None,
    skies: Path | None,
    models: Path | None,
    gpu: int | None,
    jobs: int | None,
    overwrite: bool,
) -> None:
    """Render training scenes. The same command resumes."""
    if not find_spec("mitsuba"):  # only the workers import it, which is too late for advice
        raise ModuleNotFoundError(name="mitsuba")
    from ..render import job

    recipe = job.RenderSettings(seed, *size, lights, kind, materials, skies, models)
    directories = job.render_samples(out, count, recipe, shard, jobs, gpu, overwrite)
    click.echo(f"{len(directories)} samples in {out}; see contact-sheet.png there")
