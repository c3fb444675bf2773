"""Commands, edits and foreign files, one after another: no byte of the user's is lost."""

import errno
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, ROOT, _call_main, run_cli, run_cli_expecting_error
from PIL import Image
from video_helpers import write_blank_video

from caffe_intrinsic.system.output_manifest import MANIFEST_NAME, lock_directory
from caffe_intrinsic.training import run

MODEL_OPTIONS = ["--model", "model"]
RENDER_COMMAND = "render -o renders --count 4 --size 16x12 --seed 5"


def write_random_image(path, seed):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (12, 16, 3), "u1")).save(path)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """A tiny model, recipe, renders and shards, and two photos of one name."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/format-1", tmp_path / "desk"))
    write_random_image("a/wood.png", 1)
    write_random_image("b/wood.png", 2)


def snapshot_files(directory="."):
    found = (
        path for path in Path(directory).rglob("*") if path.is_file() and path.name != MANIFEST_NAME
    )
    return {path: path.read_bytes() for path in found}


def expect_error_without_changes(*command):
    before = snapshot_files()
    message = run_cli_expecting_error(*command)
    assert snapshot_files() == before
    return message


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("decompose a/wood.png -o a --model model", "a/wood_albedo.png"),
        ("decompose a/wood.png -o a --model model --format npy", "a/wood_shading.npy"),
        ("decompose a/wood.png -o a --model model --format psd", "a/wood.psd"),
        ("compose --photo a/wood.png --model model -o b/wood.png", "b/wood.png"),
        ("eval renders --model model -o a", "a/results.csv"),
        ("eval renders --model model -o a", "a/results.json"),
        ("eval renders --model model -o a", "a/report.html"),
        ("make-hdf5 renders -o a", "a/train.txt"),
        ("make-hdf5 renders -o a", "a/shards.json"),
        ("zoo onnx model -o a/net.onnx", "a/net.onnx"),
    ],
)
def test_a_file_of_the_users_goes_only_with_overwrite(command, name):
    Path(name).write_text("mine")
    assert Path(name).name in expect_error_without_changes(*command.split())
    run_cli(*command.split(), "--overwrite")
    assert Path(name).read_bytes() != b"mine"
    run_cli(*command.split())


def test_results_of_another_photo_and_painted_ones_survive_while_the_batch_continues():
    run_cli("decompose", "a", "-o", "out", *MODEL_OPTIONS)
    assert "another input" in expect_error_without_changes(
        "decompose", "b/wood.png", "-o", "out", *MODEL_OPTIONS
    )
    write_random_image("out/wood_albedo.png", 3)
    write_random_image("a/zinc.png", 4)
    before = snapshot_files("out")
    assert "has been changed" in run_cli_expecting_error(
        "decompose", "a", "-o", "out", *MODEL_OPTIONS
    )
    assert before.items() < snapshot_files("out").items() and Path("out/zinc_shading.png").exists()


def test_compose_preserves_the_photo_and_its_layers():
    run_cli("decompose", "a/wood.png", "-o", "out", *MODEL_OPTIONS)
    command = "compose --albedo out/wood_albedo.png --shading out/wood_shading.png -o".split()
    expect_error_without_changes(*command, "a/wood.png")
    assert "input" in expect_error_without_changes(*command, "out/wood_albedo.png", "--overwrite")


def test_render_preserves_an_edited_contact_sheet():
    run_cli(*RENDER_COMMAND.split())
    write_random_image("renders/contact-sheet.png", 3)
    assert "has been changed" in expect_error_without_changes(*RENDER_COMMAND.split())


def test_a_second_writer_is_refused():
    with lock_directory(Path("renders"), "0-of-1"), lock_directory(Path("shards")):
        assert "another command" in expect_error_without_changes(*RENDER_COMMAND.split())
        assert "another command" in expect_error_without_changes(
            "make-hdf5", "renders", "-o", "shards"
        )


def test_a_killed_command_leaves_temporary_files_only_until_the_next():
    command = ["decompose", "clip.mp4", "-o", "out", *MODEL_OPTIONS]
    write_blank_video("clip.mp4", 2000)
    with subprocess.Popen([*COMMAND, *command]) as process:
        while process.poll() is None and len(list(Path("out").glob(".partial-*"))) < 2:
            time.sleep(0.01)
        process.kill()
    assert list(Path("out").glob(".partial-*"))
    write_blank_video("clip.mp4", 2)
    run_cli(*command)
    assert sorted(os.listdir("out")) == [MANIFEST_NAME, "clip_albedo.mp4", "clip_shading.mp4"]


def test_a_full_disk_gives_one_line_and_leaves_earlier_results(monkeypatch):
    def full(file, _):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_random_image("a/zinc.png", 3)
    command = ["decompose", "a", "-o", "out", "--format", "npy", *MODEL_OPTIONS]
    run_cli(*command)
    monkeypatch.setattr(np, "save", full)
    assert "wood_albedo.npy: No space left" in expect_error_without_changes(*command)


FILE_NAMES = """wood_albedo.png wood_shading.png wood_albedo.npy wood_compare.png result.png result.onnx
    results.csv report.html train.txt val.txt shards.json history.csv run.json loss.png
    weights.caffemodel solver.prototxt deploy.prototxt""".split()


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_loses_a_byte_of_the_users(seed, monkeypatch):
    monkeypatch.setattr(run, "plot_losses", lambda _: None)  # most of a tiny run's time
    rng, outs = random.Random(seed), [Path("one"), Path("two")]
    mine, made_from, outcomes = snapshot_files(), {}, set()

    for step in range(80):
        out, photo = rng.choice(outs), rng.choice(["a/wood.png", "b/wood.png"])
        out.mkdir(exist_ok=True)
        before, action = snapshot_files(), rng.random()
        if action < 0.15:  # an edit, or a foreign file
            path = rng.choice(
                [*sorted(snapshot_files(out)), *(out / name for name in rng.sample(FILE_NAMES, 3))]
            )
            mine[path] = before.get(path, b"")[:-1] + b"~%d" % step
            path.write_bytes(mine[path])
        elif action < 0.2:  # an editor saves the photo anew
            write_random_image("new.png", step + 10)
            mine[Path(photo)] = Path("new.png").replace(photo).read_bytes()
        elif action < 0.25:
            os.chdir(Path.cwd().rename(Path.cwd().with_name(f"moved {step}")))
        elif action < 0.3:
            shutil.rmtree(out)
            mine, made_from = (
                {path: kept for path, kept in known.items() if out not in path.parents}
                for known in (mine, made_from)
            )
        else:
            suffix = rng.choice(["png", "npy"])
            named = out / rng.choice(["result.png", "wood_albedo.png"])
            command = rng.choice(
                [
                    *[f"decompose {photo} -o {out} --model model --format {suffix}"] * 3,
                    f"compose --photo {photo} --model model -o {named}",
                    f"eval renders --model model -o {out}",
                    f"make-hdf5 renders -o {out} --crop {rng.choice([4, 5])}",
                    f"train recipe/solver.prototxt -o {out} --data shards --engine torch --iterations {step}",
                    f"zoo onnx model -o {out}/result.onnx",
                ]
            ).split()
            layers = [out / f"wood_{layer}.{suffix}" for layer in ("albedo", "shading")]
            content = Path(photo).read_bytes()
            free = all(p not in mine and made_from.get(p, content) == content for p in layers)
            status, _, said = _call_main(command)
            after = snapshot_files()
            outcomes.add(bool(status))
            assert not status or said.count("error: ") == 1, said
            assert mine.items() <= after.items(), command
            assert not list(out.rglob(".partial-*"))
            if command[0] == "decompose":
                assert bool(status) != free, (command, said)
                assert free or after == before
                made_from |= dict.fromkeys(layers * free, content)
            elif command[0] == "compose" and after.get(named) != before.get(named):
                made_from[named] = "compose"
    assert outcomes == {False, True}
