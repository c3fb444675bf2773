#!/usr/bin/env python3
"""Time every feature against its baseline, and print one Markdown table.

Usage: benchmarks/run.py [--mit DIR] [--data DIR] [GROUP...]
Needs the dev extra and an idle machine.
"""

import argparse
import tempfile
from pathlib import Path

import bench_data
import bench_editing
import bench_evaluation
import bench_export
import bench_inference
import bench_pictures
import bench_pipeline
import bench_retinex
import bench_sets
import bench_training

GROUPS = {
    "inference": bench_inference.run_benchmarks,
    "pictures": bench_pictures.run_benchmarks,
    "pipeline": bench_pipeline.run_benchmarks,
    "sets": bench_sets.run_benchmarks,
    "page": bench_editing.run_benchmarks,
    "export": bench_export.run_benchmarks,
    "retinex": bench_retinex.run_benchmarks,
    "data": bench_data.run_benchmarks,
    "training": bench_training.run_benchmarks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--mit", type=Path, help="also time a whole evaluation on MIT")
    parser.add_argument("--data", type=Path, help="holds shadows/, relit/ and mit/, to time eval")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}")
    print("| What | Ours | Peak memory | Against | Theirs | Ratio |\n" + "| --- " * 6 + "|")
    for group in arguments.groups or GROUPS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            for row in GROUPS[group](Path(temporary_directory)):
                print(row, flush=True)
    if arguments.mit:
        print(bench_retinex.time_mit_evaluation(arguments.mit))
    if arguments.data:
        print(bench_evaluation.time_post_training_evaluation(arguments.data))


if __name__ == "__main__":
    main()
