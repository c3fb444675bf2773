"""The options of `train`. Field names are those of the command-line options."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TrainingOptions:
    data: Path | None = None
    engine: str = "caffe"
    gpu: int | None = None
    weights: Path | None = None
    iterations: int | None = None
    bfloat16: bool = False
    crop: int | None = None
    materials: Path | None = None
    skies: Path | None = None
    augmentations: Path | None = None
    photos: Path | None = None
    echo: int = 1
    jobs: int | None = None
    compile: bool = False
    time_limit: int | None = None  # seconds
