#!/usr/bin/env python3
"""Print the WHDR of models on the model-labelled judgements in benchmarks/judgements/."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from caffe_intrinsic import Decomposer
from caffe_intrinsic.datasets.benchmarks.iiw import Judgement, read_judged_photo
from caffe_intrinsic.errors import IntrinsicError
from caffe_intrinsic.evaluation.baselines import BASELINES
from caffe_intrinsic.evaluation.metrics import compute_whdr, sample_point_pairs
from caffe_intrinsic.images.read import LinearImage

JUDGEMENTS_DIRECTORY = Path(__file__).parent / "judgements"
COLUMNS = ("WHDR", "WHDR, darker", "WHDR, equal", "Darker contrast")


def score_albedo(albedo: np.ndarray, judgements: list[Judgement]) -> list[float]:
    """Compute `COLUMNS` for one photo. Point 1 is the darker one in every unequal pair."""
    darker_pairs = [judgement for judgement in judgements if judgement.darker == "1"]
    equal_pairs = [judgement for judgement in judgements if judgement.darker == "E"]
    scores = [compute_whdr(albedo, subset) for subset in (judgements, darker_pairs, equal_pairs)]
    if not darker_pairs:
        return [*scores, np.nan]
    darker, lighter = sample_point_pairs(albedo, darker_pairs)
    return [*scores, float(np.median(np.log2(lighter / darker)))]


def compute_scores(photo_directory: Path, models: list[str]) -> dict[str, np.ndarray]:
    """Compute `COLUMNS` for each of `models` and each trivial guess, averaged over photos."""
    decomposers = {model: Decomposer(model) for model in models}
    scores = defaultdict(list)
    for path in sorted(JUDGEMENTS_DIRECTORY.glob("*.json")):
        photo = read_judged_photo(photo_directory / f"{path.stem}.jpg", path)
        results = {name: run(LinearImage(photo.image)) for name, run in decomposers.items()}
        results |= {name: guess(photo.image) for name, guess in BASELINES.items()}
        for method, result in results.items():
            scores[method].append(score_albedo(result.albedo, photo.judgements))
    return {method: np.nanmean(rows, axis=0) for method, rows in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directory", type=Path, help="contains <stem>.jpg for each JSON file")
    parser.add_argument("models", nargs="+", metavar="model", help="a model name or directory")
    arguments = parser.parse_args()
    try:
        scores = compute_scores(arguments.photo_directory, arguments.models)
    except (IntrinsicError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"| Method | {' | '.join(COLUMNS)} |")
    print("| --- " * (1 + len(COLUMNS)) + "|")
    for method, values in scores.items():
        print(f"| {method} | {' | '.join(f'{value:z.3f}' for value in values)} |")


if __name__ == "__main__":
    main()
