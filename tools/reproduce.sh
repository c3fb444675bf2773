#!/usr/bin/env bash
# Reruns the paper: renders, converts, trains its three networks and evaluates them.
# What is done is skipped, and what was interrupted resumes.
#
# Usage: tools/reproduce.sh [--quick] [--work DIR] [--mit DIR] [TRAIN OPTION...]
#   --quick  a few minutes on 120 renders, to try the road
#   --work   where everything goes (default: work, or work/quick)
#   --mit    MIT Intrinsic Images; without it only held-out renders are scored
#   Other options, such as --engine torch or --gpu 0, go to `caffe-intrinsic train`.
set -euo pipefail
here=$(dirname "$0")
source "$here/environment.sh"

renders=3000 held_out=400 default_work=work work='' mit='' iterations='' train=() extras=render
while [ $# -gt 0 ]; do
    case $1 in
    --quick) renders=120 held_out=24 default_work=work/quick iterations=${iterations:-200} ;;
    --iterations) iterations=${2:?--iterations needs a number} && shift ;;
    --iterations=*) iterations=${1#*=} ;;
    --work) work=${2:?--work needs a folder} && shift ;;
    --mit) mit=${2:?--mit needs a folder} && shift ;;
    -h | --help) sed -n '2,9s/^# \?//p' "$0" && exit ;;
    torch | --engine=torch) extras=all train+=("$1") ;;
    *) train+=("$1") ;;
    esac
    shift
done
work=${work:-$default_work}
[ -z "$iterations" ] || train+=(--iterations "$iterations")
[ -z "$mit" ] || [ -d "$mit" ] || { echo "error: $mit is not a folder" >&2 && exit 1; }
use_installed_or -e ".[$extras]"

caffe-intrinsic render -o "$work/renders" --count $renders --seed 0
caffe-intrinsic render -o "$work/held-out" --count $held_out --seed 1 --lights 4
caffe-intrinsic make-hdf5 "$work/renders" -o "$work/hdf5" --crop 64 --per-sample 4

models=()
for name in paper-shading paper-albedo paper-geometry; do
    caffe-intrinsic train $name -o "$work/$name" --data "$work/hdf5" ${train[@]+"${train[@]}"}
    models+=(--model "$work/$name")
done

evaluate() {
    if [ -z "$(find "$work"/paper-*/weights.caffemodel -newer "$2/report.html" 2>&1)" ]; then
        echo "$2/report.html is up to date"
    else
        caffe-intrinsic eval "$1" -o "$2" "${models[@]}" --model retinex --model retinex-per-channel
    fi
}
evaluate "$work/held-out" "$work/report-held-out"
[ -z "$mit" ] || evaluate "$mit" "$work/report-mit"
python "$here/dark_patches.py" "$work/held-out" "$work"/paper-{shading,albedo,geometry}
