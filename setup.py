"""Puts prototxt/, solvers/ and the commit inside the built package."""

import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithRecipes(build_py):
    def run(self) -> None:
        super().run()
        for directory in ("prototxt", "solvers"):
            self.copy_tree(
                directory, str(Path(self.build_lib, "caffe_intrinsic/zoo/recipes", directory))
            )
        if Path(".git").exists():  # a training run records it
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            commit = subprocess.run(describe, capture_output=True, check=False).stdout
            Path(self.build_lib, "caffe_intrinsic/COMMIT").write_bytes(commit)


setup(cmdclass={"build_py": BuildWithRecipes})
