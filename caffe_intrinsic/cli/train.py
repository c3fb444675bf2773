import atexit
import gc
from pathlib import Path
from typing import Any

import click

from ..zoo.catalogue import get_bundled_solver
from . import DIRECTORY, FILE, NEW_DIRECTORY, NON_NEGATIVE, POSITIVE, overwrite_option


@click.command()
@click.argument("solver", type=click.Path(path_type=Path))
@click.option("-o", "--out", required=True, type=NEW_DIRECTORY, help="Becomes a model directory.")
@click.option(
    "--data", type=DIRECTORY, help="What make-hdf5 wrote; for torch, also a renders directory."
)
@click.option("--engine", default="caffe", type=click.Choice(["caffe", "torch"]))
@click.option("--gpu", type=NON_NEGATIVE, help="Train on this GPU.  [default: the CPU]")
@click.option("--weights", type=FILE, help="A caffemodel to start from.")
@click.option("--iterations", type=POSITIVE, help="Replaces the solver's max_iter.")
@click.option("--bfloat16", is_flag=True, help="Convolve in bfloat16 (torch).")
@click.option(
    "--crop", type=POSITIVE, help="Side of crops from a renders directory.  [default: 160]"
)
@click.option("--materials", type=DIRECTORY, help="Tiling base-colour maps, for those crops.")
@click.option("--skies", type=DIRECTORY, help="Environment maps, for those crops.")
@click.option("--augmentations", type=FILE, help="A TOML table that replaces the crops' settings.")
@click.option("--photos", type=DIRECTORY, help="What `label` wrote, to mix into those crops.")
@click.option("--echo", default=1, type=POSITIVE, help="Mean number of steps that see each crop.")
@click.option("--jobs", type=POSITIVE, help="Most loader processes, with --gpu.  [default: 16]")
@click.option("--compile", is_flag=True, help="Fuse kernels with torch.compile (torch).")
@click.option(
    "--time-limit",
    type=POSITIVE,
    metavar="SECONDS",
    help="Lower max_iter as far as is needed to finish in this time.",
)
@overwrite_option
def train(solver: Path, out: Path, overwrite: bool, **options: Any) -> None:
    """Train a network. Ctrl-C takes a snapshot, and the same command resumes.

    SOLVER is a solver prototxt, or the name of a bundled model.
    """
    from ..training import run
    from ..training.options import TrainingOptions

    atexit.unregister(gc.freeze)  # Triton reports uncollected objects as leaks
    bundled = get_bundled_solver(solver.name.removesuffix(".prototxt"))
    if not solver.is_file() and solver.parent in (Path(), Path("solvers")) and bundled.exists():
        solver = bundled
    directory = run.train(solver, out, TrainingOptions(**options), overwrite)
    if directory.is_main_process:
        usable = (out / "deploy.prototxt").exists()
        advice = f"use it with --model {out}" if usable else "add a deploy.prototxt there to use it"
        click.echo(f"Trained {directory.weights}; {advice}")
