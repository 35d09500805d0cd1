"""The fields of rembg's `POST /api/remove`, so that its clients work with this server."""

import re
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mattekit.core.validation import require
from mattekit.formats.encoding import JPEG, PSD, get_format_by_name
from mattekit.formats.output_image import OutputImage
from mattekit.formats.profiles import convert_colours
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, UInt8Array, to_uint8
from mattekit.imaging.trimaps import BACKGROUND, FOREGROUND, UNKNOWN
from mattekit.matting.coarse import SubjectKind
from mattekit.matting.options import CutoutOptions
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.processing import process_image
from mattekit.web.forms import Field, Form, parse_integer

_MAX_EROSION = 1000
# These models take prompts, find clothes or load a path.
_UNSUPPORTED_MODELS = re.compile(r"sam.*|.*(cloth|custom|[^\w.-]).*", re.DOTALL)
REMBG_FIELDS = {
    name: Field(f"As in rembg: {text}", allows_query=True)
    for name, text in {
        "model": "it selects the subject, not the network.",
        "om": "true returns the matte.",
        "ppm": "true smooths the matte and makes it binary.",
        "a": "true makes a trimap from the matte, and runs the trimap model on it.",
        "vm": "the same as a.",
        "af": "that trimap's foreground is above this level, 0 to 255. By default 240.",
        "ab": "its background is below this level, 0 to 255. By default 10.",
        "ae": f"both are eroded by a square of this side, 0 to {_MAX_EROSION}. By default 10.",
        "dc": "no effect, because the foreground colour is always estimated.",
        "bgc": "a background colour as R,G,B or R,G,B,A, each 0 to 255. The result is RGBA.",
        "extras": "accepted only when empty.",
    }.items()
}


@dataclass(frozen=True)
class RembgOptions:
    subject: SubjectKind | None
    binarise: bool
    trimap_settings: tuple[int, int, int] | None  # the values of af, ab and ae
    underlay: tuple[int, ...] | None  # the RGBA of bgc

    @classmethod
    def parse(cls, form: Form, values: dict[str, Any]) -> RembgOptions:
        """Reads `form`, and updates the option `values` for the fields that map to an option."""
        extras = form.texts.get("extras", "{}").strip()
        require(extras in ("{}", "null"), "extras: rembg's extra parameters are not supported")
        subject: SubjectKind | None = None
        if model := form.texts.get("model"):
            is_supported = not _UNSUPPORTED_MODELS.fullmatch(model)
            require(is_supported, f"model: {model[:40]!r} has no counterpart in mattekit")
            subject = "people" if re.search("human|portrait", model) else "any"
        only_mask = form.get_boolean("om")
        values["only_mask"] |= only_mask
        settings = (
            form.get_integer("af", 240, maximum=255),
            form.get_integer("ab", 10, maximum=255),
            form.get_integer("ae", 10, maximum=_MAX_EROSION),
        )
        # rembg's mask ignores `a`, `vm` and `bgc`.
        has_trimap = (form.get_boolean("a") | form.get_boolean("vm")) and not only_mask
        underlay = None
        if (text := form.texts.get("bgc")) and not values["only_mask"]:
            colour = tuple(parse_integer(channel, "bgc", 255) for channel in text.split(","))
            require(len(colour) in (3, 4), "bgc: must be R,G,B or R,G,B,A")
            require("background" not in values, "bgc: cannot be combined with another background")
            if get_format_by_name(values["format"] or "png") in (JPEG, PSD):
                values["background"] = colour
            else:
                require(values["depth"] in (None, 8), "bgc: gives 8 bits; for 16, use background")
                underlay, values["depth"] = (*colour, 255)[:4], 8
        return cls(subject, form.get_boolean("ppm"), settings if has_trimap else None, underlay)

    def adjust_matte(self, pipeline: Pipeline, photo: Photo, alpha: Float32Array) -> Float32Array:
        """Applies `ppm`, and then `a` with the trimap model of `pipeline`, to (H, W) `alpha`."""
        if self.binarise:
            cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
            opened = cv2.morphologyEx(to_uint8(alpha), cv2.MORPH_OPEN, cross)
            mask = cv2.GaussianBlur(opened, (0, 0), 2) >= 127
            alpha = photo.clip_to_source_alpha(mask.astype(np.float32))
        if self.trimap_settings:
            trimap = _create_trimap(to_uint8(alpha), *self.trimap_settings)
            alpha = process_image(pipeline, photo, CutoutOptions(), trimap=trimap).alpha
        return alpha

    def apply_underlay(self, cutout: OutputImage) -> OutputImage:
        """Composites the 8-bit RGBA `cutout` over `bgc`, which may be semi-transparent."""
        if self.underlay is None:
            return cutout
        rgb = convert_colours(np.array([[self.underlay[:3]]], np.uint8), None, cutout.profile)
        colour = (*rgb[0, 0].tolist(), self.underlay[3])
        image = Image.new("RGBA", cutout.pixels.shape[1::-1], colour)
        image.alpha_composite(Image.fromarray(cutout.pixels))
        return replace(cutout, pixels=np.asarray(image))


def _create_trimap(matte: UInt8Array, foreground: int, background: int, erosion: int) -> UInt8Array:
    kernel, trimap = np.ones((max(1, erosion),) * 2, np.uint8), np.full_like(matte, UNKNOWN)
    for mask, value in (matte > foreground, FOREGROUND), (matte < background, BACKGROUND):
        trimap[cv2.erode(mask.view(np.uint8), kernel).view(bool)] = value
    return trimap
