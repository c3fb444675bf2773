#!/usr/bin/env python3
"""The paper's open question: how do depth and filter size affect the shading error?

Trains plain networks of 16 channels with the paper's solver, shortened, and prints their
validation RMSE. Usage: tools/depth_study.py HDF5_DIR OUT_DIR
"""

import sys
from itertools import product
from pathlib import Path

from caffe_intrinsic.formats import prototxt
from caffe_intrinsic.formats.schema import Message, new_message
from caffe_intrinsic.system.files import write_atomic
from caffe_intrinsic.training.options import TrainingOptions
from caffe_intrinsic.training.run import train
from caffe_intrinsic.zoo.catalogue import find_model

DEPTHS = (2, 4, 8)
KERNEL_SIZES = (3, 5, 9)
CHANNEL_COUNT = 16
ITERATION_COUNT = 1500


def build_variant(paper: Message, depth: int, size: int) -> Message:
    """The paper's net with its hidden layers replaced by `depth` equal ones."""
    names = [layer.name for layer in paper.layer]
    first, read_out = names.index("conv1"), names.index("read_out")
    net, bottom = new_message("NetParameter", layer=paper.layer[:first]), "image"
    for top in (f"hidden{k}" for k in range(depth)):
        options = {"num_output": CHANNEL_COUNT, "kernel_size": [size], "pad": [size // 2]}
        options |= {"weight_filler": {"type": "msra"}}
        net.layer.add(
            name=top, type="Convolution", bottom=[bottom], top=[top], convolution_param=options
        )
        net.layer.add(name=f"{top}/relu", type="ReLU", bottom=[top], top=[top])
        bottom = top
    net.layer.extend(paper.layer[read_out:])
    net.layer[first + 2 * depth].bottom[0] = bottom
    return net


def main(data: Path, output_directory: Path) -> None:
    paper = find_model("paper-shading")
    options = TrainingOptions(data, "torch", iterations=ITERATION_COUNT, bfloat16=True)
    print("| Layers | Filter | Receptive field | Shading RMSE |\n| --- | --- | --- | --- |")
    for depth, size in product(DEPTHS, KERNEL_SIZES):
        directory = output_directory / f"{depth}-layers-{size}x{size}"
        net = build_variant(prototxt.read_net(paper.train_val), depth, size)
        write_atomic(directory / "train_val.prototxt", prototxt.format_message(net))
        write_atomic(
            directory / "solver.prototxt", prototxt.localise_solver(paper.solver.read_text())
        )
        loss = train(directory / "solver.prototxt", directory / "run", options).history[-1][2]
        print(
            f"| {depth} | {size}×{size} | {depth * (size - 1) + 1} | {loss**0.5:.4f} |", flush=True
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
