"""Solver steps in the PyTorch engine beside real Caffe."""

from collections.abc import Iterator
from pathlib import Path

import torch
from timing import CLI, Timing, format_row, time_call, time_process

from caffe_intrinsic.training.config import load_training_config
from caffe_intrinsic.training.options import TrainingOptions
from caffe_intrinsic.training.run import open_engine
from caffe_intrinsic.training.run_directory import RunDirectory
from caffe_intrinsic.zoo.catalogue import get_bundled_solver

# Where a processor lacks bfloat16, PyTorch imitates it very slowly.
PRECISIONS = ["float32", *["bfloat16"] * torch.cpu._is_avx512_bf16_supported()]
TRAINING_SETTINGS = {
    "paper-shading": (["--crop", 64], 40),
    "unet-small": (["--augment"], 4),
    "unet-large": (["--augment"], 3),
}


def time_step_per_image(
    name: str, options: TrainingOptions, output_directory: Path, steps: int
) -> Timing:
    config = load_training_config(get_bundled_solver(name), options)
    with open_engine(RunDirectory(output_directory, config)) as engine:
        return time_call(engine.step, steps).divide_by(config.train.data_sources[0].batch)


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    time_process(*CLI, "render", "-o", temporary_directory / "renders", "--count", 8)
    for name, (conversion, steps) in TRAINING_SETTINGS.items():
        data, output_directory = temporary_directory / name, temporary_directory / "run"
        time_process(
            *CLI,
            "make-hdf5",
            temporary_directory / "renders",
            "-o",
            data,
            "--per-sample",
            16,
            *conversion,
        )
        caffe = time_step_per_image(name, TrainingOptions(data), output_directory, steps)
        for precision in PRECISIONS:
            timing = time_step_per_image(
                name,
                TrainingOptions(data, "torch", bfloat16=precision == "bfloat16"),
                output_directory,
                3 * steps,
            )
            label = f"Train `{name}`, {precision}, each crop ({1 / timing.seconds:.0f} a second)"
            yield format_row(label, timing, f"Caffe ({1 / caffe.seconds:.1f} a second)", caffe)
