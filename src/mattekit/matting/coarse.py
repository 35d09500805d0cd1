"""Coarse mattes: one pass of a network over the whole photo, at a low resolution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mattekit.formats.profiles import convert_colours
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, resize_image_fast
from mattekit.runtime.model import Model, load_bundled_model
from mattekit.runtime.working_size import WorkingSize

SubjectKind = Literal["people", "any"]
# The names of a model's matte and soft region outputs, for each kind of subject.
SUBJECT_OUTPUTS = {"people": ("alpha", "soft"), "any": ("subject", "subject_soft")}
_SIGMOID_TAIL = 0.04


@dataclass(frozen=True)
class CoarseMatte:
    """Two maps that cover the whole photo, each (h, w) in [0, 1]. Iterating yields both."""

    alpha: Float32Array
    soft: Float32Array  # the probability of partial transparency
    is_fallback: bool = field(default=False, kw_only=True)  # "auto" chose the main subject

    def __iter__(self) -> Iterator[Float32Array]:
        return iter((self.alpha, self.soft))

    @classmethod
    def from_alpha(cls, alpha: Float32Array) -> CoarseMatte:
        """Returns `alpha`, (h, w) in [0, 1], with an empty soft region."""
        return cls(alpha, np.zeros(alpha.shape, np.float32))

    def resize(self, height: int, width: int) -> CoarseMatte:
        return CoarseMatte(*(resize_image(plane, height, width) for plane in self))


def predict_coarse_mattes(
    model: Model,
    photo: Photo,
    size: WorkingSize,
    subjects: Sequence[SubjectKind] = ("people",),
    mirror: bool = False,
) -> list[CoarseMatte]:
    """Returns a matte for each of `subjects`, from one pass of `model`.

    Args:
        model: A model that takes no trimap, and has an output for each subject.
        photo: An opaque photo.
        size: The resolution of the model's input, and of the mattes.
        subjects: The kinds of subject to predict.
        mirror: Whether the model sees the photo flipped horizontally.
    """
    shape, columns = size.compute_shape(*photo.shape), np.s_[:, :: -1 if mirror else 1]
    image = convert_colours(resize_image_fast(photo.rgb, *shape), photo.profile, None)[columns]
    inputs = {"image": image}
    if "mask" in model.description.inputs:
        inputs["mask"] = predict_guidance_mask(model, np.ascontiguousarray(image))
    name_pairs = [SUBJECT_OUTPUTS[subject] for subject in subjects]
    names = [name for pair in name_pairs for name in pair if name in model.outputs]
    planes = dict(zip(names, model.predict(names, **inputs), strict=True))
    empty = np.zeros_like(planes[names[0]])
    return [
        CoarseMatte(
            clip_sigmoid_tails(planes[alpha][columns]),
            np.ascontiguousarray(planes.get(soft, empty)[columns]),
        )
        for alpha, soft in name_pairs
    ]


def predict_guidance_mask(model: Model, rgb: UInt8Array) -> Float32Array:
    """Returns the bundled student's (H, W) binary mask of `rgb`, for a mask-guided `model`."""
    student = load_bundled_model("student", model.device, model.threads)
    (coarse,) = predict_coarse_mattes(student, Photo(rgb), WorkingSize(student.description.size))
    return (resize_image(coarse.alpha, *rgb.shape[:2]) > 0.5).astype(np.float32)


def clip_sigmoid_tails(alpha: Float32Array) -> Float32Array:
    """Stretches `alpha` so that it reaches 0 and 1, which a sigmoid does not."""
    return np.clip((alpha - _SIGMOID_TAIL) / (1 - 2 * _SIGMOID_TAIL), 0, 1)
