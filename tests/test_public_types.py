"""A type checker accepts correct calls of the public API, and rejects misspelt ones."""

import inspect
import re
import subprocess
import sys

from helpers import ROOT

from caffe_intrinsic import Decomposer, decompose
from caffe_intrinsic.decomposition.decomposer import DecomposeOptions

# Only the modules that declare the calls are analysed, which keeps this test quick.
CONFIGURATION = f"""
[mypy]
mypy_path = {ROOT}
no_site_packages = true
ignore_missing_imports = true
follow_imports = skip
[mypy-caffe_intrinsic,caffe_intrinsic.decomposition.*]
follow_imports = silent
"""
PROGRAM = """
from caffe_intrinsic import Decomposer, Decomposition, VideoDecomposer, decompose
from caffe_intrinsic import decompse  # attr-defined

results: list[Decomposition] = list(Decomposer().map(["a.jpg"], tileable=True, srgb=True))
Decomposer().map(["a.jpg"], tilable=True)  # call-arg
Decomposer().map(["a.jpg"], detail="high")  # arg-type
decompose("a.jpg", rgb=True)  # call-arg
decompose("a.jpg").albdo  # attr-defined
VideoDecomposer()("a.jpg", detail=1)  # call-arg
"""


def test_mypy_reports_exactly_the_wrong_lines(tmp_path):
    (tmp_path / "mypy.ini").write_text(CONFIGURATION)
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    actual = re.findall(r"^program.py:(\d+): error: .*\[([a-z-]+)\]$", output, re.MULTILINE)
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert actual == [(str(k), line.split("# ")[1]) for k, line in lines if "#" in line], output


def test_map_and_decompose_take_every_option_of_a_call():
    options = set(inspect.signature(Decomposer.__call__).parameters) - {"self", "image"}
    assert DecomposeOptions.__optional_keys__ == options
    assert set(inspect.signature(decompose).parameters) == options | {"image", "model"}
