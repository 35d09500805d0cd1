"""The rule of `subject="auto"`: the people if there are any, otherwise the main subject."""

from mattekit.imaging.arrays import Float32Array
from mattekit.matting.coarse import SubjectKind

_MIN_AREA = 0.004  # a matte that covers a smaller fraction of the photo is negligible
_MIN_PEOPLE_RATIO = 0.5  # of the main subject's area, from which even negligible people are kept
_MIN_FIGURE_AREA = 0.0005  # of the opaque pixels of a distant figure
_MIN_OPAQUE_RATIO = 0.5  # of the total alpha of a confidently predicted subject
_MAX_EDGE_FRACTION = 0.6  # of a side of the photo that a framed subject can cover


def choose_subject(people: Float32Array, main_subject: Float32Array) -> SubjectKind:
    """Returns which of two coarse mattes of one photo to keep.

    Args:
        people: The matte of the people, (h, w), in [0, 1].
        main_subject: The matte of the main subject of any kind, (h, w), in [0, 1].
    """
    is_main_subject = _compute_area(people) >= _MIN_PEOPLE_RATIO * _compute_area(main_subject)
    return "people" if is_main_subject or not is_negligible(people) else "any"


def is_negligible(alpha: Float32Array) -> bool:
    """Returns whether the matte `alpha`, (h, w) in [0, 1], is empty or nearly so."""
    return _compute_area(alpha) < _MIN_AREA


def resembles_scenery(main_subject: Float32Array) -> bool:
    """Returns whether the matte, (h, w) in [0, 1], is largely semi-transparent or is cut off.

    Such a subject may be only the backdrop of a distant figure, so the search pass still runs.
    """
    edges = *main_subject[[0, -1]], *main_subject[:, [0, -1]].T
    is_cut_off = max(map(_compute_area, edges)) > _MAX_EDGE_FRACTION
    is_uncertain = (main_subject > 0.9).mean() < _MIN_OPAQUE_RATIO * main_subject.mean()
    return is_cut_off or bool(is_uncertain)


def has_opaque_region(alpha: Float32Array) -> bool:
    """Returns whether `alpha`, (h, w) in [0, 1], has the opaque area of a figure."""
    return bool((alpha > 0.9).mean() >= _MIN_FIGURE_AREA)


def _compute_area(alpha: Float32Array) -> float:
    return float((alpha > 0.5).mean())
