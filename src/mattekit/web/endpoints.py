"""The API's endpoints: the fields of each, and the translation of a form to `process_image`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mattekit.core.validation import require
from mattekit.core.warnings import InformationLossWarning, MattekitWarning
from mattekit.formats.decoding import open_image
from mattekit.formats.output_image import OutputImage
from mattekit.imaging.arrays import Float32Array, to_float32
from mattekit.matting.config import QUALITIES, SUBJECTS, ModelConfig
from mattekit.matting.options import CutoutOptions
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.processing import process_image
from mattekit.matting.strokes import Strokes
from mattekit.web.forms import Field, Form, Upload
from mattekit.web.options import OPTION_FIELDS
from mattekit.web.rembg import REMBG_FIELDS, RembgOptions

_PHOTO_FIELDS = {"file": Field("The photo.", is_file=True, is_required=True)}
_REMOVE_FIELDS = {
    **_PHOTO_FIELDS,
    "subject": Field("By default auto, or as `serve --subject` says.", choices=SUBJECTS),
    "quality": Field("By default balanced, or as `serve --quality` says.", choices=QUALITIES),
    "trimap": Field(
        "Black is background, white is subject, and grey is predicted. "
        "With it, subject and quality have no effect.",
        is_file=True,
    ),
    **OPTION_FIELDS,
    **REMBG_FIELDS,
}
_EDIT_FIELDS = {
    **_PHOTO_FIELDS,
    "cutout": Field(
        "An earlier result for this photo: a transparent cut-out, or a greyscale matte.",
        is_file=True,
        is_required=True,
        is_result=True,
    ),
    "marks": Field(
        "Brush strokes on a transparent image of the photo's proportions: green keeps, "
        "red removes, and blue is predicted again. They apply before point and largest.",
        is_file=True,
    ),
    "earlier_marks": Field(
        "Strokes that the cutout already has. The new marks change none of them, "
        "except where they paint over it.",
        is_file=True,
    ),
    **OPTION_FIELDS,
}
type Reply = tuple[OutputImage, Sequence[MattekitWarning]]


class Endpoint(NamedTuple):
    summary: str
    fields: dict[str, Field]
    handle: Callable[[Form, CutoutOptions, RembgOptions], Reply]
    ignores_unknown_fields: bool = False


def create_endpoints(default: Pipeline) -> dict[str, Endpoint]:
    """Returns the endpoints by name. The models of `default` load now, and others on first use."""
    default.load_models()
    trimap_pipeline = Pipeline(ModelConfig(device=default.config.device))

    def remove_background(form: Form, options: CutoutOptions, rembg: RembgOptions) -> Reply:
        (name, content), trimap = form.files["file"], form.files.get("trimap")
        pipeline = default.reconfigure(
            quality=form.texts.get("quality", default.config.quality),
            subject=form.texts.get("subject", rembg.subject or default.config.subject),
        )
        result = process_image(
            trimap_pipeline if trimap else pipeline,
            content,
            options,
            name=name,
            trimap=trimap.content if trimap else None,
            adjust_matte=partial(rembg.adjust_matte, trimap_pipeline),
        )
        return rembg.apply_underlay(result.render_image()), result.warnings

    def edit_cutout(form: Form, options: CutoutOptions, _: RembgOptions) -> Reply:
        name, content = form.files["file"]
        matte = _read_earlier_matte(form.files["cutout"])
        marks, earlier_marks = (
            upload.decode_photo(is_colour=False) if (upload := form.files.get(key)) else None
            for key in ("marks", "earlier_marks")
        )
        strokes = None if marks is None else Strokes(marks, earlier_marks)
        result = process_image(
            trimap_pipeline, content, options, name=name, matte=matte, strokes=strokes
        )
        return result.render_image(), result.warnings

    return {
        "remove": Endpoint("Cut out a photo's subject", _REMOVE_FIELDS, remove_background, True),
        "edit": Endpoint("Correct a result, or change its background", _EDIT_FIELDS, edit_cutout),
        "upright": Endpoint(
            "The photo, decoded and turned upright", _PHOTO_FIELDS, _decode_upright
        ),
    }


def _read_earlier_matte(upload: Upload) -> Float32Array:
    with open_image(upload.content, upload.name) as image:
        has_alpha, band_count = image.has_transparency_data, len(image.getbands())
    cutout = upload.decode_photo(is_colour=False)
    if not has_alpha:
        require(
            band_count == 1, "cutout: is opaque; send a transparent result or a greyscale matte"
        )
        return to_float32(cutout.rgb[..., 0])  # `read_matte` could take it for a class mask
    return np.ones(cutout.shape, np.float32) if cutout.alpha is None else to_float32(cutout.alpha)


def _decode_upright(form: Form, *_: object) -> Reply:
    photo = form.files["file"].decode_photo()
    pixels = photo.rgb if photo.alpha is None else np.dstack([photo.rgb, photo.alpha])
    warnings = [InformationLossWarning("file", cause) for cause in photo.notices]
    return OutputImage(pixels, photo.profile, photo.dpi), warnings
