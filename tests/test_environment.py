"""The scripts find the interpreter that .python-version names, whatever `python3` is."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT

VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.fixture
def programs(tmp_path):
    """A directory for the PATH, whose `python3` has another version."""
    for name in ("dirname", "cat", "cksum", "cut"):
        (tmp_path / name).symlink_to(shutil.which(name))
    (tmp_path / "python3").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "python3").chmod(0o755)
    return tmp_path


def find_python(programs, **variables):
    command = [shutil.which("bash"), "-euc", "source tools/environment.sh; find_python"]
    environment = {"PATH": str(programs), **variables}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", [f"python{VERSION}", "python"])
def test_the_required_version_is_found_under_either_name(programs, name):
    (programs / name).symlink_to(os.path.realpath(sys.executable))
    assert find_python(programs).stdout.strip() == str(programs / name)


def test_a_missing_interpreter_gets_one_line_of_advice(programs):
    process = find_python(programs)
    assert process.returncode == 1 and process.stderr.count("\n") == 1
    assert f"uv python install {VERSION}" in process.stderr
    assert f"is not Python {VERSION}" in find_python(programs, PYTHON="python3").stderr


def test_every_file_names_the_same_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={VERSION}"
    assert f"python{VERSION} -m venv" in (ROOT / "README.md").read_text()
    assert f"\npython =={VERSION}." in (ROOT / "docker/pins/conda-python.txt").read_text()


def test_the_syntax_suits_the_python_of_cuda_images():
    for path in (*ROOT.glob("caffe_intrinsic/**/*.py"), *ROOT.glob("tools/**/*.py")):
        assert ast.parse(path.read_text(), str(path), feature_version=(3, 12))
