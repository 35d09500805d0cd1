"""The test-time procedures of imported networks, which their published scores include.

`ModelDescription.inference` names the procedure, and docs/importing.md describes each.
"""

import cv2
import numpy as np

from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, UInt8Array, limit_area, resize_image, to_float32
from mattekit.imaging.trimaps import FOREGROUND, UNKNOWN, normalise_trimap
from mattekit.matting.coarse import predict_guidance_mask
from mattekit.runtime.description import UNCLIPPED_RANGE, ModelDescription
from mattekit.runtime.model import Model

_MARGIN = 32
_MAX_HYBRID_SIDE = 1600
# The downscaling factors of the region pass and of the detail pass.
_HYBRID_FACTORS = {"hybrid-3-2": (3, 2), "hybrid-2-1": (2, 1)}


def fits_single_pass(description: ModelDescription, shape: tuple[int, ...]) -> bool:
    """Returns whether the model is imported, and a photo of `shape` fits in one pass of it."""
    return (
        description.inference != "none" and shape[0] * shape[1] <= _get_max_side(description) ** 2
    )


def _get_max_side(description: ModelDescription) -> int:
    return 2 * description.size


def predict_with_trimap(model: Model, photo: Photo, trimap: UInt8Array) -> Float32Array:
    """Returns the matte, (H, W) in [0, 1].

    Args:
        model: An imported model. MGM takes the foreground as its mask, and keeps no known region.
        photo: An opaque photo.
        trimap: (H, W), with the values 0, 128 and 255.
    """
    if not model.needs_trimap:
        return _truncate_alpha(
            _run_guided_pass(model, photo.to_srgb(), np.float32(1) * (trimap == FOREGROUND))
        )
    alpha = _truncate_alpha(_run_guided_pass(model, photo.to_srgb(), normalise_trimap(trimap)))
    return np.where(trimap == UNKNOWN, alpha, to_float32(trimap))


def predict_portrait(model: Model, photo: Photo, mask: UInt8Array | None = None) -> Float32Array:
    """Returns the matte, (H, W) in [0, 1].

    Args:
        model: An imported model that takes no trimap.
        photo: An opaque photo.
        mask: MGM's guidance, (H, W) in [0, 255]. Default: the bundled student's matte.
    """
    if model.description.inference in _HYBRID_FACTORS:
        return _run_hybrid_passes(
            model, photo.to_srgb(), *_HYBRID_FACTORS[model.description.inference]
        )
    rgb = limit_area(photo.to_srgb(), _get_max_side(model.description))
    if mask is None:
        guide = predict_guidance_mask(model, rgb)
    else:
        guide = np.float32(1) * (resize_image(to_float32(mask), *rgb.shape[:2]) > 0.5)
    return resize_image(
        _truncate_alpha(_keep_largest_component(_run_guided_pass(model, rgb, guide))), *photo.shape
    )


def _run_guided_pass(model: Model, rgb: UInt8Array, guide: Float32Array) -> Float32Array:
    """`guide` is the H×W trimap or mask."""
    (height, width), inference = guide.shape, model.description.inference
    guide_name = model.description.inputs[1]
    if inference == "resize":
        size = (width + -width % 32, height + -height % 32)
        image = cv2.resize(to_float32(rgb), size, interpolation=cv2.INTER_CUBIC)
        guide = cv2.resize(guide, size, interpolation=cv2.INTER_NEAREST)
        (packed,) = model.predict(["unclipped"], image=image, **{guide_name: guide})
        alpha = (packed - 0.5) * UNCLIPPED_RANGE
        return cv2.resize(alpha, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    multiple, margin = (16, 0) if inference == "mirror" else (32, _MARGIN)
    borders = (margin, margin + -height % multiple, margin, margin + -width % multiple)
    image, guide = (
        cv2.copyMakeBorder(plane, *borders, cv2.BORDER_REFLECT_101) for plane in (rgb, guide)
    )
    alpha = model(image=image, **{guide_name: guide})
    return alpha[margin : margin + height, margin : margin + width]


def _truncate_alpha(alpha: Float32Array) -> Float32Array:
    """Rounds down to 8 bits, as in the files that the authors score."""
    return to_float32((alpha * 255).astype(np.uint8))


def _keep_largest_component(alpha: Float32Array) -> Float32Array:
    count, labels, stats, _ = cv2.connectedComponentsWithStats((alpha > 0.05).view(np.uint8))
    return alpha * (labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()) if count > 1 else alpha


def _run_hybrid_passes(
    model: Model, rgb: UInt8Array, region_factor: int, detail_factor: int
) -> Float32Array:
    """Takes regions from one pass, and from another the detail where regions meet."""
    image, size = to_float32(rgb), (rgb.shape[1], rgb.shape[0])
    (classes,) = model.predict(["classes"], image=_downscale_image(image, region_factor))
    (detail,) = model.predict(["detail"], image=_downscale_image(image, detail_factor))
    alpha = cv2.resize(detail, size)
    for value in (0, 1):
        alpha[cv2.resize(np.float32(1) * (classes != value), size) == 0] = value
    return alpha


def _downscale_image(image: Float32Array, factor: int) -> Float32Array:
    """Uses the anti-aliasing of scikit-image's `resize`, which the authors call."""
    sides = image.shape[1::-1]
    size = [min(max(32, side // factor // 32 * 32), _MAX_HYBRID_SIDE) for side in sides]
    sigma_x, sigma_y = (
        max(1e-3, (old / new - 1) / 2) for old, new in zip(sides, size, strict=True)
    )
    return cv2.resize(cv2.GaussianBlur(image, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y), size)
