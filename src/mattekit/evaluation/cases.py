"""Finds the test images of a labelled set, with their true mattes and trimaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mattekit.core.errors import MattekitError
from mattekit.core.files import list_visible_entries
from mattekit.data.image_files import index_images_by_stem, list_images, require_matching_stems
from mattekit.data.layouts import find_labelled_images

# Directory names in order of preference, compared in lower case.
_TEST_SPLITS = ("combined_dataset", "test_set", "test", "testing", "validation", "val")
_TRAINING_SPLITS = ("training_set", "train", "training")
_TRIMAP_DIRECTORIES = ("trimap", "trimaps", "trimap_training_lowres", "trimap_training_highres")


@dataclass(frozen=True)
class EvaluationCase:
    name: str
    truth: Path
    photo: Path | None = None  # None when only the mattes were given
    trimap: Path | None = None
    mask: Path | None = None  # coarse guidance for MGM, as in RealWorldPortrait-636

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.truth, self.photo, self.trimap, self.mask) if path]


def find_cases(root: Path, trimaps: Path | None, need_photos: bool) -> list[EvaluationCase]:
    """Lists the cases of a dataset's test split.

    Args:
        root: The dataset or, without `need_photos`, also a plain directory of true mattes.
        trimaps: A directory of trimaps that replace the dataset's own.
    """
    try:
        cases = _read_test_split(_find_test_split(root), with_trimaps=trimaps is None)
    except MattekitError:
        if need_photos or not list_images(root):
            raise
        cases = [EvaluationCase(name, path) for name, path in index_images_by_stem(root).items()]
    if trimaps is None:
        return cases
    files = match_case_files(cases, trimaps)
    return [replace(case, trimap=file) for case, file in zip(cases, files, strict=True)]


def match_case_files(cases: Sequence[EvaluationCase], directory: Path) -> list[Path]:
    """Returns each case's file in `directory`, matched by stem. Raises if any is unmatched."""
    files = index_images_by_stem(directory)
    case_files = {case.name: case.photo or case.truth for case in cases}
    require_matching_stems(files, case_files, next(iter(case_files.values())).parent)
    require_matching_stems(case_files, files, directory)
    return [files[case.name] for case in cases]


def _list_subdirectories(root: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in list_visible_entries(root) if path.is_dir()}


def _find_first(subdirectories: dict[str, Path], names: Sequence[str]) -> Path | None:
    return next((subdirectories[name] for name in names if name in subdirectories), None)


def _find_test_split(root: Path) -> Path:
    """Returns the test split under `root`. A training split is used only if it is `root`."""
    subdirectories = _list_subdirectories(root)
    if test_split := _find_first(subdirectories, _TEST_SPLITS):
        return _find_test_split(test_split)
    if training_split := _find_first(subdirectories, _TRAINING_SPLITS):
        raise MattekitError(
            f"{root}: has no test part; to score the training one, name {training_split}"
        )
    if len(subdirectories) == 1 and not list_images(root):  # an archive's top directory
        return _find_test_split(*subdirectories.values())
    test_sets = [path for name, path in subdirectories.items() if name.startswith("p3m-500")]
    if len(test_sets) > 1:
        raise MattekitError(
            f"{root}: holds several test sets; name {' or '.join(map(str, test_sets))}"
        )
    return root


def _read_test_split(root: Path, with_trimaps: bool) -> list[EvaluationCase]:
    subdirectories = _list_subdirectories(root)
    mattes = _find_first(subdirectories, ("alpha_copy", "alpha"))
    cases = (
        _pair_composites(subdirectories["merged"], mattes)
        if "merged" in subdirectories and mattes
        else _pair_photos(root)
    )
    trimaps = _find_first(subdirectories, _TRIMAP_DIRECTORIES) if with_trimaps else None
    if trimaps:
        trimaps = _list_subdirectories(trimaps).get("trimap1", trimaps)  # alphamatting.com's layout
        files = match_case_files(cases, trimaps)
        cases = [replace(case, trimap=file) for case, file in zip(cases, files, strict=True)]
    if "segmask" in subdirectories:
        files = match_case_files(cases, subdirectories["segmask"])
        cases = [replace(case, mask=file) for case, file in zip(cases, files, strict=True)]
    return cases


def _pair_photos(root: Path) -> list[EvaluationCase]:
    items = find_labelled_images(root)
    cases = [
        EvaluationCase(item.name, item.label, item.image)
        for item in items
        if item.label and not item.is_foreground
    ]
    if len(cases) < len(items):
        option = " with `composition_1k`" if (root / "test_fg_names.txt").exists() else ""
        raise MattekitError(
            f"{root}: holds no photos beside their mattes; `mattekit compose`{option} makes test "
            "images from foregrounds"
        )
    return cases


def _pair_composites(composites: Path, mattes: Path) -> list[EvaluationCase]:
    """Pairs Composition-1k's composites with mattes: `x_0` to `x_19` may share the matte `x`."""
    photos, truths = index_images_by_stem(composites), index_images_by_stem(mattes)
    shared = {name: truths[key] for name in photos if (key := name.rpartition("_")[0]) in truths}
    truths = shared | truths
    require_matching_stems(photos, truths, mattes)
    return [EvaluationCase(name, truths[name], photo) for name, photo in photos.items()]
