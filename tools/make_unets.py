#!/usr/bin/env python3
"""Write the U-Nets' prototxts. To change a network, change it here and run this again.

Usage: tools/make_unets.py [DIRECTORY]    (default: the checkout's prototxt/)
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from unet_parts.blocks import Design, add_network, add_plain_encoder, add_resnet_encoder
from unet_parts.losses import Losses
from unet_parts.net import Net


@dataclass(frozen=True)
class Training:
    description: str
    batch_size: int
    crop_size: int
    frozen_statistics: bool


SMALL = Design(
    "A small U-Net, for real time,",
    (240, 320),
    add_plain_encoder,
    width={32: 96, 16: 96, 8: 48, 4: 32, 2: 16},
    convolutions={16: 0, 8: 1, 4: 1, 2: 1},
    blocks={32: (3, 3), 16: (4, 2), 8: (2, 3)},
    learned_tint=False,
)
LARGE = Design(
    "A U-Net on a ResNet-18 encoder",
    (336, 448),
    add_resnet_encoder,
    width={32: 160, 16: 128, 8: 80, 4: 48, 2: 32},
    convolutions={16: 1, 8: 1, 4: 2, 2: 1},
    blocks={32: (6, 3), 16: (6, 3), 8: (3, 2)},
)
TEACHER = replace(LARGE, description="unet-large with DINOv2 features, a teacher", has_prior=True)
DESIGNS = {"unet-large": LARGE, "unet-small": SMALL, "teacher": TEACHER}
# The bundled unet-large has fewer blocks than the recipe trains, and unet-small as a second pass.
BUNDLED_LARGE = replace(LARGE, blocks={32: (3, 3), 16: (2, 3), 8: (1, 2)}, second_pass=SMALL)
TRAININGS = {
    "train_val": Training("The net of the full recipe.", 32, 256, frozen_statistics=False),
    "last": Training("Fine-tuning, in batches too small for new statistics.", 4, 224, True),
}


def build_prototxt(name: str, design: Design, training: Training | None) -> str:
    """Return the text of a training net, or of the deploy net if `training` is None."""
    net = Net(frozen_statistics=not training or training.frozen_statistics)
    if training:
        net.add_comment(f"""{training.description}
            Loss weights are for each element of a batch of crops of {training.crop_size} pixels.
            `train --data DIR` looks for the two lists in DIR, or else for renders.""")
        tops = ["image", "shading", "highlights", "mask"]
        for phase, rows in (("TRAIN", "train"), ("TEST", "val")):
            settings = f'source: "work/hdf5/{rows}.txt" batch_size: {training.batch_size}'
            net.add_layer("HDF5Data", "data", [], settings, tops, f"include {{ phase: {phase} }} ")
        shading, highlights = add_network(net, design, "predicted_")
        net.add_layer("Silence", "unused", ["predicted_shading", "predicted_highlights"], tops=[])
        losses = Losses(net, training.batch_size, training.crop_size)
        losses.add_shading_loss(
            net.add_layer("Log", "mean_s", [shading]) if design.second_pass else "s1"
        )
        losses.add_albedo_loss()
        losses.add_pairs_loss()
        losses.add_contrast_loss()
        losses.add_highlights_loss(highlights)
    else:
        net.add_comment(
            "Linear RGB. Any size works; `decompose` scales larger images down to this one."
        )
        shape = "shape {{ dim: 1 dim: 3 dim: {} dim: {} }}".format(*design.size)
        net.add_layer("Input", "input", [], shape, ["image"])
        add_network(net, design)
    head = f"# {design.description} that predicts coloured shading. Albedo is image / shading.\n"
    return "\n".join([f'{head}# Written by tools/make_unets.py.\nname: "{name}"', *net.lines, ""])


def main(directory: Path) -> None:
    for name, design in DESIGNS.items():
        (directory / name).mkdir(parents=True, exist_ok=True)
        for stem, training in {"deploy": None, **TRAININGS}.items():
            is_bundled = design is LARGE and stem != "train_val"
            text = build_prototxt(name, BUNDLED_LARGE if is_bundled else design, training)
            (directory / name / f"{stem}.prototxt").write_text(text)


if __name__ == "__main__":
    if len(sys.argv) > 2 or sys.argv[-1].startswith("-"):
        sys.exit(__doc__)
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "prototxt")
