from pathlib import Path

import click

from ..errors import IntrinsicError
from ..zoo.catalogue import DEFAULT_MODEL, find_model
from . import DIRECTORY, NEW_DIRECTORY, NON_NEGATIVE


@click.command()
@click.argument("photos", type=DIRECTORY)
@click.option("-o", "--out", required=True, type=NEW_DIRECTORY, help="Directory for the labels.")
@click.option("--model", default=DEFAULT_MODEL, help="A zoo name or a model directory.")
@click.option("--gpu", type=NON_NEGATIVE, help="Run the model on this GPU.  [default: the CPU]")
@click.option(
    "--pool-albedo",
    is_flag=True,
    help="Average the albedo over regions that DINOv2 finds similar. Needs the torch extra.",
)
def label(photos: Path, out: Path, model: str, gpu: int | None, pool_albedo: bool) -> None:
    """Write pseudo-labels of PHOTOS, for `train --photos`. The same command resumes."""
    from ..training.pseudo_labels import label_photos

    device = "cpu" if gpu is None else f"cuda:{gpu}"
    label_count, error_messages = label_photos(photos, out, find_model(model), device, pool_albedo)
    for message in error_messages[:-1]:
        click.echo(f"error: {message}", err=True)
    click.echo(f"{label_count} labelled photos in {out}")
    if error_messages:
        raise IntrinsicError(error_messages[-1])
