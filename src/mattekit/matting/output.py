"""Rendering a photo and its matte to the output image: framing, background and PSD layers."""

import cv2
import numpy as np

from mattekit.formats.encoding import PSD
from mattekit.formats.output_image import Layer, OutputImage
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, PixelArray, quantize_values
from mattekit.imaging.framing import Placement
from mattekit.matting.options import CutoutOptions
from mattekit.matting.rendering import flatten_alpha, render_cutout, render_cutout_16_bit
from mattekit.matting.selection import clip_box

_WHITE = np.uint8(255)


def render_output(photo: Photo, alpha: Float32Array, options: CutoutOptions) -> OutputImage:
    """Returns the image that `options` describes, for `photo` and its (H, W) `alpha` in [0, 1]."""
    is_16_bit = options.depth == 16 or photo.rgb16 is not None
    dtype, background = np.dtype(np.uint16 if is_16_bit else np.uint8), options.background
    placement = None
    if options.framing:
        placement = options.framing.compute_placement(alpha, clip_box(options.box, photo.shape))
    if options.only_mask:
        mask = _place_pixels(quantize_values(alpha, dtype), placement)
        return OutputImage(mask, None, photo.dpi, photo.metadata)
    if not (is_16_bit or placement or options.format is PSD):
        pixels = render_cutout(photo, alpha, background)
        return OutputImage(pixels, photo.profile, photo.dpi, photo.metadata)

    render = render_cutout_16_bit if is_16_bit else render_cutout
    pixels, backdrop, layers = _place_pixels(render(photo, alpha), placement), None, []
    if background and placement and background.is_blur:  # it stays aligned with the subject
        backdrop = placement.apply(background.render(photo, alpha), cv2.BORDER_REPLICATE)
    elif background:
        backdrop = background.render(photo, alpha, pixels.shape[:2])
    if options.format is PSD:
        if backdrop is None:
            backdrop = np.broadcast_to(_WHITE, (*pixels.shape[:2], 3))
        else:
            layers.append(Layer("Background", backdrop))
        layers.append(_create_photo_layer(photo, alpha, dtype, placement))
    pixels = pixels if backdrop is None else flatten_alpha(pixels, backdrop)
    return OutputImage(pixels, photo.profile, photo.dpi, photo.metadata, tuple(layers))


def _place_pixels(pixels: PixelArray, placement: Placement | None) -> PixelArray:
    return placement.apply(pixels) if placement else pixels


def _create_photo_layer(
    photo: Photo, alpha: Float32Array, dtype: np.dtype, placement: Placement | None
) -> Layer:
    """Returns the unchanged photo, with a mask that excludes the photo's own transparency."""
    colours = photo.rgb if photo.rgb16 is None else photo.rgb16
    if photo.alpha is None and placement is None:
        return Layer("Photo", colours, quantize_values(alpha, dtype))
    opacity = np.full(photo.shape, _WHITE) if photo.alpha is None else photo.alpha
    if photo.alpha is not None:
        alpha = alpha * np.float32(255) / opacity.clip(1)
    pixels = np.dstack([colours, opacity if photo.rgb16 is None else opacity * np.uint16(257)])
    mask = quantize_values(alpha, dtype)
    return Layer("Photo", _place_pixels(pixels, placement), _place_pixels(mask, placement))
