"""Text, icons, logos and printed surfaces."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mattekit.data.scenes.canvas import draw_polyline, fill_polygon
from mattekit.data.scenes.geometry import Array, Size, create_direction, create_ellipse
from mattekit.data.scenes.layers import (
    apply_mask,
    composite_layer,
    create_layer,
    crop_to_alpha,
    fill_image,
    get_size,
    resize_to_fit,
)
from mattekit.data.scenes.sampler import Sampler

_ICON_CODE_POINTS = 0xF001, 0xF660


def _sample_word(sampler: Sampler) -> str:
    if sampler.flip_coin(0.08):
        return str(sampler.sample_integer(10, 9999))
    alphabets = "bcdfghjklmnpqrstvwxyzrstnl", "aeiouaeo"
    return "".join(
        sampler.choose_item(alphabets[(index + sampler.flip_coin(0.15)) % 2])
        for index in range(sampler.sample_integer(3, 9))
    )


def _rasterize_text(
    text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, stroke_width: int = 0
) -> Array:
    bounds = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox(
        (0, 0), text, font, align="center", stroke_width=stroke_width
    )
    left, top, right, bottom = map(int, bounds)
    image = Image.new("L", (right - left + 4, bottom - top + 4))
    ImageDraw.Draw(image).text(
        (2 - left, 2 - top), text, 255, font, align="center", stroke_width=stroke_width
    )
    return np.array(image)


def draw_text(
    sampler: Sampler, colour: Array | None = None, font_size: int = 150, max_line_count: int = 4
) -> Array:
    """Returns a layer with lines of pseudo-words."""
    line_count = min(max_line_count, sampler.choose_item([1, 1, 2, 2, 3, 4]))
    text = "\n".join(
        " ".join(_sample_word(sampler) for _ in range(sampler.choose_item([1, 1, 1, 2])))
        for _ in range(line_count)
    )
    text = sampler.choose_item([text.upper(), text.upper(), text.title(), text])
    fonts = sampler.assets.fonts
    font = (
        ImageFont.FreeTypeFont(
            sampler.choose_item(fonts), font_size, layout_engine=ImageFont.Layout.BASIC
        )
        if fonts
        else ImageFont.load_default(font_size)
    )
    mask = _rasterize_text(text, font, sampler.choose_item([0, 0, 0, font_size // 40]))
    colour = sampler.sample_colour() if colour is None else colour
    return apply_mask(fill_image(get_size(mask), colour), mask)


def sample_icon_mask(sampler: Sampler) -> Array:
    """Returns the mask of a glyph of an icon font, or of a procedural emblem."""
    if sampler.assets.icon_fonts and sampler.flip_coin(0.9):
        font = ImageFont.FreeTypeFont(sampler.choose_item(sampler.assets.icon_fonts), 640)
        mask = _rasterize_text(chr(sampler.sample_integer(*_ICON_CODE_POINTS)), font)
        if mask.any():
            return mask
    mask = np.zeros((560, 560), np.uint8)
    point_count = 2 * sampler.sample_integer(3, 9)
    radii = np.resize([230, sampler.sample_uniform(90, 230)], point_count)[:, None]
    fill_polygon(
        mask,
        280 + radii * create_direction(np.arange(point_count) * 2 * np.pi / point_count),
        [255],
    )
    fill_polygon(mask, create_ellipse((280, 280), sampler.rng.uniform(10, 80, 2)), [0])
    draw_polyline(
        mask,
        create_ellipse((280, 280), 255, 0, sampler.sample_uniform(2, 8)),
        sampler.sample_uniform(6, 40),
        [255],
    )
    return mask


def draw_icon(sampler: Sampler, colour: Array | None = None) -> Array:
    mask = sample_icon_mask(sampler)
    colour = sampler.sample_colour() if colour is None else colour
    return crop_to_alpha(apply_mask(fill_image(get_size(mask), colour), mask))


def draw_logo(sampler: Sampler, colour: Array | None = None) -> Array:
    """Returns a layer with an icon beside or above text."""
    layer = create_layer((1100, 700))
    icon = resize_to_fit(draw_icon(sampler, colour), 340, 340)
    text = resize_to_fit(draw_text(sampler, colour, 120, 2), sampler.sample_uniform(500, 700), 280)
    if sampler.flip_coin(0.5):
        composite_layer(layer, icon, 0, 350 - len(icon) / 2)
        composite_layer(layer, text, icon.shape[1] + 45, 350 - len(text) / 2)
    else:
        composite_layer(layer, icon, 550 - icon.shape[1] / 2, 350 - len(icon))
        composite_layer(layer, text, 550 - text.shape[1] / 2, 385)
    return crop_to_alpha(layer)


def sample_ink_colour(sampler: Sampler, paper_colour: Array) -> Array:
    """Returns a colour that is legible on `paper_colour`."""
    colour = sampler.sample_colour()
    if abs(colour.mean() - paper_colour.mean()) > 60:
        return colour
    return colour * 0.25 + (0 if paper_colour.mean() > 128 else 190)


def create_printed_face(
    sampler: Sampler,
    size: Size,
    colour: Array | None = None,
    photo: Array | None = None,
    titled: bool = True,
) -> Array:
    """Returns an RGB cover or label, with `photo` or another artwork, and text if `titled`."""
    width, height = size
    colour = sampler.sample_colour() if colour is None else colour
    face = fill_image(size, colour)
    if photo is not None or sampler.flip_coin(0.3):
        margins = sampler.rng.uniform(0.02, (0.1, 0.25, 0.2)) * (width, height, height)
        left, top, bottom = (margins * sampler.flip_coin(0.6)).astype(int)
        photo = sampler.sample_photo(size) if photo is None else photo
        artwork = face[top : height - bottom, left : width - left]
        artwork[:] = photo[: len(artwork), left : width - left]
    elif sampler.flip_coin(0.4):
        icon = resize_to_fit(draw_icon(sampler), width * 0.5, height * 0.4)
        composite_layer(face, icon, (width - icon.shape[1]) / 2, height * 0.32)
    for level in (sampler.sample_uniform(0.04, 0.2), sampler.sample_uniform(0.55, 0.78))[
        : sampler.sample_integer(1, 2) if titled else 0
    ]:
        ink = sample_ink_colour(sampler, face[int(height * (level + 0.05))].mean(0))
        text = resize_to_fit(
            draw_text(sampler, ink, 56, 3), width * sampler.sample_uniform(0.5, 0.9), height * 0.22
        )
        composite_layer(face, text, (width - text.shape[1]) / 2, height * level)
    return cv2.GaussianBlur(face, (3, 3), 0.5)
