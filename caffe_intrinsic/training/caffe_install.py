"""Finds or installs a Python that has pycaffe."""

import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import IntrinsicError

# conda-forge's Caffe declares the wrong dependencies, so it stays out of the solve and these,
# which it really links against, are named instead.
LIBRARIES = [
    *"python=3.8 boost=1.72 gflags=2.2 glog=0.4 hdf5=1.10.6 openblas libprotobuf=3.12".split(),
    *"protobuf lmdb leveldb snappy=1.1 libopencv=4.3 numpy scipy scikit-image six".split(),
    "libgfortran-ng=7",
    "libblas * *openblas",
]
_SHA256 = "aed10a9e4e4f1d1c7e03f064f6e527a11dfcf1db2c2ddbc2928ed901fd3c9f3f"
_CAFFE_PACKAGE = {"caffe ==1.0 py38h651ffd7_210": _SHA256}


def find_caffe_python(libraries: Sequence[str] = LIBRARIES) -> Path:
    """Return CAFFE_PYTHON if set, or else the cached BVLC Caffe 1.0, installed on first use."""
    if configured := os.environ.get("CAFFE_PYTHON"):
        if not (executable := shutil.which(configured)):
            raise IntrinsicError(f"CAFFE_PYTHON is {configured}, which is not a program")
        return Path(executable).absolute()
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise IntrinsicError(
            f"there is no Caffe package for {platform.system()} {platform.machine()}: set "
            "CAFFE_PYTHON to your own build, use the Docker image, or train with --engine torch"
        )
    from ..system import conda

    return conda.ensure_environment("caffe-1.0", libraries, _CAFFE_PACKAGE) / "bin" / "python"


def build_caffe_environment() -> dict[str, str]:
    """Return Caffe's environment variables. The cached Python gets no PYTHON* settings."""
    if os.environ.get("CAFFE_PYTHON"):
        return dict(os.environ)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return inherited | {"PYTHONNOUSERSITE": "1"}
