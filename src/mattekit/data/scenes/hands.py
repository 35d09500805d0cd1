"""Hands that hold a product. The hand, its arm and the product are all opaque subject."""

import cv2
import numpy as np

from mattekit.data.scenes.canvas import Canvas, blend_atop, draw_polyline, fill_polygon
from mattekit.data.scenes.geometry import Array, Size, create_ellipse, rotate_points
from mattekit.data.scenes.grips import Limb, Skeleton, create_skeleton
from mattekit.data.scenes.layers import (
    apply_mask,
    blur_image,
    clip_to_uint8,
    composite_layer,
    create_layer,
    get_alpha,
    get_size,
    resize_to_fit,
    rotate_layer,
)
from mattekit.data.scenes.materials import compute_normals, create_material
from mattekit.data.scenes.sampler import Sampler

_SKIN_TONES = np.array(
    [(246, 214, 196), (232, 184, 156), (208, 154, 120), (168, 114, 80), (118, 76, 54), (74, 48, 38)]
)
_MARGIN = 4  # pixels around a limb in which its distance field is computed


def hold_in_hands(sampler: Sampler, product: Array, size: Size) -> Array:
    """Returns a layer of `size` with `product` in one or two hands, whose arms leave the frame."""
    side, is_tall = min(size), product.shape[0] > 1.15 * product.shape[1]
    grip = sampler.choose_weighted(
        {"wrap": 5 if is_tall else 2, "clasp": 3, "pinch": 3, "palm": 1.3}
    )
    has_two_hands = grip == "clasp" and sampler.flip_coin(0.3 if is_tall else 0.7)
    zoom = sampler.sample_uniform(0.55, 1.15)
    product = resize_to_fit(
        product, side * zoom * (0.55 if has_two_hands else 0.36), side * zoom * 0.55
    )
    width_in_fingers = sampler.sample_uniform(*(7, 10) if has_two_hands else (3.2, 5.2))
    unit = max(product.shape[1] / width_in_fingers, side * zoom * 0.04)
    tilt = sampler.rng.normal(0, 3 if grip == "palm" else 13)
    product = rotate_layer(product, -tilt)
    centre = np.array(size) * sampler.rng.uniform((0.4, 0.32), (0.6, 0.5))
    turn = (
        0
        if grip == "palm"
        else sampler.choose_weighted({0: 8, 180: 1, -90: 1 if grip == "pinch" else 0})
    )
    centre[1] = size[1] - centre[1] if turn == 180 else centre[1]
    product_layer = create_layer(size)
    composite_layer(product_layer, product, *(centre - np.array(get_size(product)) / 2))
    opaque = np.argwhere(product_layer[::2, ::2, 3] > 10)[:, ::-1] * 2.0
    points = (opaque - centre) / unit if len(opaque) else np.zeros((1, 2))
    position = sampler.sample_uniform(0, len(_SKIN_TONES) - 1) * sampler.sample_uniform(0.6, 1)
    tone = np.array(
        [np.interp(position, np.arange(len(_SKIN_TONES)), channel) for channel in _SKIN_TONES.T]
    )
    tone *= sampler.rng.normal(1, 0.02, 3)
    rear, front, seed = create_layer(size), create_layer(size), sampler.sample_integer(0, 2**31)
    for mirror in (1, -1) if has_two_hands else (sampler.choose_item([1, -1]),):
        matrix = rotate_points(np.diag([mirror, 1]), np.radians(tilt + turn * mirror))
        skeleton = create_skeleton(sampler, grip, points @ matrix.T)
        limbs = [
            Limb(
                np.column_stack(
                    [limb.joints[:, :2] @ matrix * unit + centre, limb.joints[:, 2] * unit]
                ),
                limb.front_index,
                limb.is_digit,
            )
            for limb in skeleton.limbs
        ]
        skeleton = Skeleton(
            limbs, skeleton.wrist @ matrix * unit + centre, skeleton.arm_direction @ matrix
        )
        # Both hands take their nails and sleeves from one seed.
        style = Sampler(sampler.assets, np.random.default_rng(seed))
        style.light = sampler.light
        _draw_hand(style, skeleton, unit, tone, rear, front)
    rear = _receive_shadow(rear, product_layer, unit)
    composite_layer(rear, _receive_shadow(product_layer, front, unit))
    # The front segments are already part of `rear`, so they leave its alpha as it is.
    return blend_atop(rear, front)


def _receive_shadow(layer: Array, occluder: Array, unit: float) -> Array:
    shadow = create_layer(get_size(layer))
    blurred = blur_image(get_alpha(occluder) // 2, unit * 0.22)
    shadow[..., 3] = np.roll(blurred, round(unit * 0.12), 0)
    return blend_atop(layer, shadow)


def _rasterize_limbs(limbs: list[Limb], size: Size) -> tuple[Array, Array, Array]:
    """Returns the heights, and the signed distances of all and of front segments, at half size."""
    shape = (size[1] + 1) // 2, (size[0] + 1) // 2
    heights = np.zeros(shape, np.float32)
    distances, front_distances = np.full((2, *shape), -_MARGIN, np.float32)
    for limb in limbs:
        joints = (limb.joints / 2).astype(np.float32)
        for index in range(len(joints) - 1):
            pair = joints[index : index + 2]
            start, step, reach = pair[0], pair[1] - pair[0], pair[:, 2].max() + _MARGIN
            left, top = np.clip(pair[:, :2].min(0) - reach, 0, shape[::-1]).astype(int)
            right, bottom = np.clip(pair[:, :2].max(0) + reach, 0, shape[::-1]).astype(int)
            x = np.arange(left, right, dtype=np.float32) - start[0]
            y = np.arange(top, bottom, dtype=np.float32)[:, None] - start[1]
            position = np.clip((x * step[0] + y * step[1]) / (step[:2] @ step[:2] + 1e-6), 0, 1)
            squared = (x - position * step[0]) ** 2 + (y - position * step[1]) ** 2
            radius, window = start[2] + position * step[2], np.s_[top:bottom, left:right]
            np.maximum(
                heights[window], np.sqrt(np.maximum(radius**2 - squared, 0)), out=heights[window]
            )
            for field in (distances, front_distances)[: 1 + (index >= limb.front_index)]:
                np.maximum(field[window], radius - np.sqrt(squared), out=field[window])
    return heights, distances, front_distances


def _draw_hand(
    sampler: Sampler, skeleton: Skeleton, unit: float, tone: Array, rear: Array, front: Array
) -> None:
    """Composites the whole hand onto `rear`, and the segments before the product onto `front`."""
    size = get_size(rear)
    heights, *fields = _rasterize_limbs(skeleton.limbs, size)
    half_size = get_size(heights)
    # Thick parts are smoothed more, which merges the bones of the palm and keeps fingers apart.
    smoothed = blur_image(heights, unit * 0.16)
    heights += np.clip(smoothed / (unit * 0.2) - 1, 0, 1) * (smoothed - heights)
    heights = blur_image(heights, 0.5 + unit * 0.015)
    creases = np.clip((blur_image(heights, unit * 0.1) - heights) / (unit * 0.07), 0, 1)
    details = np.zeros(heights.shape, np.uint8)
    digits = [limb.joints for limb in skeleton.limbs if limb.is_digit]
    for joints in digits:
        for previous, joint in zip(joints[-4:-2], joints[-3:-1], strict=True):
            angle = np.arctan2(*(joint - previous)[1::-1])
            for offset in sampler.rng.normal(0, 0.25, 3):
                wrinkle = create_ellipse((offset, 0), (0.2, 0.7), -1.3, 1.3, count=6)
                draw_polyline(
                    details, (rotate_points(wrinkle, angle) * joint[2] + joint[:2]) / 2, 1, [255]
                )
    redness = 0.3 * sampler.sample_noise((14, 14), half_size) + np.clip(
        1 - smoothed / (unit * 0.4), 0, 1
    )
    darkness = (
        0.4 * creases
        + details * np.float32(0.1 / 255)
        + 0.014 * sampler.sample_noise((170, 170), half_size)
        + 0.025 * sampler.sample_noise((24, 24), half_size)
    )
    albedo = cv2.merge(
        [
            clip_to_uint8(float(level) * (1 - darkness * absorption - redness * flush))
            for level, absorption, flush in zip(
                tone, (0.85, 1.15, 1.2), (0, 0.07, 0.06), strict=True
            )
        ]
    )
    albedo = cv2.resize(albedo, size)
    nail_colour = sampler.sample_colour() if sampler.flip_coin(0.3) else tone * 0.6 + (100, 76, 74)
    for joints in digits:
        tip, angle = joints[-1], np.arctan2(*(joints[-1] - joints[-2])[1::-1])
        nail = create_ellipse((0.05, 0), (0.8, 0.62), exponent=2.7, count=20)
        fill_polygon(albedo, rotate_points(nail, angle) * tip[2] + tip[:2], nail_colour.tolist())
    skin = create_material(sampler, tone, "plain", "matte").shade(
        compute_normals(heights), size, albedo
    )
    # Light scattered under the skin makes its shadows red.
    skin = cv2.merge(
        [cv2.addWeighted(skin[..., 0], 0.85, albedo[..., 0], 0.15, 0), skin[..., 1], skin[..., 2]]
    )
    for target, field in zip((rear, front), fields, strict=True):
        mask = clip_to_uint8(cv2.resize(blur_image(field, 0.9), size) * 480 + 128)
        composite_layer(target, apply_mask(skin, mask))
    if sampler.flip_coin(0.35):
        _draw_sleeve(sampler, skeleton, unit, rear)


def _draw_sleeve(sampler: Sampler, skeleton: Skeleton, unit: float, layer: Array) -> None:
    canvas = Canvas(sampler, get_size(layer))
    canvas.layer = layer
    start, length = sampler.sample_uniform(1, 4), 1.1 * max(layer.shape) / unit
    positions = np.linspace(start, start + length, 24)
    radii = np.interp(positions, [1.5, 8, 80], [1.85, 2.65, 3.7]) * sampler.sample_uniform(1, 1.15)
    edges = [
        np.column_stack([positions, side * radii + sampler.rng.normal(0, 0.08, 24)])
        for side in (1, -1)
    ]
    outline = np.vstack([edges[0], edges[1][::-1], (start - 0.35, 0)])
    outline = (
        rotate_points(outline * unit, np.arctan2(*skeleton.arm_direction[::-1])) + skeleton.wrist
    )
    material = create_material(
        sampler, None, sampler.choose_item(["cloth", "weave", "stripes"]), "matte"
    )
    canvas.draw_part(outline, material)
