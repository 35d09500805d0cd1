"""Makes pseudo-labels: a teacher's prediction or a rough mask, refined, with its uncertainty."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from mattekit.adaptation.teachers import Teacher
from mattekit.core.validation import PathLike, require
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, UInt8Array, limit_area, resize_image, to_float32
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.presets import PSEUDO_LABELS
from mattekit.matting.processing import crop_opaque_photo
from mattekit.matting.refinement import Refiner, refine_to_full_size
from mattekit.matting.uncertainty import compute_disagreement
from mattekit.runtime.model import Model

_MASK_SIDE = 576  # a mask is smoothed at about this many pixels squared
_CORRECTION_RADIUS = 16  # around a mask's outline, where a teacher may alter it; at _MASK_SIDE


@dataclass(frozen=True)
class PseudoLabel:
    alpha: Float32Array  # (H, W), in [0, 1]
    coarse: Float32Array  # (h, w), the matte before refinement
    uncertainty: float  # in [0, 1]; the fraction of the subject that is undecided or disputed

    def compute_uncertainty_map(self) -> Float32Array:
        """Returns (H, W) in [0, 1], near 1 where the coarse matte is grey over a wide area."""
        greyness = cv2.GaussianBlur(4 * self.coarse * (1 - self.coarse), (0, 0), 4)
        return resize_image(np.clip(greyness * 3 - 1.5, 0, 1), *self.alpha.shape)


class Labeller:
    """An edge model, and optionally the teacher whose coarse mattes it refines."""

    def __init__(
        self, teacher: Teacher | None, edge_model: PathLike = "edges", device: str = "cpu"
    ) -> None:
        self._teacher, self._model = teacher, Model.load(edge_model, device, threads=1)
        require(self._model.needs_trimap, f"{self._model.path}: this model takes no trimap")
        self.name = f"{teacher.name} and the edge model" if teacher else "the edge model"
        edge_digest = hashlib.sha256(self._model.content).hexdigest()
        teacher_identity = teacher.identity if teacher else {}
        self.identity = {"edge_model": edge_digest} | teacher_identity
        # Stored cache keys and the labels of version 1 depend on this text.
        self.fingerprint = f"{edge_digest} {' '.join(teacher_identity.values())}"

    def label_photo(self, photo: Photo, mask: UInt8Array | None = None) -> PseudoLabel:
        """Returns the pseudo-label of `photo`.

        Args:
            photo: The photo, (H, W).
            mask: A rough mask, (H, W) in [0, 255]; required without a teacher. With one, the mask
                selects the subject, and the teacher corrects its outline.
        """
        opaque_photo = crop_opaque_photo(photo)
        coarse = self._teacher.predict(opaque_photo) if self._teacher else None
        estimates = [coarse.alpha] if coarse else []
        if mask is not None:
            estimates.append(smoothed := _smooth_mask(mask))
            coarse = _correct_mask(smoothed, coarse) if coarse else CoarseMatte.from_alpha(smoothed)
        settings = PSEUDO_LABELS.refinement
        assert coarse and settings, "there is a teacher or a mask"
        alpha = refine_to_full_size(Refiner(self._model), opaque_photo, coarse, settings)
        alpha = photo.clip_to_source_alpha(alpha)
        reduced = resize_image(alpha, *coarse.alpha.shape)
        uncertainty = compute_disagreement(reduced, estimates, extra_area=0.005)
        return PseudoLabel(alpha, coarse.alpha, round(uncertainty, 5))


def _smooth_mask(mask: UInt8Array) -> Float32Array:
    """Removes the pinholes and the aliasing of drawn or thresholded masks."""
    reduced = cv2.medianBlur(limit_area(mask, _MASK_SIDE), 5)
    return cv2.GaussianBlur(to_float32(reduced), (0, 0), 1.2)


def _correct_mask(mask: Float32Array, prediction: CoarseMatte) -> CoarseMatte:
    """Blends `prediction` into `mask` near the mask's outline."""
    inside = (mask > 0.5).view(np.uint8)
    distance = sum(
        cv2.distanceTransform(side, cv2.DIST_L2, 3).clip(0, 1e4) for side in (inside, 1 - inside)
    )
    weight = np.clip(2 - distance / np.float32(_CORRECTION_RADIUS / 2), 0, 1).astype(np.float32)
    alpha, soft = prediction.resize(*mask.shape)
    return CoarseMatte(mask + (alpha - mask) * (0.75 * weight), soft * weight)
