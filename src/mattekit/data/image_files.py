"""Listing the images in a directory, and pairing files by stem."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mattekit.core.errors import MattekitError
from mattekit.core.files import list_visible_entries
from mattekit.formats.reading import IMAGE_SUFFIXES


def is_image(path: Path) -> bool:
    """Returns whether the suffix of `path` names an image format."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def walk_files(
    root: Path, skip: Callable[[list[Path]], list[Path]] = lambda directories: []
) -> Iterator[Path]:
    """Yields the files under `root` in name order, except hidden ones.

    Links to directories are followed, except to an ancestor. No directory is listed twice.

    Args:
        root: The directory to walk.
        skip: Takes a list of sibling directories and returns those to exclude.
    """
    base, visited = root.resolve(), set()

    def should_visit(directory: Path) -> bool:
        target = directory.resolve()
        if directory.is_symlink():
            if any(
                ancestor.is_relative_to(target) for ancestor in (base, directory.parent.resolve())
            ):
                return False
            parts = target.relative_to(base).parts if target.is_relative_to(base) else ()
            if parts and not any(part.startswith(".") for part in parts):
                return False  # the target is listed under its own name
        return target not in visited

    def walk_directory(directory: Path) -> Iterator[Path]:
        visited.add(directory.resolve())
        entries = list_visible_entries(directory)
        subdirectories = {path for path in entries if path.is_dir()}
        skipped = set(skip(sorted(subdirectories)))
        for path in entries:
            if path not in subdirectories:
                yield path
            elif path not in skipped and should_visit(path):
                yield from walk_directory(path)

    return walk_directory(root)


def list_images(directory: Path, recursive: bool = False) -> list[Path]:
    """Lists the image files in `directory` in name order, except hidden ones."""
    paths = walk_files(directory) if recursive else list_visible_entries(directory)
    return [path for path in paths if is_image(path) and not path.is_dir()]


def find_images(directory: Path, excluded: Sequence[Path] = ()) -> list[Path]:
    """Lists the images under `directory` and outside `excluded`. Raises if there are none."""
    excluded_paths = set(map(Path.resolve, excluded))
    files = walk_files(directory, lambda paths: [p for p in paths if p.resolve() in excluded_paths])
    images = list(filter(is_image, files))
    if not images:
        raise MattekitError(f"{directory}: contains no images")
    return images


def get_stem(path: Path) -> str:
    """Returns the stem of `path` in Unicode NFC, so that it is equal on every file system."""
    return unicodedata.normalize("NFC", path.stem)


def index_by_stem(paths: list[Path]) -> dict[str, Path]:
    """Maps stems to paths. Raises if two paths have the same stem."""
    index: dict[str, Path] = {}
    for path in paths:
        if (first := index.setdefault(get_stem(path), path)) != path:
            raise MattekitError(f"{path}: has the same stem as {first}; keep only one")
    return index


def index_images_by_stem(directory: Path, recursive: bool = False) -> dict[str, Path]:
    """Maps stems to the images in `directory`. Raises if it has none, or a stem repeats."""
    images = index_by_stem(list_images(directory, recursive))
    if not images:
        raise MattekitError(f"{directory}: contains no images")
    return images


def require_matching_stems(
    files: dict[str, Path], counterparts: dict[str, Path], directory: Path
) -> None:
    """Raises if a stem in `files` is missing from `counterparts`, the index of `directory`."""
    unpaired = [path for stem, path in files.items() if stem not in counterparts]
    if unpaired:
        message = f"{unpaired[0]}: has no file of the same stem in {directory}"
        if unpaired[1:]:
            message += f" (nor have {len(unpaired) - 1} more, such as {unpaired[1].name})"
        raise MattekitError(message)


def pair_directories(first: Path, second: Path) -> list[tuple[str, Path, Path]]:
    """Returns (stem, first path, second path) for each image. Raises if one is unpaired."""
    first_images, second_images = index_images_by_stem(first), index_images_by_stem(second)
    require_matching_stems(first_images, second_images, second)
    require_matching_stems(second_images, first_images, first)
    return [(stem, path, second_images[stem]) for stem, path in first_images.items()]
