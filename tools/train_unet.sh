#!/usr/bin/env bash
# Renders, trains a teacher, labels photos with it, and trains the U-Nets. The same command resumes.
#
# Usage: tools/train_unet.sh large|small --photos DIR [--materials DIR] [--skies DIR] [--models DIR]
#                            [--gpu N] [--minutes M] [--teacher DIR] [--from-scratch] [TRAIN OPTION...]
#   large           both U-Nets; small is unet-small alone
#   --minutes M     shorten the trainings so that they take M minutes in all
#   --teacher DIR   label the photos with this model directory, and train no teacher
#   --from-scratch  start from ImageNet's ResNet-18, not from earlier weights in the git history
# SEED (default 0) and COUNT (default 10000) choose the renders, and all goes in WORK (default work).
set -euo pipefail
here=$(dirname "$0")
source "$here/environment.sh"

print_usage() { sed -n '2,10s/^# \?//p' "$0" >&2 && exit 2; }

case ${1:-} in
large) students=(unet-large unet-small) ;;
small) students=(unet-small) ;;
*) print_usage ;;
esac
shift
work=${WORK:-work} photos='' minutes='' teacher='' from_scratch=''
library=() models=() gpu=() train_options=()
while [ $# -gt 0 ]; do
    case $1 in
    --*=*) set -- "" "${1%%=*}" "${1#*=}" "${@:2}" ;;
    --photos) photos=${2:?$1 needs a directory} && shift ;;
    --materials | --skies) library+=("$1" "${2:?$1 needs a directory}") && shift ;;
    --models) models=("$1" "${2:?$1 needs a directory}") && shift ;;
    --gpu) gpu=("$1" "${2:?$1 needs a number}") && shift ;;
    --minutes) minutes=${2:?$1 needs a number} && shift ;;
    --teacher) teacher=${2:?$1 needs a directory} && shift ;;
    --from-scratch) from_scratch=yes ;;
    *) train_options+=("$1") ;;
    esac
    shift
done
[ -d "$photos" ] || print_usage
[ -z "$teacher" ] || [ -d "$teacher" ] || print_usage
use_installed_or -e '.[all]'
mkdir -p "$work"
common_options=(--engine torch --crop 256 --augmentations "$root/solvers/unet.toml" --echo 3)
[ ${#gpu[@]} = 0 ] || common_options+=("${gpu[@]}" --bfloat16 --compile)

# Writes $work/start-NAME.caffemodel: the last weights of NAME that were not quantised.
extract_start_weights() {
    local commit=0e39d309f6b65ec0573bcfbd2d916a94fa96d96a file=$work/start-$1.caffemodel sha1=b5dc718db39e1e11fa17801924fa19aca7392bc7
    [ "$1" = unet-small ] || sha1=df7cbb596022d3d4d314be5d77b1e100769a243f
    [ -s "$file" ] || git -C "$root" show "$commit:caffe_intrinsic/zoo/models/$1/$1.caffemodel" >"$file"
    sha1sum --check --quiet <<<"$sha1  $file"
}

# train_model SOLVER PERCENT_OF_MINUTES [TRAIN OPTION...]
train_model() {
    local options=("${common_options[@]}")
    [ ! -e "$work/$1.finished" ] || return 0
    [ -z "$minutes" ] || options+=(--time-limit $((minutes * 60 * $2 / 100)))
    caffe-intrinsic train "$1" -o "$work/$1" --data "$work/renders" "${library[@]}" "${options[@]}" \
        "${@:3}" "${train_options[@]}"
    touch "$work/$1.finished"
}

nets=("${students[@]}") small_start=()
if [ -z "$from_scratch" ]; then
    small_start=(--weights "$work/start-unet-small.caffemodel")
    extract_start_weights unet-small
fi
if [ -z "$teacher" ]; then
    nets+=(teacher)
    if [ -n "$from_scratch" ]; then
        teacher_start=$work/resnet18.caffemodel
        [ -e "$teacher_start" ] || python "$here/maintain/import_resnet18.py" "$teacher_start"
    else
        teacher_start=$work/start-unet-large.caffemodel
        extract_start_weights unet-large
    fi
fi

# render_samples DIRECTORY COUNT
render_samples() {
    caffe-intrinsic render -o "$1" --kind realistic --size 416x320 --seed "${SEED:-0}" \
        --count "$2" "${library[@]}" "${models[@]}" "${gpu[@]}"
}

# Compiling a net takes minutes, so one step of each fills PyTorch's cache during the rendering.
compile_nets() {
    render_samples "$work/compile/renders" 16
    for net in "${nets[@]}"; do
        caffe-intrinsic train "$net" -o "$work/compile/$net" --data "$work/compile/renders" \
            "${common_options[@]}" --jobs 1 --iterations 1 &
    done
    wait
}

[ ${#gpu[@]} = 0 ] || compile_nets >"$work/compile.log" 2>&1 &
render_samples "$work/renders" "${COUNT:-10000}"
wait
student_percent=100
if [ -z "$teacher" ]; then
    teacher=$work/teacher student_percent=62
    train_model teacher 38 --weights "$teacher_start"
fi
caffe-intrinsic label "$photos" -o "$work/labels" --model "$(realpath "$teacher")" "${gpu[@]}"

# The students train side by side, as neither fills a GPU. Ctrl-C takes a snapshot of both.
trap wait INT TERM
process_ids=()
for student in "${students[@]}"; do
    start=(--weights "$teacher"/*.caffemodel)
    [ "$student" = unet-large ] || start=("${small_start[@]}")
    train_model "$student" $student_percent --photos "$work/labels" "${start[@]}" \
        --jobs $((16 / ${#students[@]})) &
    process_ids+=($!)
done
status=0
for process_id in "${process_ids[@]}"; do wait "$process_id" || status=$?; done
exit $status
