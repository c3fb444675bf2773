#!/usr/bin/env python3
"""Rewrite docker/pins/ with the newest versions that fit. Then run docker/check.sh.

Needs Debian 12 on x86-64, as the images have, uv, and this package with its `caffe` extra.
"""

import asyncio
import subprocess
from pathlib import Path

import rattler

from caffe_intrinsic.system.conda import CHANNELS
from caffe_intrinsic.training.caffe_install import LIBRARIES

PINS = Path(__file__).parent / "pins"
PYTHON_VERSION = (PINS.parents[1] / ".python-version").read_text().strip()
CONDA = {
    "caffe": LIBRARIES,
    "python": [f"python={PYTHON_VERSION}", "python-gil", "pip", "libllvm19"],
}


def main() -> None:
    PINS.mkdir(exist_ok=True)
    system = rattler.VirtualPackage.detect()
    for name, specs in CONDA.items():
        records = asyncio.run(rattler.solve(CHANNELS, specs, virtual_packages=system))
        lines = sorted(f"{one.name.normalized} =={one.version} {one.build}\n" for one in records)
        (PINS / f"conda-{name}.txt").write_text("".join(lines))
    command = f"uv pip compile pyproject.toml - --python-version {PYTHON_VERSION}"
    extras = ["--extra=raw", "--extra=render", "--extra=torch"]
    pins = subprocess.check_output(
        [*command.split(), *extras, "--quiet", "--no-annotate", "--no-header"],
        input="setuptools",
        cwd=PINS.parents[1],
        text=True,
    )
    (PINS / "pip.txt").write_text(pins)


if __name__ == "__main__":
    main()
