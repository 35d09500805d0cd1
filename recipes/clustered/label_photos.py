"""Labels the training photos in batches, for a GPU. On a CPU, `mattekit label` does the same job.

Usage: python recipes/clustered/label_photos.py DATA TEACHER... [--only DIRECTORY...]

Each directory of DATA/unlabeled gets mattes from two mirrored views of each teacher, refined by the
bundled `edges`. DATA/duts keeps its masks, and is split by whether they show people. The sets are
written to DATA/labels.
"""

import argparse
import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from mattekit.networks.base import Network
from mattekit.training.weights import load_network

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZE = 32 if DEVICE == "cuda" else 1
VIEW_SIZES = (416, 544)
SCENE_DIRECTORIES = ("stanford", "osie", "coco", "groups")  # the others hold portraits

type Label = tuple[str, Path, dict[str, np.ndarray]]  # the set, the photo, and planes by name

pool = ThreadPoolExecutor(8)


def compute_shape(log_aspect: float, size: int) -> tuple[int, ...]:
    return tuple(round(size * math.exp(sign * log_aspect / 2) / 32) * 32 for sign in (1, -1))


def resize_batch(x: Tensor, shape: Sequence[int]) -> Tensor:
    return F.interpolate(x, tuple(shape), mode="bilinear", antialias=shape[0] < x.shape[2])


def read_batch(paths: Sequence[Path], shape: Sequence[int]) -> Tensor:
    """Returns RGB from 0 to 1, (N, 3, *shape)."""

    def read_image(path: Path) -> np.ndarray:
        image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        method = cv2.INTER_AREA if len(image) > 1.3 * shape[0] else cv2.INTER_CUBIC
        return cv2.resize(image, (shape[1], shape[0]), interpolation=method)

    images = torch.from_numpy(np.stack(list(pool.map(read_image, paths))))
    return images.to(DEVICE).permute(0, 3, 1, 2) / 255


def group_by_shape(directory: Path) -> Iterator[tuple[list[Path], float, bool]]:
    """Yields batches of paths, their rounded log aspect ratio, and whether the photos are large."""
    groups = defaultdict(list)
    for path in sorted(directory.iterdir()):
        with Image.open(path) as image:
            width, height = image.size
        log_aspect = 0.3 * max(-2, min(2, round(math.log(height / width) / 0.3)))
        groups[log_aspect, width * height >= 270_000].append(path)
    for (log_aspect, is_large), paths in groups.items():
        for start in range(0, len(paths), BATCH_SIZE):
            yield paths[start : start + BATCH_SIZE], log_aspect, is_large


def run_network(network: Network, *inputs: Tensor) -> dict[str, Tensor]:
    """Pads the batch to `BATCH_SIZE`, since cuDNN plans anew for each shape."""
    count = len(inputs[0])
    rows = torch.arange(BATCH_SIZE, device=DEVICE) % count
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        outputs = network(*(x[rows].contiguous(memory_format=torch.channels_last) for x in inputs))
    return {name: outputs[name][:count].float() for name in network.exports}


def predict_view(teacher: Network, image: Tensor, shape: Sequence[int], mirror: bool) -> Tensor:
    """Returns the people, the main subject and the soft region, (N, 3, H, W)."""
    axes = [3] if mirror else []
    outputs = run_network(teacher, resize_batch(image, shape).flip(axes))
    planes = torch.cat([outputs[name] for name in ("alpha", "subject", "soft")], 1).flip(axes)
    return resize_batch(planes.contiguous(), image.shape[2:])


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    intersection, union = torch.minimum(first, second), torch.maximum(first, second)
    return (intersection.sum((1, 2, 3)) + 50) / (union.sum((1, 2, 3)) + 50)


def dilate_mask(mask: Tensor, radius: int) -> Tensor:
    mask = F.max_pool2d(mask.float(), (2 * radius + 1, 1), 1, (radius, 0))
    return F.max_pool2d(mask, (1, 2 * radius + 1), 1, (0, radius))


def refine_mattes(refiner: Network, image: Tensor, coarse: Tensor, soft: Tensor) -> Tensor:
    radius, is_soft = 4 if image[0, 0].numel() > 400_000 else 3, soft > 0.3
    is_opaque = dilate_mask((coarse <= 0.92) | is_soft, radius) == 0
    trimap = torch.where(is_opaque, 1, 0.3 + 0.4 * coarse)
    trimap *= dilate_mask((coarse >= 0.05) | is_soft, radius)
    alpha = run_network(refiner, image, trimap)["alpha"]
    alpha = torch.where((alpha - 0.5).abs() > 0.48, alpha.round(), alpha)
    return torch.where((trimap - 0.5).abs() < 0.25, alpha, trimap)


def to_uint8_planes(x: Tensor) -> np.ndarray:
    return (x[:, 0] * 255).round().byte().cpu().numpy()


def label_people(directory: Path, teachers: Sequence[Network], refiner: Network) -> Iterator[Label]:
    """Skips photos with hardly any person, and those on which the views disagree."""
    is_scene = directory.name in SCENE_DIRECTORIES
    for paths, log_aspect, is_large in group_by_shape(directory):
        image = read_batch(paths, compute_shape(log_aspect, 736 if is_large else 512))
        first, second = (
            torch.stack(
                [
                    predict_view(teacher, image, shape, mirror=(index + view_index) % 2 == 1)
                    for index, teacher in enumerate(teachers)
                ]
            ).mean(0)
            for view_index, shape in enumerate(compute_shape(log_aspect, s) for s in VIEW_SIZES)
        )
        people, subject, soft = ((first + second) / 2).split(1, 1)
        people = ((people - 0.04) / 0.92).clamp(0, 1)
        ambiguous = (((people - 0.5).abs() < 0.35) & (soft < 0.5)).float()
        disputed = F.avg_pool2d(ambiguous + 2 * (first - second)[:, :1].abs(), 4)
        uncertainty = dilate_mask((4 * F.avg_pool2d(disputed, 5, 1, 2) - 1.6).clamp(0, 1), 1)
        rows = zip(
            paths,
            to_uint8_planes(refine_mattes(refiner, image, people, soft)),
            to_uint8_planes(uncertainty),
            people.mean((1, 2, 3)).tolist(),
            compute_iou(first[:, :1], second[:, :1]).tolist(),
            compute_iou(people, subject).tolist(),
            strict=True,
        )
        for path, alpha, uncertainty_map, area, view_iou, subject_iou in rows:
            if area > 0.01 and view_iou > (0.85 if is_scene else 0.92):
                planes = {"alpha": alpha}
                if uncertainty_map.max() > 127:
                    planes["uncertainty"] = uncertainty_map
                scene_set = "scenes" if subject_iou >= 0.93 else "scenes-people"
                yield scene_set if is_scene else directory.name, path, planes


def split_duts(directory: Path, teacher: Network) -> Iterator[Label]:
    for paths, log_aspect, _ in group_by_shape(directory / "image"):
        shape = compute_shape(log_aspect, VIEW_SIZES[0])
        mask_paths = [directory / f"mask/{path.stem}.png" for path in paths]
        people = run_network(teacher, read_batch(paths, shape))["alpha"]
        ious = compute_iou(people, read_batch(mask_paths, shape)[:, :1]).tolist()
        areas = (people > 0.5).float().mean((1, 2, 3)).tolist()
        for path, mask_path, iou, area in zip(paths, mask_paths, ious, areas, strict=True):
            is_animal = "n01" <= path.stem[:4] <= "n026"  # by WordNet identifier
            content = "things" if area < 0.002 or (is_animal and iou > 0.5) else "subjects"
            if iou > 0.8 and not is_animal:
                content = "portraits"
            mask = cv2.imread(str(mask_path), cv2.IMREAD_GRAYSCALE)
            yield f"duts-{content}", path, {"alpha": mask}


def write_label(output_directory: Path, label: Label) -> str:
    set_name, path, planes = label
    directory, stem = output_directory / set_name, f"{path.parent.name}-{path.stem}"
    for name in ("image", *planes):
        (directory / name).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, directory / f"image/{stem}{path.suffix}")
    with Image.open(path) as image:
        for name, plane in planes.items():
            resized = cv2.resize(plane, image.size, interpolation=cv2.INTER_AREA)
            cv2.imwrite(str(directory / f"{name}/{stem}.png"), resized)
    return set_name


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("teachers", nargs="+")
    parser.add_argument("--only", nargs="+", help="`duts`, or names under DATA/unlabeled")
    options = parser.parse_args()
    cv2.setNumThreads(0)
    refiner, *teachers = (
        load_network(name)[0].to(DEVICE, memory_format=torch.channels_last)
        for name in ("edges", *options.teachers)
    )
    unlabelled = options.data / "unlabeled"
    for name in options.only or ["duts", *sorted(path.name for path in unlabelled.iterdir())]:
        if name == "duts":
            labels = split_duts(options.data / name, teachers[0])
        else:
            labels = label_people(unlabelled / name, teachers, refiner)
        writes = [pool.submit(write_label, options.data / "labels", label) for label in labels]
        print(name, dict(Counter(write.result() for write in writes)), flush=True)


if __name__ == "__main__":
    main()
