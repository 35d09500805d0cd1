"""The static teacher's pass over the unlabelled photos, and the cache of its pseudo-labels."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mattekit.adaptation.deduplication import DuplicateGroups, compute_descriptor, is_same_photo
from mattekit.adaptation.inputs import Frame
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.core.errors import ErrorCallback, MattekitError
from mattekit.core.files import remove_paths
from mattekit.core.progress import ProgressCallback
from mattekit.core.store import stage_files
from mattekit.data.image_files import get_stem
from mattekit.data.layouts import LabelledImage
from mattekit.formats.encoding import encode_image
from mattekit.formats.profiles import convert_colours
from mattekit.formats.reading import Photo, read_greyscale, read_photo
from mattekit.imaging.arrays import UInt8Array, limit_area, to_uint8

CACHE_PARTS = ("image", "alpha", "uncertainty")
_WORKING_SIDE = 576  # photos are reduced to about this many pixels squared
_MAX_GROUP_SIZE = 24  # more near-duplicates would add no information
_MIN_PHOTO_COUNT = 12  # labelled even after the deadline
_MIN_SUBJECT_AREA = 0.003  # a smaller fraction of the photo counts as no subject


@dataclass(frozen=True)
class LabelledFrame:
    """A photo that the teacher has labelled. The fields are keys of `adaption.json`."""

    name: str
    key: str  # the stem of its files in the cache
    group: int  # shared by near-duplicates
    person: bool  # whether the teacher finds a subject in it
    held: bool = False  # whether it is held out for validation

    @property
    def is_training_sample(self) -> bool:
        return self.person and not self.held


class PseudoLabelCache:
    """Reduced photos and their pseudo-labels, addressed by content so that each is made once."""

    def __init__(self, directory: Path, labeller: Labeller) -> None:
        self._directory, self._labeller = directory, labeller

    def get_path(self, key: str, part: str) -> Path:
        """`part` is one of CACHE_PARTS."""
        return self._directory / part / f"{key}.png"

    def get_labelled_image(self, frame: LabelledFrame) -> LabelledImage:
        image, alpha = self.get_path(frame.key, "image"), self.get_path(frame.key, "alpha")
        return LabelledImage(frame.name, image, alpha)

    def label_photo(self, rgb: UInt8Array) -> tuple[str, UInt8Array]:
        """Returns the key and the matte, (H, W), of an sRGB photo, (H, W, 3)."""
        inputs = f"{self._labeller.fingerprint} {rgb.shape}".encode() + rgb.tobytes()
        key = hashlib.sha256(inputs).hexdigest()[:20]
        paths = [self.get_path(key, part) for part in CACHE_PARTS]
        if all(map(Path.exists, paths)):
            return key, read_greyscale(self.get_path(key, "alpha"))
        label = self._labeller.label_photo(Photo(rgb))
        matte = to_uint8(label.alpha)
        images = (rgb, matte, to_uint8(label.compute_uncertainty_map()))
        with stage_files(dict(zip(paths, map(encode_image, images), strict=True))):
            remove_paths(*paths)
        return key, matte


def label_frames(
    frames: Sequence[Frame],
    test_photos: Sequence[Path],
    cache: PseudoLabelCache,
    seed: int,
    on_error: ErrorCallback,
    on_progress: ProgressCallback,
    deadline: float = math.inf,
    clock: Callable[[], float] = time.monotonic,
) -> list[LabelledFrame]:
    """Labels `frames` in a random order, with a limited number from each near-duplicate group.

    Args:
        frames: The unlabelled photos.
        test_photos: Photos whose copies are skipped.
        cache: Makes and stores the pseudo-labels.
        seed: Of the order.
        on_error: Called for each frame that cannot be read.
        on_progress: Called for each frame, and with 1 at the end.
        deadline: The reading of `clock` at which to stop.
        clock: Returns a time in seconds.
    """
    labelled: dict[str, LabelledFrame] = {}
    groups, group_sizes = DuplicateGroups(), Counter[int]()
    test_descriptors = [
        (get_stem(path), compute_descriptor(_reduce_photo(read_photo(path))))
        for path in test_photos
    ]
    start_time, order = clock(), np.random.default_rng(seed).permutation(len(frames))
    for done_count, frame in enumerate(frames[int(index)] for index in order):
        time_fraction = (clock() - start_time) / max(deadline - start_time, 1e-9)
        if time_fraction >= 1 and len(labelled) >= _MIN_PHOTO_COUNT:
            break
        fraction = max(min(time_fraction, 0.99), done_count / len(frames))
        on_progress(fraction, f"{done_count} of {len(frames)} photos")
        try:
            photo = frame.read()
        except MattekitError as error:
            on_error(error)
            continue
        if photo is None:
            continue
        rgb, stem = _reduce_photo(photo), get_stem(Path(frame.name))
        descriptor = compute_descriptor(rgb)
        if any(is_same_photo(descriptor, other, stem == name) for name, other in test_descriptors):
            continue
        group = groups.assign_group(descriptor)
        if group_sizes[group] < _MAX_GROUP_SIZE:
            key, matte = cache.label_photo(rgb)
            has_subject = bool((matte > 127).mean() > _MIN_SUBJECT_AREA)
            group_sizes[group] += key not in labelled
            labelled.setdefault(key, LabelledFrame(frame.name, key, group, has_subject))
    on_progress(1, f"{len(labelled)} photos labelled")
    return list(labelled.values())


def _reduce_photo(photo: Photo) -> UInt8Array:
    rgb = limit_area(photo.fill_transparent_pixels(), _WORKING_SIDE)
    return convert_colours(rgb, photo.profile, None)
