#!/bin/sh
# Trains the bundled student and trimap models, and the weights that recipes/products starts from.
# It writes them to WORK/weights.
# Usage: recipes/reproduce.sh DATA WORK [OPTION...], with mattekit's [train] extra installed.
# docs/model-card.md says what DATA holds. Options go to every `train`. Repeat the command to resume.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 DATA WORK [OPTION...]" >&2; exit 2; }
recipes=$(cd "$(dirname "$0")" && pwd)
data=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2" && shift 2
for directory in people unlabeled backgrounds objects cutouts fine fur; do
    [ -d "$data/$directory" ] || { echo "$data/$directory: no such directory" >&2; exit 1; }
    ln -sfn "$data/$directory" "$directory"
done

train() {
    name=$1 && shift
    mattekit train "$recipes/$name.toml" -o "runs/$name" --set data.root=. "$@"
}
bundle() {
    mattekit export "runs/$1" -o "weights/$2" "$3" --overwrite
}

# The two large networks, which only make labels.
python "$recipes/split_duts.py" "$data/duts" duts
train gpu/segmenter "$@"
for set in eg1800 ccp; do
    mattekit label "people/$set/image" --masks "people/$set/mask" -o "cleaned/$set" \
        --teacher runs/gpu/segmenter
done
train gpu/matter "$@"

# Their labels.
large="--teacher runs/gpu/segmenter --edge-model runs/gpu/matter"
for set in eg1800 ccp; do
    mattekit label "people/$set/image" --masks "people/$set/mask" -o "labels/$set" $large
done
for set in celeb hair stanford groups osie; do
    mattekit label "unlabeled/$set" -o "labels/$set" $large
done

# The bundled models: large batches first, and then fine-tuning.
for name in teacher student edges; do
    train "gpu/$name" "$@"
done
train teacher --start runs/gpu/teacher "$@"
train edges --start runs/gpu/edges "$@"
train trimap --start runs/edges "$@"
mattekit export runs/teacher -o labeller.onnx --int8 --overwrite

# The student's fine-tuning, on labels from that teacher and edge model.
final="--teacher labeller.onnx --teacher-size 384 --edge-model runs/edges"
for set in eg1800 ccp; do
    mattekit label "people/$set/image" --masks "people/$set/mask" -o "relabelled/$set" $final
done
for set in celeb hair stanford groups; do
    mattekit label "unlabeled/$set" -o "relabelled/$set" $final
done
for set in eg1800 ccp celeb hair stanford groups; do
    python "$recipes/select_labels.py" "relabelled/$set" "selected/$set"
done
train student --start runs/gpu/student "$@"

# The refiner's last stage, on real photos.
mattekit label "$data/duts/image" --masks "$data/duts/mask" -o relabelled/duts \
    --edge-model runs/edges
train edges-finish --start runs/edges "$@"

# The teacher's last stage: the average of two runs.
for name in teacher-close teacher-large; do
    train "$name" --start runs/teacher "$@"
done
python "$recipes/average_weights.py" teacher.safetensors runs/teacher-close runs/teacher-large

mattekit export teacher.safetensors -o weights/teacher.onnx --int8 --overwrite
for suffix in onnx safetensors; do
    bundle student "student.$suffix" --half
    bundle edges-finish "edges.$suffix" --half
    bundle trimap "trimap.$suffix" --half
done
