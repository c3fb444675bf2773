"""The loss plot and sample images of a run."""

import numpy as np
from matplotlib.figure import Figure

from ..errors import IntrinsicError
from ..images.visualisation import make_image_grid, normalise_exposure
from ..images.write import write_image
from .run_directory import RunDirectory

SAMPLE_COUNT = 6


def plot_losses(run: RunDirectory) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for column, label, style in ((1, "training", "-"), (2, "validation", "o-")):
        points = np.array(
            [(record[0], record[column]) for record in run.history if record[column]]
        ).reshape(-1, 2)
        axes.plot(points[:, 0], points[:, 1], style, label=label, markersize=3)
    axes.set(xlabel="iteration", ylabel="loss", yscale="log")
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    if run.can_update("loss.png"):
        with run.outputs.open_files("loss.png") as (temporary_path,):
            figure.savefig(temporary_path, dpi=110)


def draw_samples(run: RunDirectory) -> None:
    """Write samples.png: rows of input, albedo, shading and the trained layer's ground truth."""
    from ..decomposition.decomposer import Decomposer

    data_sources = (run.config.test or run.config.train).data_sources
    if not data_sources or "image" not in data_sources[0].layer.top:
        return
    try:
        gpu = run.config.options.gpu
        decomposer = Decomposer(run.path, "cpu" if gpu is None else f"cuda:{gpu}")
        rows = []
        for index in range(SAMPLE_COUNT):
            blobs = {
                name: blob.T.swapaxes(0, 1)
                for name, blob in data_sources[0].rows[index].items()
                if blob.ndim == 3
            }
            result = decomposer(
                blobs["image"], depth=blobs.get("depth"), normals=blobs.get("normals")
            )
            ground_truth = (
                normalise_exposure(blobs["shading"])
                if "shading" in blobs
                else blobs.get("albedo", result.albedo * 0)
            )
            rows.append(
                [result.image, result.albedo, normalise_exposure(result.shading), ground_truth]
            )
    except IntrinsicError:  # not a net that decomposes images, or one that only Caffe runs
        return
    if run.can_update("samples.png"):
        with run.outputs.open_files("samples.png") as (temporary_path,):
            write_image(temporary_path, make_image_grid(rows))
