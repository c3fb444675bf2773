import sys
from pathlib import Path
from typing import Any

import click

from . import FILE, NEW_DIRECTORY, POSITIVE, overwrite_option


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o",
    "--out",
    "output_directory",
    required=True,
    type=NEW_DIRECTORY,
    help="Directory for the results.",
)
@click.option(
    "--model",
    help="A zoo name, model directory or Retinex.  [default: unet-large; for video, unet-small]",
)
@click.option(
    "--mask",
    type=click.Path(exists=True, path_type=Path),
    help="White marks the pixels to decompose. A directory holds a mask for each input.",
)
@click.option("-r", "--recursive", is_flag=True, help="Follow subdirectories, and mirror them.")
@click.option("--consistent", is_flag=True, help="Give views of one scene one albedo.")
@click.option(
    "--only",
    type=click.Choice(["albedo", "shading", "highlights"], False),
    help="Write this layer alone, as OUT/<stem>.<ext>.",
)
@click.option("--keep-location", is_flag=True, help="Copy each photo's GPS position.")
@click.option("--linear", is_flag=True, help="Take the values as linear light, whatever the tags.")
@click.option(
    "--format",
    type=click.Choice(["png", "tiff", "exr", "npy", "psd", "jpg"], False),
    help="For images; jpg needs --only albedo. Videos become MP4.  [default: png]",
)
@click.option("--marks", type=FILE, help="Strokes of one colour lie on one material.")
@click.option("--tileable", is_flag=True, help="Treat opposite edges as neighbours.")
@click.option(
    "--detail",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="How much of the shading's fine detail to leave in the albedo.",
)
@click.option("--highlights", is_flag=True, help="Also write <stem>_highlights.<ext>.")
@click.option("--compare", is_flag=True, help="Also write <stem>_compare, side by side.")
@click.option("--depth", type=FILE, help="For paper-geometry: metres, or 16-bit millimetres.")
@click.option("--normals", type=FILE, help="For paper-geometry: in camera space.")
@click.option("--device", default="cpu", help="Or cuda or cuda:N, with the torch extra.")
@click.option("--pixels", type=POSITIVE, help="Run the model at about this many pixels.")
@click.option("--exact", is_flag=True, help="Compute in float32 alone, as Caffe does. Slower.")
@overwrite_option
def decompose(inputs: tuple[Path, ...], output_directory: Path, **options: Any) -> None:
    """Decompose images and videos into albedo and shading.

    INPUTS are files, directories, or .txt lists with a path on each line. Each gives
    OUT/<stem>_albedo.<ext> and OUT/<stem>_shading.<ext>, or OUT/<stem>.psd.
    """
    from ..jobs.batch import BatchRun
    from ..jobs.batch_options import BatchOptions
    from ..system.memory import retain_freed_memory

    retain_freed_memory()
    run_class = BatchRun
    if options["consistent"]:
        from ..jobs.consistent_batch import ConsistentBatchRun

        run_class = ConsistentBatchRun
    if run_class(inputs, BatchOptions(output_directory, **options)).run():
        sys.exit(1)
