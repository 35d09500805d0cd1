"""Assembling a scene from a subject, a backdrop, props and shadows."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.data.scenes import backdrops, lighting, products, props, subjects
from mattekit.data.scenes.assets import SceneAssets
from mattekit.data.scenes.geometry import Array, Size
from mattekit.data.scenes.hands import hold_in_hands
from mattekit.data.scenes.layers import blur_image, composite_layer, get_alpha, get_size
from mattekit.data.scenes.lettering import sample_ink_colour
from mattekit.data.scenes.sampler import Sampler
from mattekit.data.scenes.subjects import (
    Arrangement,
    DrawFunction,
    arrange_objects,
    choose_cutout_source,
)
from mattekit.data.scenes.vessels import add_refraction, draw_glass

DEFAULT_SIZE, MIN_SIZE, MAX_SIZE = 704, 128, 2048
# Percentages of scenes.
CATEGORIES = {
    "cutout": 27,
    "product": 21,
    "thin": 16,
    "hand": 12,
    "glass": 6,
    "cover": 5,
    "showroom": 4,
    "graphic": 9,
}
_ASPECT_RATIOS = {1.0: 4, 0.8: 1, 0.75: 1.5, 0.667: 1.5, 1.333: 1.5, 1.5: 1.5}
# A scene is drawn again if its subject covers less of the frame, or differs from the backdrop by
# fewer 8-bit levels on average.
_MIN_COVERAGE, _MIN_CONTRAST, _MAX_ATTEMPTS = 0.015, 8, 40


@dataclass(frozen=True)
class Scene:
    image: Array  # (H, W, 3) uint8 RGB
    alpha: Array  # (H, W) uint8
    content: Literal["things", "subjects"]  # "things" if the scene shows no person
    category: str  # a key of CATEGORIES


def check_size(size: int) -> None:
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise MattekitError(f"size must be from {MIN_SIZE} to {MAX_SIZE} for scenes, not {size}")


def render_scene(assets: SceneAssets, seed: int, index: int, size: int = DEFAULT_SIZE) -> Scene:
    """Returns the scene that the arguments determine. It has about `size` × `size` pixels."""
    check_size(size)
    for attempt in range(_MAX_ATTEMPTS):
        sampler = Sampler(assets, np.random.default_rng([seed, index, attempt]))
        category = sampler.choose_weighted(CATEGORIES)
        stretch = sampler.choose_weighted(_ASPECT_RATIOS) ** 0.5
        frame = round(size * stretch), round(size / stretch)
        backdrop, layer = (
            _render_graphic(sampler, frame)
            if category == "graphic"
            else _render_photo(sampler, frame, category)
        )
        image, alpha = backdrop.copy(), get_alpha(layer)
        composite_layer(image, layer)
        coverage, difference = cv2.mean(alpha)[0] / 255, max(cv2.mean(cv2.absdiff(image, backdrop)))
        if coverage >= _MIN_COVERAGE and difference >= _MIN_CONTRAST * coverage:
            if category != "graphic" and sampler.flip_coin(0.8):
                image = lighting.apply_camera_response(sampler, image)
            return Scene(
                image, alpha, "subjects" if sampler.may_show_people else "things", category
            )
    raise MattekitError(f"scene {index} has no visible subject after {_MAX_ATTEMPTS} attempts")


def _compute_mean_colour(layer: Array) -> Array:
    means = np.array(cv2.mean(layer))
    return 255 * means[:3] / max(means[3], 1e-3)


def _render_graphic(sampler: Sampler, size: Size) -> tuple[Array, Array]:
    """Returns the backdrop and the subject's layer of text, a logo or a drawing."""
    draw = choose_cutout_source(sampler, graphic=True) if sampler.flip_coin(0.35) else None
    layout = sampler.choose_weighted({"single": 7, "fill": 1.5, "grid": 1.5})
    layer = arrange_objects(
        sampler, draw or sampler.choose_weighted(subjects.GRAPHICS), size, layout
    ).layer
    colour = _compute_mean_colour(layer)
    is_white = colour.mean() < 190 and sampler.flip_coin(0.5)
    paper = np.full(3, 255.0) if is_white else sample_ink_colour(sampler, colour)
    image = backdrops.create_studio_backdrop(sampler, size, paper, sampler.flip_coin(0.15))
    return image, layer


def _choose_draw_function(sampler: Sampler, category: str) -> DrawFunction:
    match category:
        case "glass":
            return draw_glass
        case "cover":
            return products.draw_cover
        case "thin":
            return sampler.choose_weighted(subjects.THIN_OBJECTS)
        case "showroom":
            return (
                sampler.flip_coin(0.4) and choose_cutout_source(sampler, people=False)
            ) or products.draw_car
        case "hand":
            cutout = sampler.flip_coin(0.3) and choose_cutout_source(sampler, people=False)
            return cutout or (
                draw_glass
                if sampler.flip_coin(0.1)
                else sampler.choose_weighted(subjects.HELD_OBJECTS)
            )
    return (category == "cutout" and choose_cutout_source(sampler)) or sampler.choose_weighted(
        subjects.PRODUCTS
    )


def _arrange_subject(
    sampler: Sampler, draw: DrawFunction, size: Size, category: str
) -> tuple[Arrangement, str]:
    """Returns the subject and the name of its layout."""
    if category == "hand":
        return Arrangement(hold_in_hands(sampler, draw(sampler), size), [], False), "single"
    layout = sampler.choose_weighted(
        {
            "single": 18 if category == "thin" else 56,
            "large": 55 if category == "thin" else 0,
            "raised": 9 if category == "thin" else 24,
            "fill": 0 if category == "cover" else 8,
            "row": 7,
            "grid": 6,
        }
    )
    if category == "showroom":
        return arrange_objects(
            sampler, draw, size, sampler.choose_item(["single", "large"])
        ), "single"
    if (
        layout in ("single", "large")
        and category in ("cutout", "product", "thin")
        and sampler.flip_coin(0.07)
    ):
        on_tray = products.add_tray(sampler, draw(sampler))
        return arrange_objects(sampler, lambda _: on_tray, size, layout), layout
    is_tilted = layout != "raised" and sampler.flip_coin(
        0.3 if category in ("product", "cover") else 0.1
    )
    return arrange_objects(sampler, draw, size, layout, 50 if is_tilted else 0), layout


def _sample_paper_colour(sampler: Sampler, layer: Array) -> Array:
    """Returns white, any colour, or nearly the subject's own, as in white on white."""
    subject_colour = _compute_mean_colour(layer)
    if sampler.flip_coin(0.24):
        return subject_colour + sampler.choose_item([-1, 1, 1]) * sampler.sample_uniform(9, 30)
    return (
        np.full(3, min(255, sampler.sample_uniform(220, 280)))
        if sampler.flip_coin(0.35)
        else sampler.sample_colour()
    )


def _create_setting(sampler: Sampler, subject: Arrangement, category: str, horizon: float) -> Array:
    """Returns the backdrop, with the ground from the row `horizon` and the props behind."""
    size = get_size(subject.layer)
    if category == "showroom":
        image = backdrops.create_studio_backdrop(
            sampler, size, sampler.sample_uniform(195, 250) + sampler.rng.normal(0, 2, 3)
        )
        floor = image[max(0, int(horizon)) :]
        floor[:] = cv2.convertScaleAbs(floor, alpha=sampler.sample_uniform(0.78, 1))
        props.add_lettering(sampler, image, is_large=True)
        return image
    setting = sampler.choose_weighted(
        {"studio": 50, "photo": 65 if category == "thin" else 38, "surface": 9}
    )
    if setting == "studio":
        colour = _sample_paper_colour(sampler, subject.layer)
        image = backdrops.create_studio_backdrop(
            sampler, size, colour, colour.min() < 255 and sampler.flip_coin(0.85)
        )
        if sampler.flip_coin(0.1):
            backdrops.add_paper(sampler, image)
    elif setting == "photo":
        image = backdrops.create_photo_backdrop(sampler, size, 0.65 if category == "thin" else 0.35)
    else:
        image = backdrops.create_flat_lay(sampler, size)
    if setting != "photo" and sampler.flip_coin(0.07):
        props.add_wall_frame(sampler, image)
    if sampler.flip_coin(0.08):
        props.add_lettering(sampler, image)
    if subject.is_standing and sampler.flip_coin(
        {"studio": 0.3, "photo": 0.3 if category == "thin" else 0.55, "surface": 0.6}[setting]
    ):
        backdrops.add_ground(
            sampler, image, horizon, setting != "photo" and sampler.flip_coin(0.55)
        )
    if len(subject.boxes) <= 1 and sampler.flip_coin(0.1):
        props.add_distant_objects(sampler, image, horizon + 0.04 * size[1])
    if category != "thin" and sampler.flip_coin(0.07):
        props.add_edge_foliage(sampler, image)
    if setting != "photo" and sampler.flip_coin(0.08):
        lighting.add_leaf_shadow(sampler, image)
    return image


def _render_photo(sampler: Sampler, size: Size, category: str) -> tuple[Array, Array]:
    """Returns the backdrop and the subject's layer of a photographic scene."""
    draw = _choose_draw_function(sampler, category)
    subject, layout = _arrange_subject(sampler, draw, size, category)
    layer = blur_image(subject.layer, sampler.sample_uniform(0.3, 0.75))
    left, top, width, height = cv2.boundingRect(get_alpha(layer))
    box = left, top, width, height
    floor = top + height
    horizon = min(floor - height * sampler.sample_uniform(0.22, 0.9), size[1] * 0.85)
    image = _create_setting(sampler, subject, category, horizon)
    if layout == "raised":
        props.add_support(sampler, image, box)
    if category == "showroom" or (
        subject.is_standing and layout == "single" and sampler.flip_coin(0.08)
    ):
        lighting.add_underbody_shadow(sampler, image, box)
    if subject.is_standing and layout != "raised" and sampler.flip_coin(0.16):
        lighting.add_reflection(sampler, image, layer, floor)
    if subject.is_standing and (layout == "raised" or sampler.flip_coin(0.75)):
        lighting.add_contact_shadow(sampler, image, layer, sampler.sample_uniform(0.35, 0.95))
    if layout != "raised" and sampler.flip_coin(0.35 if subject.is_standing else 0.55):
        is_on_floor = subject.is_standing and sampler.flip_coin(0.7)
        lighting.add_cast_shadow(sampler, image, layer, floor if is_on_floor else None)
    if draw is draw_glass:
        layer = add_refraction(layer, image)
    return image, layer
