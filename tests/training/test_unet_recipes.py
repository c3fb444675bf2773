"""The U-Nets' generator, and the stages that it writes."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import cv2
import make_unets
import numpy as np
import pytest
from helpers import ROOT, run_cli

from caffe_intrinsic import Decomposer
from caffe_intrinsic.engines.graph import build_graph
from caffe_intrinsic.formats import caffemodel, prototxt
from caffe_intrinsic.zoo.catalogue import find_model


def test_the_committed_prototxts_are_the_generators(tmp_path):
    make_unets.main(tmp_path)
    written = sorted(tmp_path.glob("*/*"))
    assert len(written) == len(list(ROOT.glob("prototxt/[tu]*/*"))) == 9
    for path in written:
        assert path.read_text() == (ROOT / "prototxt" / path.relative_to(tmp_path)).read_text()


@pytest.mark.parametrize("name", make_unets.DESIGNS)
def test_one_number_changes_a_nets_width(name):
    design = make_unets.DESIGNS[name]
    wider = replace(design, width=design.width | {4: 72})
    text = make_unets.build_prototxt(name, wider, None)
    blobs = build_graph(
        prototxt.parse_message(text, "NetParameter", name), {"image": (1, 3, 51, 70)}
    ).blobs
    assert blobs["merge4"].shape[1] == 72 and blobs["shading"].shape == (1, 3, 51, 70)


@pytest.mark.parametrize("stage", ["unet-large-last", "unet-small-last"])
def test_both_engines_fine_tune_alike(caffe, renders, stage, tmp_path):
    run_cli("make-hdf5", renders, "-o", tmp_path / "data", "--augment", "--crop", 67)
    start = ["--weights", find_model(stage.rpartition("-")[0]).weights, "--iterations", 2]
    losses = []
    for engine in ("caffe", "torch"):
        run = tmp_path / engine
        run_cli("train", stage, "-o", run, "--data", tmp_path / "data", "--engine", engine, *start)
        losses.append(float((run / "history.csv").read_text().split()[-1].split(",")[1]))
    assert np.isfinite(losses).all() and losses[0] == pytest.approx(losses[1], rel=2e-3)


def test_the_retraining_script_runs_every_stage_and_resumes(photo, tmp_path, monkeypatch):
    # A solver finds its net in the working directory first: there, batches have one pair.
    one_pair = replace(make_unets.TRAININGS["train_val"], batch_size=2)
    monkeypatch.setitem(make_unets.TRAININGS, "train_val", one_pair)
    make_unets.main(tmp_path / "prototxt")
    (tmp_path / "photos").mkdir()
    for index in range(2):
        cv2.imwrite(tmp_path / f"photos/{index}.png", photo[:, 50 * index :][:, :100])
    work = tmp_path / "my work"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "WORK": str(work), "COUNT": "4"}
    command = [ROOT / "tools/train_unet.sh", "large", "--photos", "photos", "--iterations", "1"]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)

    teacher, large = (
        caffemodel.read_weights(work / name / "weights.caffemodel")
        for name in ("teacher", "unet-large")
    )
    assert "dinov2" in teacher and "dinov2" not in large
    assert not teacher["dinov2"][1].any()  # on a CPU, the adapters stay at zero
    assert 0 < np.abs(large["down32"][0] - teacher["down32"][0]).max() < 2e-3
    for name in ("unet-large", "unet-small"):
        assert json.loads((work / name / "run.json").read_text())["data"].endswith("1 photos")
        assert np.isfinite(Decomposer(work / name)(photo).shading).all()
    times = {file: file.stat().st_mtime_ns for file in work.glob("*/weights.caffemodel")}
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    assert len(times) == 3 and times == {file: file.stat().st_mtime_ns for file in times}

    command = [command[0], "small", *command[2:], "--teacher", work / "unet-small"]
    second_work = tmp_path / "second"
    second_work.mkdir()
    (work / "renders").rename(second_work / "renders")
    subprocess.run(command, env=environment | {"WORK": str(second_work)}, cwd=tmp_path, check=True)
    assert json.loads((second_work / "labels/labels.json").read_text())["model"] == "unet-small"
    assert [file.parent.name for file in second_work.glob("*/weights.caffemodel")] == ["unet-small"]
