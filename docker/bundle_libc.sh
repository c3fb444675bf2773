#!/usr/bin/env bash
# Makes PREFIX/python load its C and C++ libraries from PREFIX. Our wheels need glibc 2.28, and
# the last CUDA Caffe images have 2.27.
set -euo pipefail
prefix=$1
python=$(realpath "$prefix/python/bin/python")
system=(libc.so.6 libdl.so.2 libm.so.6 libmvec.so.1 libpthread.so.0 libresolv.so.2 librt.so.1 libutil.so.1)

mkdir "$prefix/libc"
for name in ld-linux-x86-64.so.2 "${system[@]}"; do
    cp -L "/lib/x86_64-linux-gnu/$name" "$prefix/libc"
done
patchelf --set-interpreter "$prefix/libc/ld-linux-x86-64.so.2" "$python"
# What the program has loaded already, its modules do not search for.
for name in "${system[@]}" libgcc_s.so.1 libstdc++.so.6 libz.so.1; do
    patchelf --add-needed "$name" "$python"
done
patchelf --force-rpath --set-rpath "$prefix/libc:$prefix/python/lib" "$python"
