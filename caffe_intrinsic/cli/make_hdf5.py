from pathlib import Path
from typing import Any

import click

from . import DIRECTORY, FILE, NEW_DIRECTORY, NON_NEGATIVE, POSITIVE, overwrite_option


@click.command("make-hdf5")
@click.argument("renders", type=DIRECTORY)
@click.option(
    "-o", "--out", required=True, type=NEW_DIRECTORY, help="Directory for shards and lists."
)
@click.option("--validation", default=0.05, type=click.FloatRange(0, 1), help="Share of scenes.")
@click.option(
    "--crop",
    type=POSITIVE,
    help="Side of random square crops.  [default: whole samples; 160 with --augment]",
)
@click.option("--per-sample", default=1, type=POSITIVE, help="Rows for each sample.")
@click.option("--augment", is_flag=True, help="Pair light and albedo anew, and add a camera.")
@click.option(
    "--materials", type=DIRECTORY, help="For --augment: tiling base-colour and normal maps."
)
@click.option("--skies", type=DIRECTORY, help="For --augment: environment maps.")
@click.option("--augmentations", type=FILE, help="For --augment: changes to the sampler's table.")
@click.option("--photos", type=DIRECTORY, help="For --augment: what `label` wrote, to mix in.")
@click.option("--seed", default=0, type=NON_NEGATIVE)
@overwrite_option
def make_hdf5(renders: Path, out: Path, overwrite: bool, **options: Any) -> None:
    """Convert a renders directory into shards for Caffe's HDF5Data layer."""
    from ..training import hdf5_conversion

    rows = hdf5_conversion.make_hdf5(
        renders, out, hdf5_conversion.ConversionSettings(**options), overwrite
    )
    click.echo(f"{rows['train']} training and {rows['val']} validation rows in {out}")
