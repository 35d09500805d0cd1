"""Selects the pseudo-labelled photos that are held out for validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mattekit.adaptation.teacher_pass import LabelledFrame

_VALIDATION_FRACTION, _MAX_VALIDATION_GROUPS = 0.12, 48


def mark_holdout(photos: Sequence[LabelledFrame]) -> list[LabelledFrame]:
    """Sets `held` for about an eighth of the groups with a subject, and of those without.

    Whole groups are held out, so that no score comes from a near-duplicate of a training photo.
    A group is split only if it holds every photo with a subject.
    """
    positive = list(dict.fromkeys(photo.group for photo in photos if photo.person))
    negative = list(dict.fromkeys(photo.group for photo in photos if photo.group not in positive))
    if len(positive) == 1:
        keys = [photo.key for photo in photos if photo.person]
        held_keys = set(keys[: max(1, len(keys) // 4)])
    else:
        group_sizes = Counter(photo.group for photo in photos)
        # A group with most of the photos sorts last, so that it is used for training.
        positive.sort(key=lambda group: group_sizes[group] > len(photos) / 2)
        fraction = min(_VALIDATION_FRACTION, _MAX_VALIDATION_GROUPS / max(1, len(group_sizes)))
        groups = positive[: max(1, round(fraction * len(positive)))]
        groups += negative[: int(fraction * len(negative))]
        held_keys = {photo.key for photo in photos if photo.group in groups}
    return [replace(photo, held=photo.key in held_keys) for photo in photos]
