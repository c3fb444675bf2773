#!/usr/bin/env bash
# No arguments: evaluate the bundled models. `reproduce ...`: rerun the paper.
# Anything else goes to caffe-intrinsic.
set -euo pipefail

# A container starts as root only to become the owner of /work, so that results in a mounted
# directory belong to the caller. With nothing mounted, that is the user nobody.
owner=$(stat -c %u:%g /work)
if [ "$(id -u)" = 0 ] && [ "${owner%:*}" != 0 ]; then
    exec chroot --userspec="$owner" --groups="${owner#*:}" --skip-chdir / "$0" "$@"
fi

HOME=$(mktemp -d)
export HOME CAFFE_INTRINSIC_CACHE=/work/.cache PATH=/opt/intrinsic/python/bin:$PATH
export DRJIT_LIBLLVM_PATH=/opt/intrinsic/python/lib/libLLVM.so.19.1

if [ $# -eq 0 ]; then
    exec caffe-intrinsic eval /data --download -o /work/report
elif [ "$1" = reproduce ]; then
    shift
    if [ -d /data ]; then set -- --mit /data "$@"; fi
    exec /opt/intrinsic/tools/reproduce.sh "$@"
fi
exec caffe-intrinsic "$@"
