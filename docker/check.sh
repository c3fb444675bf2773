#!/usr/bin/env bash
# Builds and runs the images with no Docker engine and no registry. Needs root, debootstrap,
# buildah and about 50 GB of disk.
#
# Usage: docker/check.sh MIT_DIRECTORY [TARGET...]    (default: cpu caffe-gpu torch)
# DEBIAN_MIRROR picks a mirror. The host's CA certificates are trusted during the build.
set -euo pipefail
mit=$(realpath "${1:?name the MIT directory}")
targets=("${@:2}")
if [ $# = 1 ]; then targets=(cpu caffe-gpu torch); fi
cd "$(dirname "$0")/.."
scratch=$(mktemp -d /var/tmp/caffe-intrinsic-XXXXXX)
chmod 755 "$scratch"
trap 'rm -rf --one-file-system "$scratch"' EXIT
export BUILDAH_ISOLATION=chroot
b() { buildah --root "$scratch/storage" --runroot "$scratch/run" --storage-driver vfs "$@"; }

debootstrap --variant=minbase bookworm "$scratch/debian" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
certificates=/usr/local/share/ca-certificates
mkdir -p "$scratch/debian$certificates"
cp -r $certificates/. "$scratch/debian$certificates"
base=$(b from scratch)
b add --quiet "$base" "$scratch/debian" /
b config --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt --env SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
b commit --quiet --rm "$base" base

# Builds a target, and makes its container, with an empty /work, the one that `run` uses.
start() {
    b build -f docker/Dockerfile --build-arg BASE=localhost/base --target "$1" -t "$@" .
    container=$(b from "localhost/$1")
    work=$(mktemp -d -p "$scratch")
    chown 1234:1234 "$work"
}
# buildah run does not apply the entry point, so read it from the image.
run() {
    local entry
    entry=$(b inspect --format '{{index .OCIv1.Config.Entrypoint 0}}' "$container")
    b run -v "$mit:/data:ro" -v "$work:/work" "$container" -- "$entry" "$@"
}
python() { b run "$container" -- /opt/intrinsic/python/bin/python "$@"; }

for target in "${targets[@]}"; do
    if [ "$target" = caffe-gpu ]; then
        # A stand-in for NVIDIA's image: another Python that has pycaffe, and nothing of ours.
        if [ -z "${container-}" ]; then start cpu; fi
        b run "$container" -- rm -r /opt/intrinsic
        b config --env CAFFE_PYTHON- "$container"
        b commit --quiet --squash --rm "$container" stand-in
        start caffe-gpu \
            --build-arg CAFFE_BASE=localhost/stand-in --build-arg CAFFE_PYTHON=/opt/caffe/caffe-1.0/bin/python
    else
        start "$target"
    fi

    run
    run render -o renders --count 8 --size 64x48
    run make-hdf5 renders -o hdf5 --crop 32
    run train paper-shading -o caffe-run --data hdf5 --iterations 20
    run reproduce --help
    test -s "$work/report/report.html"
    test -s "$work/caffe-run/weights.caffemodel"
    if [ "$target" = torch ]; then
        python -c 'import torch; assert torch.version.cuda, "PyTorch is not a CUDA build"'
        run train paper-shading -o torch-run --data hdf5 --iterations 20 --engine torch
        test -s "$work/torch-run/weights.caffemodel"
    fi
    test -z "$(find "$work" ! -user 1234)"

    # The stand-in is as new as our base, so check that an older one would not matter.
    python -c '
import onnxruntime, caffe_intrinsic.training.run
foreign = {line.split()[-1] for line in open("/proc/self/maps") if ".so" in line and "/opt/intrinsic" not in line}
assert not foreign, foreign'
    python -c '
import importlib.metadata, re
def plain(text): return re.sub(r"[-_.]+", ".", text).lower()
pinned = set(map(plain, open("/opt/intrinsic/pins/pip.txt").read().split()))
by_pip = [one for one in importlib.metadata.distributions() if (one.read_text("INSTALLER") or "").strip() == "pip"]
loose = {plain(f"{one.name}=={one.version}") for one in by_pip if one.name != "caffe-intrinsic"} - pinned
assert not loose, f"run docker/pin.py for {loose}"'
    echo "$target ran on its pinned versions, and every file belongs to the caller."
done
