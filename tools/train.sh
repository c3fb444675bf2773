#!/usr/bin/env bash
# Trains a solver through pycaffe. Takes the arguments of `caffe-intrinsic train`:
#   tools/train.sh solvers/paper-shading.prototxt -o work/run --data work/hdf5 [--gpu 0]
set -euo pipefail
source "$(dirname "$0")/environment.sh"
use_installed_or -e '.[caffe]'
exec caffe-intrinsic train "$@"
