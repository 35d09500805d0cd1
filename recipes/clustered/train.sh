#!/bin/sh
# Trains a teacher with token clustering, a student and a refiner on one large GPU, in DATA/runs.
# No bundled model comes from it. It has run only on a CPU, for a few steps on a few photos.
# Usage: recipes/clustered/train.sh DATA TEACHER.safetensors [OPTION...]
set -eu
[ $# -ge 2 ] || { echo "usage: $0 DATA TEACHER.safetensors [OPTION...]" >&2; exit 2; }
recipes=$(cd "$(dirname "$0")" && pwd)
teacher=$(realpath "$2")
cd "$1" && shift 2

python "$recipes/../scenes/prepare_cutouts.py" duts duts-cutouts
cp "$recipes/../scenes/assets.toml" .
mattekit compose --scenes --assets assets.toml -o products --count 14000
python "$recipes/label_photos.py" . "$teacher"
python "$recipes/grow_hair.py" labels/eg1800 labels/heads

train() {
    name=$1 start=$2 && shift 2
    mattekit train "$recipes/$name.toml" -o "runs/$name" --start "$start" --set data.root=. "$@"
}
train teacher "$teacher" "$@"
train student student "$@"
train edges edges "$@"
