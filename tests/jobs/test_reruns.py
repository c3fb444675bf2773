"""Decomposing again into a directory that has results."""

import os
from pathlib import Path

import pytest
from helpers import run_cli_expecting_error
from PIL import Image

from caffe_intrinsic.jobs.batch import BatchRun
from caffe_intrinsic.jobs.batch_options import BatchOptions


@pytest.fixture(autouse=True)
def workspace(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("card").mkdir()
    Image.fromarray(photo[:40, :60]).save("card/p.png")
    run_batch(compare=True, highlights=True)


def run_batch(**options):
    BatchRun([Path("card")], BatchOptions(Path("out"), **{"model": "unet-small"} | options)).run()
    return sorted(name for name in os.listdir("out") if not name.startswith("."))


def replace_input():
    Image.open("card/p.png").rotate(180).save("card/p.png")


def test_results_survive_another_image_under_the_same_name():
    before = Path("out/p_albedo.png").read_bytes()
    replace_input()
    assert "another input" in run_cli_expecting_error("decompose", "card", "-o", "out")
    assert Path("out/p_albedo.png").read_bytes() == before


def test_optional_layers_go_with_the_result_that_is_replaced(capsys):
    replace_input()
    assert run_batch(overwrite=True) == ["p_albedo.png", "p_shading.png"]
    assert "Removed p_highlights.png, p_compare.png" in capsys.readouterr().err


def test_another_model_replaces_the_optional_layers_too():
    assert run_batch(model="retinex") == ["p_albedo.png", "p_shading.png"]


def test_optional_layers_stay_while_they_match(capsys):
    assert len(run_batch()) == 4 and len(run_batch(format="npy")) == 6
    assert not capsys.readouterr().err


def test_an_edited_layer_is_kept_and_reported(capsys):
    Path("out/p_highlights.png").write_text("edited")
    replace_input()
    assert run_batch(overwrite=True) == ["p_albedo.png", "p_highlights.png", "p_shading.png"]
    assert "Kept p_highlights.png" in capsys.readouterr().err


def test_another_inputs_result_in_another_format_is_kept_and_reported(capsys):
    replace_input()
    assert len(run_batch(format="npy")) == 6
    assert (
        "Kept p_albedo.png, p_shading.png, p_highlights.png, p_compare.png"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("compose --photo card/p.png --photo out/p_albedo.png -o r.png", "--photo"),
        ("decompose card -o a --out=b", "--out"),
        ("zoo export unet-small -o a --license A --license B", "--license"),
        ("render -o a --count 1 --count 2", "--count"),
    ],
)
def test_a_repeated_option_that_takes_one_value_is_refused(command, option):
    assert f"{option} takes one value" in run_cli_expecting_error(*command.split())
