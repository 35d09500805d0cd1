"""Choosing the objects of a scene and arranging them in the frame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from mattekit.data.pools import load_foreground
from mattekit.data.scenes import accessories, lettering, plants, products, structures, vessels
from mattekit.data.scenes.assets import ForegroundSet
from mattekit.data.scenes.geometry import Array, Size
from mattekit.data.scenes.layers import (
    clip_to_uint8,
    composite_layer,
    create_layer,
    crop_to_alpha,
    get_size,
    multiply_image,
    resize_to_fit,
    rotate_layer,
)
from mattekit.data.scenes.sampler import Sampler

type DrawFunction = Callable[[Sampler], Array]

PRODUCTS: dict[DrawFunction, float] = {
    vessels.draw_vessel: 12,
    products.draw_box: 5,
    products.draw_inflated_icon: 3,
    products.draw_toy: 3,
    products.draw_shoe: 3,
    products.draw_bag: 4,
    products.draw_garment: 2,
    products.draw_framed_photo: 1.5,
    accessories.draw_headphones: 3,
    accessories.draw_scissors: 2,
    accessories.draw_spectacles: 3,
    accessories.draw_watch: 2,
    accessories.draw_jewellery: 2,
}
THIN_OBJECTS: dict[DrawFunction, float] = {
    structures.draw_bicycle: 5,
    structures.draw_furniture: 4,
    structures.draw_rigging: 2,
    accessories.draw_instrument: 4,
    plants.draw_plant: 8,
}
HELD_OBJECTS: dict[DrawFunction, float] = {
    vessels.draw_vessel: 10,
    products.draw_box: 4,
    products.draw_cover: 1,
    products.draw_toy: 0.5,
    products.draw_shoe: 0.5,
}
GRAPHICS: dict[DrawFunction, float] = {
    lettering.draw_text: 6,
    lettering.draw_logo: 5,
    lettering.draw_icon: 2,
}


@dataclass(frozen=True)
class Arrangement:
    layer: Array  # of the frame's size
    boxes: list[tuple[int, int, int, int]]  # the left, top, width and height of each object
    is_standing: bool  # whether the objects stand on a floor, and are not seen from above


def choose_cutout_source(
    sampler: Sampler, *, graphic: bool = False, people: bool = True
) -> DrawFunction | None:
    """Returns the loader of a foreground set of that style, or None if the assets have none."""
    sources = [
        source
        for source in sampler.assets.foregrounds
        if source.graphic == graphic and (people or not source.people)
    ]
    if not sources:
        return None
    index = sampler.choose_weighted(dict(enumerate(source.weight for source in sources)))
    return partial(_load_cutout, sources[index])


def _load_cutout(source: ForegroundSet, sampler: Sampler) -> Array:
    sampler.may_show_people |= source.people
    rgba = crop_to_alpha(load_foreground(sampler.choose_item(source.items)))
    layer = cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA)
    return cv2.flip(layer, 1) if not source.graphic and sampler.flip_coin(0.5) else layer


def arrange_objects(
    sampler: Sampler, draw: DrawFunction, size: Size, layout: str, max_degrees: float = 0.0
) -> Arrangement:
    """Draws objects with `draw`, and places them in a frame of `size`.

    Args:
        layout: "single"; "large"; "raised", with room for a support below; "fill", touching or
            crossing the frame's edges; "row", side by side on a floor; or "grid".
        max_degrees: The largest rotation of an object.
    """
    frame, canvas, boxes = np.array(size), create_layer(size), []

    def draw_object() -> Array:
        layer = draw(sampler)
        return (
            rotate_layer(layer, sampler.sample_uniform(-max_degrees, max_degrees))
            if max_degrees
            else layer
        )

    def add_object(layer: Array, left: float, top: float) -> None:
        gain = 128 + sampler.sample_uniform(2, 10) * sampler.sample_noise((3, 3), (24, 24))
        shaded = multiply_image(layer, cv2.resize(clip_to_uint8(gain), get_size(layer)), 128)
        alpha = cv2.extractChannel(layer, 3)
        shaded = cv2.insertChannel(alpha, cv2.min(shaded, cv2.merge([alpha] * 4)), 3)
        composite_layer(canvas, shaded, left, top)
        boxes.append((round(left), round(top), *get_size(layer)))

    if layout in ("grid", "row"):
        counts = np.array(
            sampler.choose_item(
                [(2, 2), (2, 2), (3, 2), (2, 3), (3, 3), (2, 1)]
                if layout == "grid"
                else [(2, 1), (2, 1), (2, 1), (3, 1), (3, 1), (4, 1)]
            )
        )
        cell, floor = frame / counts, size[1] * sampler.sample_uniform(0.68, 0.9)
        layers = [
            draw_object() for _ in range(min(counts.prod(), sampler.choose_item([1, 2, 3, 3])))
        ]
        for index, position in enumerate(np.ndindex(*counts)):
            layer = layers[index % len(layers)]
            if layout == "grid":
                layer = resize_to_fit(layer, *cell * sampler.sample_uniform(0.62, 0.95))
                add_object(
                    layer,
                    *cell * position + (cell - get_size(layer)) * sampler.rng.uniform(0.2, 0.8, 2),
                )
            else:
                layer = resize_to_fit(
                    layer,
                    cell[0] * sampler.sample_uniform(0.8, 1.15),
                    floor * sampler.sample_uniform(0.55, 0.88),
                )
                centre = size[0] * 0.07 + 0.86 * cell[0] * (index + 0.5)
                add_object(
                    layer,
                    centre - layer.shape[1] / 2,
                    floor - len(layer) + sampler.sample_uniform(-0.02, 0.02) * size[1],
                )
        return Arrangement(canvas, boxes, layout == "row" and not max_degrees)
    layer = draw_object()
    low, high = {
        "single": (0.42, 0.92),
        "large": (0.68, 0.96),
        "raised": (0.36, 0.7),
        "fill": (0.96, 1.0),
    }[layout]
    extent = frame * max(sampler.sample_uniform(low, high), sampler.sample_uniform(low, high))
    if layout == "fill" and sampler.flip_coin(0.4):
        extent *= sampler.sample_uniform(1.05, 1.4)
    elif layout != "fill":  # a small cut-out is not enlarged until it is blurred
        extent = np.minimum(extent, max(2.0 * max(layer.shape), 0.35 * min(size)))
    layer = resize_to_fit(layer, *extent)
    alignment = sampler.rng.uniform((0.25, 0.25), (0.75, 0.55 if layout == "raised" else 0.85))
    add_object(layer, *(frame - get_size(layer)) * alignment)
    return Arrangement(canvas, boxes, not max_degrees)
