"""The surfaces behind and below the subject. Each function returns an RGB image."""

import cv2
import numpy as np

from mattekit.data.scenes.canvas import fill_polygon
from mattekit.data.scenes.geometry import Array, Size, create_ellipse, rotate_points
from mattekit.data.scenes.layers import (
    apply_mask,
    blur_image,
    clip_to_uint8,
    composite_layer,
    fill_image,
    get_size,
    multiply_image,
)
from mattekit.data.scenes.materials import create_texture
from mattekit.data.scenes.sampler import Sampler


def create_studio_backdrop(
    sampler: Sampler, size: Size, colour: Array, is_lit: bool = True
) -> Array:
    """Returns seamless paper of `colour`. If `is_lit`, with a gradient and a spotlight."""
    image = fill_image(size, colour)
    if not is_lit:
        return image
    x, y = np.meshgrid(*[np.linspace(-1, 1, 48)] * 2)
    centre_x, centre_y = sampler.rng.normal(0, 0.35, 2)
    gain = 1.04 - sampler.sample_log_uniform(0.02, 0.4) * np.tanh(
        (x - centre_x) ** 2 + (y - centre_y) ** 2
    )
    gain += sampler.sample_uniform(0, 0.04) * sampler.sample_noise((3, 3), (48, 48))
    gain += sampler.rng.normal(0, 0.04) * np.tanh((y - sampler.sample_uniform(0, 0.5)) * 6)
    return multiply_image(
        image, clip_to_uint8(cv2.resize((gain * 200).astype(np.float32), size)), 200
    )


def create_photo_backdrop(sampler: Sampler, size: Size, sharp_probability: float) -> Array:
    photo = sampler.sample_photo(size, 0.55)
    if sampler.flip_coin(0.25):
        photo = cv2.convertScaleAbs(photo, alpha=sampler.sample_uniform(0.25, 0.8))
    if sampler.flip_coin(sharp_probability):
        return photo
    return blur_image(photo, sampler.sample_log_uniform(0.002, 0.02) * max(size))


def create_surface(sampler: Sampler, side: int = 512) -> Array:
    """Returns a square texture of a table top, a floor or the ground."""
    pattern = sampler.choose_weighted(
        {
            "wood": 3,
            "planks": 3,
            "stone": 3,
            "gravel": 3,
            "grass": 1.5,
            "tiles": 1.5,
            "cloth": 3,
            "weave": 1,
            "grain": 2,
            "stripes": 0.7,
            "photo": 4,
        }
    )
    if pattern == "photo":
        return sampler.sample_photo((side, side), 0.25, 0.5)
    if pattern == "grass":
        texture = create_texture(
            sampler, "gravel", sampler.rng.uniform((60, 100, 25), (125, 155, 70)), side
        )
        return cv2.resize(texture[: side // 2], (side, side))
    colour = sampler.sample_colour()
    if pattern in ("wood", "planks") and sampler.flip_coin(0.8):
        colour = sampler.sample_wood_colour()
    elif pattern in ("stone", "gravel") and sampler.flip_coin(0.8):
        colour = sampler.sample_uniform(60, 215) * np.array(
            [1.06, 1, 0.92]
        ) ** sampler.sample_uniform(0, 2)
    return create_texture(sampler, pattern, colour, side)


def create_flat_lay(sampler: Sampler, size: Size) -> Array:
    """Returns a surface seen from above, or a textured wall."""
    angle = sampler.choose_item([0, 90, sampler.sample_uniform(0, 180)])
    matrix = cv2.getRotationMatrix2D(
        (0, 0), angle, max(size) / 512 * sampler.sample_uniform(0.8, 1.3)
    )
    return cv2.warpAffine(create_surface(sampler), matrix, size, borderMode=cv2.BORDER_REFLECT)


def add_ground(sampler: Sampler, image: Array, horizon: float, is_plain: bool) -> None:
    """Covers `image` below the row `horizon` with a plane in perspective, in place."""
    width, height = size = get_size(image)
    if is_plain:
        colour = sampler.choose_item(
            [
                sampler.sample_colour(),
                image[height // 2, width // 2] * sampler.sample_uniform(0.8, 1.15),
            ]
        )
        ground = create_studio_backdrop(sampler, size, colour)
    else:
        depth = sampler.sample_uniform(1.5, 3.5)
        source = np.array(
            [(-depth, -depth * 1.5), (depth, -depth * 1.5), (1, 0), (-1, 0)]
        ) * sampler.sample_uniform(170, 330)
        source = (
            rotate_points(source, sampler.choose_item([0, np.pi / 2, sampler.sample_uniform(0, 3)]))
            + 256
        )
        top = min(horizon, height * 0.6) - height * 0.15
        target = np.array([(0, top), (width, top), (width, height), (0, height)], np.float32)
        matrix = cv2.getPerspectiveTransform(target, source.astype(np.float32))
        first_row = max(0, int(top))
        matrix = matrix @ np.array([[1, 0, 0], [0, 1, first_row], [0, 0, 1]])
        ground = image.copy()
        ground[first_row:] = cv2.warpPerspective(
            create_surface(sampler),
            matrix,
            (width, height - first_row),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        distance = np.interp(np.arange(height), [horizon, horizon + height * 0.25], [255, 0])
        far = apply_mask(
            blur_image(ground, sampler.sample_log_uniform(0.8, 6)),
            cv2.repeat(clip_to_uint8(distance)[:, None], 1, width),
        )
        composite_layer(ground, far)
    slopes = (
        np.abs(sampler.rng.normal(0, 0.05, 2)).clip(0, 0.12)
        * height
        * sampler.choose_item([(0, 0), (0, 0), (1, 1), (-1, 0), (0, -1)])
    )
    corner = width * sampler.sample_uniform(0.15, 0.85)
    outline = [
        (-9, horizon + slopes[0]),
        (corner, horizon + min(slopes) / 2),
        (width + 9, horizon + slopes[1]),
        (width + 9, height + 9),
        (-9, height + 9),
    ]
    mask = np.zeros((height, width), np.uint8)
    fill_polygon(mask, outline, [255])
    if is_plain and slopes.min() > 0:  # the corner between two walls
        image[:, : int(corner)] = cv2.convertScaleAbs(
            image[:, : int(corner)], alpha=sampler.sample_uniform(0.75, 0.95)
        )
    composite_layer(image, apply_mask(ground, blur_image(mask, sampler.sample_log_uniform(0.6, 6))))


def add_paper(sampler: Sampler, image: Array) -> None:
    """Covers part of `image` with a sheet of another colour that leaves the frame, in place."""
    size = np.array(get_size(image))
    outline = (
        np.array([(-2, 0), (2, 0), (2, 2), (-2, 2)])
        if sampler.flip_coin(0.8)
        else create_ellipse((0, 0.7), 0.75)
    )
    angle = sampler.choose_item([0, np.pi / 2, sampler.sample_uniform(0, 6.3)])
    mask = np.zeros(image.shape[:2], np.uint8)
    fill_polygon(
        mask,
        rotate_points(outline * size.max(), angle) + size * sampler.rng.uniform(0.3, 0.7, 2),
        [255],
    )
    composite_layer(
        image,
        apply_mask(create_studio_backdrop(sampler, get_size(image), sampler.sample_colour()), mask),
    )
