"""Finding the photos and the labelled images of a dataset, in its published layout."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from pathlib import Path

from mattekit.core.errors import MattekitError
from mattekit.core.files import list_visible_entries
from mattekit.data.image_files import (
    find_images,
    get_stem,
    index_by_stem,
    index_images_by_stem,
    is_image,
    list_images,
    pair_directories,
    require_matching_stems,
    walk_files,
)
from mattekit.formats.reading import read_greyscale
from mattekit.formats.video_containers import is_video


@dataclass(frozen=True)
class LabelledImage:
    """The paths of an image and its matte."""

    name: str
    image: Path
    label: Path | None  # None when the image is a cut-out, and its alpha channel is the matte
    is_foreground: bool = False  # the image has pure foreground colours, not a composite


# Directory names in order of preference, compared in lower case.
_FOREGROUND_NAMES = ("fg", "foreground", "foregrounds")
_PHOTO_NAMES = (
    "image",
    "images",
    "original",
    "original_image",
    "blurred_image",
    "input_training_lowres",
    "input_training_highres",
)
_LABEL_NAMES = (
    "alpha",
    "alphas",
    "matte",
    "mattes",
    "mask",
    "masks",
    "gt",
    "gt_training_lowres",
    "gt_training_highres",
)
# Other annotation directories, besides those whose name starts with "trimap".
_ANNOTATION_NAMES = ("matting", "segmask", "detailmap", "usr", "uncertainty")
_LABEL_SUFFIXES = ("_matte", "_alpha", "_mask", "_trimap")
# Names of a download's training subset. A test subset is read only when passed directly.
_TRAINING_NAMES = ("combined_dataset", "training_set", "train", "training")
_ADOBE_SUBSETS = ("adobe-licensed images", "other")


def find_labelled_images(
    root: Path, labels: Path | None = None, *, foregrounds: bool = False
) -> list[LabelledImage]:
    """Lists a dataset's images with their mattes.

    Args:
        root: A dataset in a layout that docs/training.md lists, or a directory of images.
        labels: The directory of mattes, if `root` contains only the images.
        foregrounds: Whether to prefer pure foregrounds in a dataset that also has photos.
    """
    if labels is not None:
        return _list_paired_directories(root, labels)
    entries = list_visible_entries(root)
    directories = {path.name.lower(): path for path in entries if path.is_dir()}
    if "clip_img" in directories and "matting" in directories:
        return _list_aisegment(directories["clip_img"], directories["matting"])

    def select_directories(names: Sequence[str]) -> list[Path]:
        return [directories[name] for name in names if name in directories]

    names = _FOREGROUND_NAMES + _PHOTO_NAMES if foregrounds else _PHOTO_NAMES + _FOREGROUND_NAMES
    images = select_directories(names)
    if images and (mattes := select_directories(_LABEL_NAMES)):
        return _list_paired_directories(images[0], mattes[0])
    subset_roots = select_directories(_TRAINING_NAMES)[:1]
    if _ADOBE_SUBSETS[0] in directories:
        subset_roots = select_directories(_ADOBE_SUBSETS)
    if subset_roots:
        subsets = (find_labelled_images(path, foregrounds=foregrounds) for path in subset_roots)
        return [item for subset in subsets for item in subset]
    if files := list_images(root):
        return _list_flat_directory(root, index_by_stem(files))
    if len(directories) == 1:  # the top-level directory of an unpacked archive
        return find_labelled_images(*directories.values(), foregrounds=foregrounds)
    raise MattekitError(
        f"{root}: no labelled images found; expected image/ beside alpha/ or mask/, "
        "RGBA cut-outs, or a dataset that docs/training.md lists"
    )


def find_photos(root: Path, excluded: Sequence[Path] = (), videos: bool = False) -> list[Path]:
    """Lists unlabelled inputs: each directory's photos, its videos, then its subdirectories.

    Args:
        root: A file, or a directory. A dataset's mattes and trimaps are excluded.
        excluded: Directories to skip.
        videos: Whether to list videos too.
    """
    excluded_paths = set(map(Path.resolve, excluded))
    if root.resolve() in excluded_paths:
        raise MattekitError(f"{root}: holds the photos, so it cannot be the output or the masks")
    if root.is_file():
        return [root]

    def select_skipped(directories: list[Path]) -> list[Path]:
        matches = [path for path in directories if path.resolve() in excluded_paths]
        return matches + _select_label_directories(directories)

    files = list(walk_files(root, select_skipped))
    images = list(filter(is_image, files))
    paths = exclude_label_files(images)
    paths += [path for path in files if videos and is_video(path) and path.is_file()]
    if not paths:
        raise MattekitError(f"{root}: contains no {'photos, only mattes' if images else 'images'}")
    return sorted(paths, key=lambda path: (path.parent.parts, not is_image(path), path))


def exclude_label_files(images: Sequence[Path]) -> list[Path]:
    """Returns `images` without the label files that are stored next to their photos."""
    stems = {(path.parent, get_stem(path)) for path in images}
    return [path for path in images if not _is_label_file(path, stems)]


def _select_label_directories(directories: list[Path]) -> list[Path]:
    """Returns the sibling directories that contain mattes, trimaps or pure foregrounds."""
    names = {path: path.name.lower() for path in directories}
    known = _LABEL_NAMES + _ANNOTATION_NAMES
    labels = [path for path, name in names.items() if name in known or name.startswith("trimap")]
    foregrounds = [path for path, name in names.items() if name in _FOREGROUND_NAMES]
    if any(name in (*_PHOTO_NAMES, "clip_img") for name in names.values()):
        return labels + foregrounds
    if foregrounds or not labels:
        return labels
    # Outside a known layout the name is not sufficient: `masks/` may contain carnival photos.
    other_files = walk_files(directories[0].parent, lambda _: labels)
    stems = {get_stem(path) for path in other_files if is_image(path)}

    def contains_mattes(directory: Path) -> bool:
        paired = (path for path in list_images(directory, True) if get_stem(path) in stems)
        return any(map(_is_matte, islice(paired, 3)))

    return list(filter(contains_mattes, labels))


def _is_label_file(path: Path, stems: set[tuple[Path, str]]) -> bool:
    """Matches `x_matte.png`, or a matte `x_mask.png` if `stems` has (its directory, `x`)."""
    if path.name == "contact-sheet.png":
        return path.with_name("manifest.jsonl").exists()
    if path.name.lower().endswith("_matte.png"):
        return True
    name = get_stem(path)
    is_paired = (path.parent, name.rpartition("_")[0]) in stems
    return is_paired and name.lower().endswith(_LABEL_SUFFIXES) and _is_matte(path)


def _is_matte(path: Path) -> bool:
    try:
        read_greyscale(path)
    except MattekitError:
        return False
    return True


def pair_masks(photos: Sequence[Path], root: Path, masks: Path) -> dict[Path, Path | MattekitError]:
    """Maps each photo under `root` to the mask with its stem under `masks`, or to an error.

    If a stem occurs in several directories, the photo and mask must have the same relative parent.
    """
    candidates, photo_directories = defaultdict(list), defaultdict(set)
    for mask in find_images(masks):
        candidates[get_stem(mask)].append(mask)
    for photo in photos:
        photo_directories[get_stem(photo)].add(photo.parent)

    def find_mask(photo: Path) -> Path | MattekitError:
        matches, mask_directory = candidates[get_stem(photo)], masks
        if len(matches) > 1 or len(photo_directories[get_stem(photo)]) > 1:
            mask_directory = masks if photo == root else masks / photo.parent.relative_to(root)
            matches = [mask for mask in matches if mask.parent == mask_directory]
        if len(matches) > 1:
            return MattekitError(f"{matches[1]}: has the same stem as {matches[0]}; keep only one")
        if not matches:
            return MattekitError(f"{photo}: has no mask of the same stem in {mask_directory}")
        return matches[0]

    return {photo: find_mask(photo) for photo in photos}


def _list_paired_directories(images: Path, labels: Path) -> list[LabelledImage]:
    is_foreground = images.name.lower() in _FOREGROUND_NAMES
    return [LabelledImage(*pair, is_foreground) for pair in pair_directories(images, labels)]


def _list_aisegment(image_root: Path, label_root: Path) -> list[LabelledImage]:
    """Skips unpaired files, since AISegment's published archive has a few."""
    images, labels = index_images_by_stem(image_root, True), index_images_by_stem(label_root, True)
    items = [LabelledImage(name, images[name], labels[name]) for name in images if name in labels]
    if not items:
        require_matching_stems(images, labels, label_root)
    return items


def _list_flat_directory(root: Path, files: dict[str, Path]) -> list[LabelledImage]:
    """Lists pairs of `x.png` and `x_matte.png` (Deep Automatic Portrait Matting), or cut-outs."""
    suffix = "_matte"
    mattes = {name.removesuffix(suffix): files[name] for name in files if name.endswith(suffix)}
    if not mattes:
        return [LabelledImage(name, path, None, is_foreground=True) for name, path in files.items()]
    images = {name: path for name, path in files.items() if not name.endswith(suffix)}
    require_matching_stems(images, mattes, root)
    require_matching_stems(mattes, images, root)
    return [LabelledImage(name, path, mattes[name]) for name, path in images.items()]


def split_holdout(
    items: Sequence[LabelledImage], fraction: float
) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Returns the training items and the held-out `fraction` whose names have the lowest SHA-256.

    The split depends only on the names, so it is the same for every seed, machine and recipe.
    """
    count = min(len(items) - 1, max(1, round(fraction * len(items)))) if fraction else 0
    ranked = sorted(items, key=lambda item: sha256(item.name.encode(errors="replace")).digest())
    held_out = set(ranked[:count])
    training = [item for item in items if item not in held_out]
    return training, [item for item in items if item in held_out]
