#!/usr/bin/env bash
# Installs the package into .venv and splits a photo into out/.
# Usage: tools/demo.sh [PHOTO...]    (default: a photo that comes with scikit-image)
set -euo pipefail
source "$(dirname "$0")/environment.sh"
use_environment -e . scikit-image

if [ $# -eq 0 ]; then
    set -- "$(python -c 'import skimage.data; print(skimage.data.__path__[0])')/coffee.png"
fi
caffe-intrinsic decompose -o out --compare "$@"
ls out/*_{albedo,shading,compare}.* 2>/dev/null || true
